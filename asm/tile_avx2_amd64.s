// The tile kernel for AVX2: up to 6 rows by 2 vectors of sums in registers, or 3 by 4.
// The register map and the control flow are in tile_avx2.h.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define ZERO_STRIP(at, s0, s1)  VPXOR s0, s0, s0; VPXOR s1, s1, s1
#define LOAD_STRIP(at, s0, s1)  VMOVUPS at, s0; VMOVUPS 32 at, s1
#define STORE_STRIP(at, s0, s1) VMOVUPS s0, at; VMOVUPS s1, 32 at

// EACH_ROW_OF_C applies OP to the sums of every row in use, then jumps to exit.
// It needs a label of its own.
#define EACH_ROW_OF_C(OP, exit, wide) \
	MOVQ R11, DX;                                                   \
	MOVQ tile_rows(DI), CX;                                         \
	CMPQ CX, $WIDE_ROWS;                                            \
	JLE  wide;                                                      \
	OP((DX), Y0, Y1);   NEXT_ROW_OF_C(exit);                        \
	OP((DX), Y2, Y3);   NEXT_ROW_OF_C(exit);                        \
	OP((DX), Y4, Y5);   NEXT_ROW_OF_C(exit);                        \
	OP((DX), Y6, Y7);   NEXT_ROW_OF_C(exit);                        \
	OP((DX), Y8, Y9);   NEXT_ROW_OF_C(exit);                        \
	OP((DX), Y10, Y11); JMP exit;                                   \
wide:                                                               \
	MOVQ tile_cStrip(DI), AX;                                       \
	OP((DX), Y0, Y1); OP((DX)(AX*1), Y2, Y3);   NEXT_ROW_OF_C(exit); \
	OP((DX), Y4, Y5); OP((DX)(AX*1), Y6, Y7);   NEXT_ROW_OF_C(exit); \
	OP((DX), Y8, Y9); OP((DX)(AX*1), Y10, Y11); JMP exit

// ROW adds a[row][k] · b[k] to one row's sums.
#define ROW(a, s0, s1) \
	VBROADCASTSS a, Y14;       \
	VFMADD231PS  Y12, Y14, s0; \
	VFMADD231PS  Y13, Y14, s1

#define ROWS4 ROW(A0, Y0, Y1); ROW(A1, Y2, Y3); ROW(A2, Y4, Y5); ROW(A3, Y6, Y7)
#define ROWS5 ROWS4; ROW(A4, Y8, Y9)
#define ROWS6 ROWS5; ROW(A5, Y10, Y11)

#define NEXT_K(loop) ADDQ $4, DX; CMPQ DX, CX; JNE loop; JMP summed

// NARROW_LOOP takes k through one run of one strip.
#define NARROW_LOOP(loop, ROWS) \
loop:                         \
	WIDEN((R8), Y12);         \
	WIDEN((8*SIZE)(R8), Y13); \
	PREFETCH_LINE(AX);        \
	ROWS;                     \
	ADDQ BX, R8;              \
	NEXT_K(loop)

// With few rows, one strip has too few sums to hide the latency of an FMA. So two
// go together, with a in Y12-Y14 and b passing through Y15.
#define WIDE_ROWS 3

#define COLUMN1(b, s0, s1, s2) WIDEN(b, Y15); VFMADD231PS Y15, Y12, s0
#define COLUMN2(b, s0, s1, s2) COLUMN1(b, s0, s1, s2); VFMADD231PS Y15, Y13, s1
#define COLUMN3(b, s0, s1, s2) COLUMN2(b, s0, s1, s2); VFMADD231PS Y15, Y14, s2

#define LOAD_A1 VBROADCASTSS A0, Y12
#define LOAD_A2 LOAD_A1; VBROADCASTSS A1, Y13
#define LOAD_A3 LOAD_A2; VBROADCASTSS A2, Y14

#define WIDE_LOOP(loop, LOAD_A, COLUMN) \
loop:                                   \
	LOAD_A;                             \
	PREFETCH;                           \
	COLUMN((R8), Y0, Y4, Y8);           \
	COLUMN((8*SIZE)(R8), Y1, Y5, Y9);   \
	COLUMN((R15), Y2, Y6, Y10);         \
	COLUMN((8*SIZE)(R15), Y3, Y7, Y11); \
	ADDQ BX, R8;                        \
	ADDQ BX, R15;                       \
	NEXT_K(loop)

// A wide loop prefetches this often, and for so many strips each time.
#define PREFETCH PREFETCH_LINE(AX)
#define PREFETCH_STRIPS 2
#define SIZE 2
#define WIDEN WIDEN_F16
TEXT ·tileF16AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef WIDEN
#define WIDEN WIDEN_BF16
TEXT ·tileBF16AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef SIZE
#define SIZE 1
#undef WIDEN
#define WIDEN WIDEN_Q8
TEXT ·tileQ8AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef PREFETCH
#define PREFETCH PREFETCH_LINE(AX); PREFETCH_LINE(AX)
#undef PREFETCH_STRIPS
#define PREFETCH_STRIPS 1
#undef SIZE
#define SIZE 4
#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tileF32AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"
