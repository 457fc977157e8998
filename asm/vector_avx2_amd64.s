// The kernels of vector_amd64.h, activation_amd64.h and recurrence_amd64.h, instantiated for AVX2.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define LANES 8
#define V0 Y0
#define V1 Y1
#define V2 Y2
#define V3 Y3
#define V4 Y4
#define V5 Y5
#define V6 Y6
#define V7 Y7
#define V8 Y8
#define V9 Y9
#define V10 Y10
#define V11 Y11

// Y15 masks a tail: the lanes whose number is below CX.
#define MASK_FIRST_CX \
	VMOVD        CX, X15;  \
	VPBROADCASTD X15, Y15; \
	VPCMPGTD     ·constants+constantTable_laneNumbers(SB), Y15, Y15
#define LOAD_TAIL(src, v)  VMASKMOVPS src, Y15, v
#define STORE_TAIL(v, dst) VMASKMOVPS v, Y15, dst

// REDUCE_V0 folds the lanes of V0 into its first.
#define REDUCE_V0(OP) \
	VEXTRACTF128 $1, Y0, X7; OP X7, X0, X0; \
	VMOVHLPS     X0, X0, X7; OP X7, X0, X0; \
	VMOVSHDUP    X0, X7;     OP X7, X0, X0

// Registers are scarce, so the constants of EXP stay in memory.
#define FLOOR   ·constants+constantTable_floor(SB)
#define ROUNDER ·constants+constantTable_rounder(SB)
#define LOG2E   ·constants+constantTable_log2e(SB)
#define LN2     ·constants+constantTable_ln2(SB)
#define ONE     ·constants+constantTable_one(SB)
#define SERIES2 ·constants+constantTable_series2(SB)
#define SERIES3 ·constants+constantTable_series3(SB)
#define SERIES4 ·constants+constantTable_series4(SB)
#define SERIES5 ·constants+constantTable_series5(SB)
#define SERIES6 ·constants+constantTable_series6(SB)

#define LOAD_EXP_CONSTANTS

// V9 marks the lanes that are not below the floor, NaN among them.
#define MARK_ABOVE_FLOOR(x)        VCMPPS $0x15, FLOOR, x, V9
#define MULTIPLY_MARKED(a, b, dst) VMULPS a, b, dst; VANDPS V9, dst, dst

#define ONES_WHERE_NAN(x, dst) VCMPPS $3, x, x, dst
#define STORE_LOW_HALVES(v, dst) \
	VPACKUSDW v, v, Y7;      \
	VPERMQ    $0x08, Y7, Y7; \
	VMOVDQU   X7, dst

#define DOT        ·dotAVX2
#define SUM        ·sumAVX2
#define AFFINE     ·affineAVX2
#define ADD        ·addAVX2
#define MUL        ·mulAVX2
#define MULADD     ·mulAddAVX2
#define ROTATE     ·rotateAVX2
#define SWISH      ·swishAVX2
#define GELU       ·geluAVX2
#define SOFTCAP    ·softCapAVX2
#define CLAMP      ·clampAVX2
#define SOFTMAX    ·softmaxAVX2
#define MERGE      ·mergeAVX2
#define WIDENF16   ·widenF16AVX2
#define WIDENBF16  ·widenBF16AVX2
#define NARROWF16  ·narrowF16AVX2
#define NARROWBF16 ·narrowBF16AVX2
#define DELTA      ·deltaAVX2

#include "vector_amd64.h"
#include "activation_amd64.h"
#include "recurrence_amd64.h"
