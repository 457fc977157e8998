// Transposing 8 rows of 16 bytes at a time, for NEON. Its twin is transposeStripGo.
// Three perfect shuffles leave the rows in V8-V15, column after column.
//
//	R0  the next row               R1  its stride    R4  rows left
//	R2  the first column in dst    R3  its stride    R5  the next column

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

#define LOAD_ROWS(a, b) VLD1.P (R0)(R1), [a.B16]; VLD1.P (R0)(R1), [b.B16]

#define SHUFFLE(LOW, HIGH, a, b) \
	LOW(a, a+4, b);     HIGH(a, a+4, b+1);   \
	LOW(a+1, a+5, b+2); HIGH(a+1, a+5, b+3); \
	LOW(a+2, a+6, b+4); HIGH(a+2, a+6, b+5); \
	LOW(a+3, a+7, b+6); HIGH(a+3, a+7, b+7)

// TRANSPOSE is a whole kernel. STORE writes the columns in two registers.
#define TRANSPOSE(LOW, HIGH, STORE, size) \
	MOVD t+0(FP), R5;                                                         \
	MOVD transposition_src(R5), R0;                                           \
	MOVD transposition_srcStride(R5), R1;                                     \
	MOVD transposition_dst(R5), R2;                                           \
	MOVD transposition_dstStride(R5), R3;                                     \
	MOVD transposition_rows(R5), R4;                                          \
rows:                                                                         \
	LOAD_ROWS(V0, V1); LOAD_ROWS(V2, V3); LOAD_ROWS(V4, V5); LOAD_ROWS(V6, V7); \
	SHUFFLE(LOW, HIGH, v0, v8);                                               \
	SHUFFLE(LOW, HIGH, v8, v0);                                               \
	SHUFFLE(LOW, HIGH, v0, v8);                                               \
	MOVD R2, R5;                                                              \
	STORE(V8, V9); STORE(V10, V11); STORE(V12, V13); STORE(V14, V15);         \
	ADD  $(8*size), R2;                                                       \
	SUB  $8, R4;                                                              \
	CBNZ R4, rows;                                                            \
	RET

// A register has two columns of bytes, or one of 16-bit numbers, or half of one of floats.
#define TWO_COLUMNS(v) VST1.P v.D[0], (R5)(R3); VST1.P v.D[1], (R5)(R3)
#define STORE_8(a, b)  TWO_COLUMNS(a); TWO_COLUMNS(b)
#define STORE_16(a, b) VST1.P [a.B16], (R5)(R3); VST1.P [b.B16], (R5)(R3)
#define STORE_32(a, b) VST1.P [a.B16, b.B16], (R5)(R3)

// func transpose8NEON(t *transposition), and likewise the next two.
TEXT ·transpose8NEON(SB), NOSPLIT, $0-8
	TRANSPOSE(ZIP1_16B, ZIP2_16B, STORE_8, 1)

TEXT ·transpose16NEON(SB), NOSPLIT, $0-8
	TRANSPOSE(ZIP1_8H, ZIP2_8H, STORE_16, 2)

TEXT ·transpose32NEON(SB), NOSPLIT, $0-8
	TRANSPOSE(ZIP1_4S, ZIP2_4S, STORE_32, 4)
