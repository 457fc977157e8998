// Probes of the machine's limits. Their twins are in probe.go.

#include "textflag.h"

// STREAM reads memory as four streams, a line from each in turn, prefetching.
//
//	SI  the first stream     CX, DX  1 and 3 times a stream's length     BX  where SI ends
#define STREAM(LINE) \
	MOVQ memory_base+0(FP), SI;   \
	MOVQ memory_len+8(FP), CX;    \
	SHRQ $2, CX;                  \
	LEAQ (CX)(CX*2), DX;          \
	LEAQ (SI)(CX*1), BX;          \
lines:                            \
	PREFETCHT1 AHEAD(SI);         \
	PREFETCHT1 AHEAD(SI)(CX*1);   \
	PREFETCHT1 AHEAD(SI)(CX*2);   \
	PREFETCHT1 AHEAD(SI)(DX*1);   \
	LINE((SI));                   \
	LINE((SI)(CX*1));             \
	LINE((SI)(CX*2));             \
	LINE((SI)(DX*1));             \
	ADDQ $64, SI;                 \
	CMPQ SI, BX;                  \
	JLT  lines;                   \
	VZEROUPPER;                   \
	RET

#define AHEAD 2048
#define LINE_AVX2(at)   VMOVUPS at, Y0; VMOVUPS 32 at, Y1
#define LINE_AVX512(at) VMOVUPS at, Z0

TEXT ·streamAVX2(SB), NOSPLIT, $0-24
	STREAM(LINE_AVX2)

TEXT ·streamAVX512(SB), NOSPLIT, $0-24
	STREAM(LINE_AVX512)

// SATURATE runs twelve independent chains of multiply-adds, more than any processor's latency times its ports.
// The operands are ordinary numbers, as zeros would draw less power and flatter the clock.
//
//	SI  the operands, which are loaded into x and y     CX  rounds left
#define SATURATE(CHAINS, STEP, x, y) \
	VZEROALL;          \
	VMOVUPS (SI), x;   \
	VMOVUPS 64(SI), y; \
round:                 \
	CHAINS(STEP);      \
	DECQ    CX;        \
	JNZ     round;     \
	VZEROUPPER;        \
	RET

// A step gets its operands, a spare register, and its chain's sum by name and by number.
#define CHAINS_OF(STEP, x, y, t, a, b, c, d, e, f, g, h, i, j, k, l) \
	STEP(x, y, t, a, 0); STEP(x, y, t, b, 1); STEP(x, y, t, c, 2);  STEP(x, y, t, d, 3); \
	STEP(x, y, t, e, 4); STEP(x, y, t, f, 5); STEP(x, y, t, g, 6);  STEP(x, y, t, h, 7); \
	STEP(x, y, t, i, 8); STEP(x, y, t, j, 9); STEP(x, y, t, k, 10); STEP(x, y, t, l, 11)

#define CHAINS_AVX2(STEP)   CHAINS_OF(STEP, Y12, Y13, Y14, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11)
#define CHAINS_AVX512(STEP) CHAINS_OF(STEP, Z12, Z13, Z14, Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7, Z8, Z9, Z10, Z11)

#define FLOATS(x, y, t, sum, n) VFMADD231PS x, y, sum
#define PAIRS(x, y, t, sum, n)  VPMADDUBSW x, y, t; VPADDW t, sum, sum
#define QUADS(x, y, t, sum, n)  VPDPBUSD x, y, sum

// The assembler lacks the VEX form of VPDPBUSD Y12, Y13, Yn.
#define VEX_QUADS(x, y, t, sum, n) BYTE $0xc4; BYTE $(0xc2-16*(n&8)); BYTE $0x15; BYTE $0x50; BYTE $(0xc4+8*(n&7))

TEXT ·floatsAVX2(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX2, FLOATS, Y12, Y13)

TEXT ·floatsAVX512(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX512, FLOATS, Z12, Z13)

TEXT ·pairsAVX2(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX2, PAIRS, Y12, Y13)

TEXT ·pairsAVX512(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX512, PAIRS, Z12, Z13)

TEXT ·quadsAVX2(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX2, VEX_QUADS, Y12, Y13)

TEXT ·quadsAVX512(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(CHAINS_AVX512, QUADS, Z12, Z13)
