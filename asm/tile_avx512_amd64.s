// The tile kernel for AVX-512: up to 6 rows by 4 vectors of sums in registers.
// The register map and the control flow are in tile_avx512.h.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define ZERO_ROW(s0, s1, s2, s3) \
	VPXORD s0, s0, s0; VPXORD s1, s1, s1; VPXORD s2, s2, s2; VPXORD s3, s3, s3

#define LOAD_ROW(s0, s1, s2, s3) \
	VMOVUPS (DX), s0; VMOVUPS (DX)(R8*1), s1; VMOVUPS (DX)(R8*2), s2; VMOVUPS (DX)(R9*1), s3

#define STORE_ROW(s0, s1, s2, s3) \
	VMOVUPS s0, (DX); VMOVUPS s1, (DX)(R8*1); VMOVUPS s2, (DX)(R8*2); VMOVUPS s3, (DX)(R9*1)

// EACH_ROW_OF_C applies OP to the sums of every row in use, then jumps to exit.
#define EACH_ROW_OF_C(OP, exit) \
	MOVQ tile_c(DI), DX;                         \
	MOVQ tile_rows(DI), CX;                      \
	MOVQ tile_cStrip(DI), R8;                    \
	LEAQ (R8)(R8*2), R9;                         \
	OP(Z0, Z1, Z2, Z3);     NEXT_ROW_OF_C(exit); \
	OP(Z4, Z5, Z6, Z7);     NEXT_ROW_OF_C(exit); \
	OP(Z8, Z9, Z10, Z11);   NEXT_ROW_OF_C(exit); \
	OP(Z12, Z13, Z14, Z15); NEXT_ROW_OF_C(exit); \
	OP(Z16, Z17, Z18, Z19); NEXT_ROW_OF_C(exit); \
	OP(Z20, Z21, Z22, Z23); JMP exit

// ROW adds a[row][k] · b[k] to one row's sums. It gets their registers by name, after the number of the first.
#define ROW(a, unused, s0, s1, s2, s3) \
	VBROADCASTSS a, Z28;       \
	VFMADD231PS  Z24, Z28, s0; \
	VFMADD231PS  Z25, Z28, s1; \
	VFMADD231PS  Z26, Z28, s2; \
	VFMADD231PS  Z27, Z28, s3

#define ROWS1 ROW(A0, 0, Z0, Z1, Z2, Z3)
#define ROWS2 ROWS1; ROW(A1, 4, Z4, Z5, Z6, Z7)
#define ROWS3 ROWS2; ROW(A2, 8, Z8, Z9, Z10, Z11)
#define ROWS4 ROWS3; ROW(A3, 12, Z12, Z13, Z14, Z15)
#define ROWS5 ROWS4; ROW(A4, 16, Z16, Z17, Z18, Z19)
#define ROWS6 ROWS5; ROW(A5, 20, Z20, Z21, Z22, Z23)

#define END_OF_A    endOfA-88(SP)
#define STRIDE_OF_B strideOfB-96(SP)

// DEPTH_LOOP is the loop over k for one run.
#define DEPTH_LOOP(entry, loop, ROWS) \
entry:                          \
	XORQ AX, AX;                \
	PCALIGN $32;                \
loop:                           \
	WIDEN((R8)(AX*1), Z24);     \
	WIDEN((R9)(AX*1), Z25);     \
	WIDEN((R10)(AX*1), Z26);    \
	WIDEN((R11)(AX*1), Z27);    \
	PREFETCH;                   \
	PREFETCHT0 (BX)(AX*1);      \
	PREFETCHT0 (CX)(AX*1);      \
	ROWS;                       \
	ADDQ       STRIDE_OF_B, AX; \
	ADDQ       $4, DX;          \
	CMPQ       DX, END_OF_A;    \
	JNE        loop;            \
	JMP        summed

// PREFETCH runs once in each iteration. Each of its lines covers PREFETCH_STRIPS strips.
#define PREFETCH PREFETCH_LINE(R15); PREFETCH_LINE(R15)
#define PREFETCH_STRIPS 2
#define WIDEN WIDEN_F16
TEXT ·tileF16AVX512(SB), NOSPLIT, $96-40
#include "tile_avx512.h"

#undef WIDEN
#define WIDEN WIDEN_BF16
TEXT ·tileBF16AVX512(SB), NOSPLIT, $96-40
#include "tile_avx512.h"

#undef PREFETCH
#define PREFETCH PREFETCH_LINE(R15); PREFETCH_LINE(R15); PREFETCH_LINE(R15); PREFETCH_LINE(R15)
#undef PREFETCH_STRIPS
#define PREFETCH_STRIPS 1
#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tileF32AVX512(SB), NOSPLIT, $96-40
#include "tile_avx512.h"

#undef PREFETCH
#define PREFETCH PREFETCH_LINE(R15)
#undef PREFETCH_STRIPS
#define PREFETCH_STRIPS 4
#undef WIDEN
#define WIDEN WIDEN_Q8
TEXT ·tileQ8AVX512(SB), NOSPLIT, $96-40
#include "tile_avx512.h"

// The assembler lacks VDPBF16PS Zb, Z28, Zsum, for b from 24 up. EVEX has the high bits of the numbers, inverted.
#define VDPBF16PS_Z28(b, sum) \
	BYTE $0x62; BYTE $(0x92-16*((sum)&8)-((sum)&16)); BYTE $0x1e; BYTE $0x40; \
	BYTE $0x52; BYTE $(0xc0+8*((sum)&7)+((b)&7))

// Pairs of bf16 are moved as if they were float32.
#undef ROW
#define ROW(a, first, s0, s1, s2, s3) \
	VBROADCASTSS a, Z28;                                    \
	VDPBF16PS_Z28(24, first);   VDPBF16PS_Z28(25, first+1); \
	VDPBF16PS_Z28(26, first+2); VDPBF16PS_Z28(27, first+3)

#undef PREFETCH
#define PREFETCH PREFETCH_LINE(R15); PREFETCH_LINE(R15); PREFETCH_LINE(R15); PREFETCH_LINE(R15)
#undef PREFETCH_STRIPS
#define PREFETCH_STRIPS 1
#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tilePairsAVX512(SB), NOSPLIT, $96-40
#include "tile_avx512.h"
