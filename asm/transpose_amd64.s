// Transposing 16 rows of 16 bytes at a time, for both x86 tiers. Its twin is transposeStripGo.
// Rows 0-7 go to the low halves of eight registers, and rows 8-15 to the high halves.
// Three perfect shuffles then leave each half with its eight rows, column after column.
//
//	SI  the next row    R8  its stride                           CX  rows left
//	DI  the first column in dst           R9  its stride                  DX  the next column

#include "textflag.h"
#include "go_asm.h"

#define LOAD_ROWS(x, y) VMOVDQU (SI), x; VINSERTI128 $1, (SI)(R8*8), y, y; ADDQ R8, SI

#define SHUFFLE(LOW, HIGH, a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7) \
	LOW a4, a0, b0; HIGH a4, a0, b1; \
	LOW a5, a1, b2; HIGH a5, a1, b3; \
	LOW a6, a2, b4; HIGH a6, a2, b5; \
	LOW a7, a3, b6; HIGH a7, a3, b7

// TRANSPOSE is a whole kernel. STORE writes the columns in two registers, and may use Y0.
#define TRANSPOSE(LOW, HIGH, STORE, size) \
	MOVQ t+0(FP), AX;                                                                         \
	MOVQ transposition_src(AX), SI;                                                           \
	MOVQ transposition_srcStride(AX), R8;                                                     \
	MOVQ transposition_dst(AX), DI;                                                           \
	MOVQ transposition_dstStride(AX), R9;                                                     \
	MOVQ transposition_rows(AX), CX;                                                          \
rows:                                                                                         \
	LOAD_ROWS(X0, Y0); LOAD_ROWS(X1, Y1); LOAD_ROWS(X2, Y2); LOAD_ROWS(X3, Y3);               \
	LOAD_ROWS(X4, Y4); LOAD_ROWS(X5, Y5); LOAD_ROWS(X6, Y6); LOAD_ROWS(X7, Y7);               \
	LEAQ (SI)(R8*8), SI;                                                                      \
	SHUFFLE(LOW, HIGH, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11, Y12, Y13, Y14, Y15); \
	SHUFFLE(LOW, HIGH, Y8, Y9, Y10, Y11, Y12, Y13, Y14, Y15, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7); \
	SHUFFLE(LOW, HIGH, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11, Y12, Y13, Y14, Y15); \
	MOVQ DI, DX;                                                                              \
	STORE(Y8, Y9); STORE(Y10, Y11); STORE(Y12, Y13); STORE(Y14, Y15);                         \
	ADDQ $(16*size), DI;                                                                      \
	SUBQ $16, CX;                                                                             \
	JGT  rows;                                                                                \
	VZEROUPPER;                                                                               \
	RET

// A register has two columns of bytes, or one of 16-bit numbers, or half of one of floats.
#define TWO_COLUMNS(v) \
	VPERMQ       $0xd8, v, Y0;     \
	VMOVDQU      X0, (DX);         \
	VEXTRACTI128 $1, Y0, (DX)(R9*1); \
	LEAQ         (DX)(R9*2), DX

#define STORE_8(a, b)  TWO_COLUMNS(a); TWO_COLUMNS(b)
#define STORE_16(a, b) VMOVDQU a, (DX); VMOVDQU b, (DX)(R9*1); LEAQ (DX)(R9*2), DX
#define STORE_32(a, b) \
	VPERM2I128 $0x20, b, a, Y0; VMOVDQU Y0, (DX);   \
	VPERM2I128 $0x31, b, a, Y0; VMOVDQU Y0, 32(DX); \
	ADDQ       R9, DX

// func transpose8AVX2(t *transposition), and likewise the next two.
TEXT ·transpose8AVX2(SB), NOSPLIT, $0-8
	TRANSPOSE(VPUNPCKLBW, VPUNPCKHBW, STORE_8, 1)

TEXT ·transpose16AVX2(SB), NOSPLIT, $0-8
	TRANSPOSE(VPUNPCKLWD, VPUNPCKHWD, STORE_16, 2)

TEXT ·transpose32AVX2(SB), NOSPLIT, $0-8
	TRANSPOSE(VPUNPCKLDQ, VPUNPCKHDQ, STORE_32, 4)
