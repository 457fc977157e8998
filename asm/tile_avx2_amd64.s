// The tile kernel for AVX2: up to 6 rows by 2 vectors of sums in registers.
// The register map and the control flow are in tile_avx2.h.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define ZERO_ROW(s0, s1)  VPXOR s0, s0, s0; VPXOR s1, s1, s1
#define LOAD_ROW(s0, s1)  VMOVUPS (DX), s0; VMOVUPS 32(DX), s1
#define STORE_ROW(s0, s1) VMOVUPS s0, (DX); VMOVUPS s1, 32(DX)

// EACH_ROW_OF_C applies OP to the sums of every row in use, then jumps to exit.
#define EACH_ROW_OF_C(OP, exit) \
	MOVQ R11, DX;                      \
	MOVQ tile_rows(DI), CX;            \
	OP(Y0, Y1);   NEXT_ROW_OF_C(exit); \
	OP(Y2, Y3);   NEXT_ROW_OF_C(exit); \
	OP(Y4, Y5);   NEXT_ROW_OF_C(exit); \
	OP(Y6, Y7);   NEXT_ROW_OF_C(exit); \
	OP(Y8, Y9);   NEXT_ROW_OF_C(exit); \
	OP(Y10, Y11); JMP exit

// ROW adds a[row][k] · b[k] to one row's sums.
#define ROW(a, s0, s1) \
	VBROADCASTSS a, Y14;       \
	VFMADD231PS  Y12, Y14, s0; \
	VFMADD231PS  Y13, Y14, s1

#define ROWS1 ROW(A0, Y0, Y1)
#define ROWS2 ROWS1; ROW(A1, Y2, Y3)
#define ROWS3 ROWS2; ROW(A2, Y4, Y5)
#define ROWS4 ROWS3; ROW(A3, Y6, Y7)
#define ROWS5 ROWS4; ROW(A4, Y8, Y9)
#define ROWS6 ROWS5; ROW(A5, Y10, Y11)

// DEPTH_LOOP takes k through one run.
#define DEPTH_LOOP(loop, ROWS) \
loop:                          \
	WIDEN((R8), Y12);          \
	WIDEN((8*SIZE)(R8), Y13);  \
	PREFETCHT0 (R14);          \
	ROWS;                      \
	ADDQ $(16*SIZE), R14;      \
	ADDQ BX, R8;               \
	ADDQ $4, DX;               \
	CMPQ DX, CX;               \
	JNE  loop;                 \
	JMP  summed

#define SIZE 2
#define WIDEN WIDEN_F16
TEXT ·tileF16AVX2(SB), NOSPLIT, $0-32
#include "tile_avx2.h"

#undef WIDEN
#define WIDEN WIDEN_BF16
TEXT ·tileBF16AVX2(SB), NOSPLIT, $0-32
#include "tile_avx2.h"

#undef SIZE
#define SIZE 4
#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tileF32AVX2(SB), NOSPLIT, $0-32
#include "tile_avx2.h"

#undef SIZE
#define SIZE 1
#undef WIDEN
#define WIDEN WIDEN_Q8
TEXT ·tileQ8AVX2(SB), NOSPLIT, $0-32
#include "tile_avx2.h"
