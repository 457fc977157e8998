// The kernels of vector_amd64.h, activation_amd64.h and recurrence_amd64.h, instantiated for AVX-512.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define LANES 16
#define V0 Z0
#define V1 Z1
#define V2 Z2
#define V3 Z3
#define V4 Z4
#define V5 Z5
#define V6 Z6
#define V7 Z7
#define V8 Z8
#define V9 Z9
#define V10 Z10
#define V11 Z11

// K1 masks a tail.
#define MASK_FIRST_CX      MOVL $1, BX; SHLL CX, BX; DECL BX; KMOVW BX, K1
#define LOAD_TAIL(src, v)  VMOVUPS.Z src, K1, v
#define STORE_TAIL(v, dst) VMOVUPS v, K1, dst

// REDUCE_V0 folds the lanes of V0 into its first.
#define REDUCE_V0(OP) \
	VEXTRACTF32X8 $1, Z0, Y7; OP Y7, Y0, Y0; \
	VEXTRACTF128  $1, Y0, X7; OP X7, X0, X0; \
	VMOVHLPS      X0, X0, X7; OP X7, X0, X0; \
	VMOVSHDUP     X0, X7;     OP X7, X0, X0

// The constants of EXP stay in registers.
#define FLOOR   Z16
#define ROUNDER Z17
#define LOG2E   Z18
#define LN2     Z19
#define ONE     Z20
#define SERIES2 Z21
#define SERIES3 Z22
#define SERIES4 Z23
#define SERIES5 Z24
#define SERIES6 Z25

#define LOAD_EXP_CONSTANTS \
	VBROADCASTSS ·constants+constantTable_floor(SB), FLOOR;     \
	VBROADCASTSS ·constants+constantTable_rounder(SB), ROUNDER; \
	VBROADCASTSS ·constants+constantTable_log2e(SB), LOG2E;     \
	VBROADCASTSS ·constants+constantTable_ln2(SB), LN2;         \
	VBROADCASTSS ·constants+constantTable_one(SB), ONE;         \
	VBROADCASTSS ·constants+constantTable_series2(SB), SERIES2; \
	VBROADCASTSS ·constants+constantTable_series3(SB), SERIES3; \
	VBROADCASTSS ·constants+constantTable_series4(SB), SERIES4; \
	VBROADCASTSS ·constants+constantTable_series5(SB), SERIES5; \
	VBROADCASTSS ·constants+constantTable_series6(SB), SERIES6

// K2 marks the lanes that are not below the floor, NaN among them.
#define MARK_ABOVE_FLOOR(x)        VCMPPS $0x15, FLOOR, x, K2
#define MULTIPLY_MARKED(a, b, dst) VMULPS.Z a, b, K2, dst

#define ONES_WHERE_NAN(x, dst)   VCMPPS $3, x, x, K2; VPMOVM2D K2, dst
#define STORE_LOW_HALVES(v, dst) VPMOVDW v, dst

#define DOT        ·dotAVX512
#define SUM        ·sumAVX512
#define AFFINE     ·affineAVX512
#define ADD        ·addAVX512
#define MUL        ·mulAVX512
#define MULADD     ·mulAddAVX512
#define ROTATE     ·rotateAVX512
#define SWISH      ·swishAVX512
#define GELU       ·geluAVX512
#define SOFTCAP    ·softCapAVX512
#define CLAMP      ·clampAVX512
#define SOFTMAX    ·softmaxAVX512
#define MERGE      ·mergeAVX512
#define WIDENF16   ·widenF16AVX512
#define WIDENBF16  ·widenBF16AVX512
#define NARROWF16  ·narrowF16AVX512
#define NARROWBF16 ·narrowBF16AVX512
#define DELTA      ·deltaAVX512

#include "vector_amd64.h"
#include "activation_amd64.h"
#include "recurrence_amd64.h"
