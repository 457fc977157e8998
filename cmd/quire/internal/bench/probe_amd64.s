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

// SATURATE runs twelve independent chains of multiply-adds, more than any
// processor's latency times its ports, for CX rounds on the operands at SI.
// The operands are ordinary numbers, as
// zeros would draw less power and flatter the clock.
#define SATURATE(x, y, a, b, c, d, e, f, g, h, i, j, k, l) \
	VZEROALL;                                                        \
	VMOVUPS (SI), x;                                                 \
	VMOVUPS 64(SI), y;                                               \
round:                                                               \
	VFMADD231PS x, y, a; VFMADD231PS x, y, b; VFMADD231PS x, y, c;   \
	VFMADD231PS x, y, d; VFMADD231PS x, y, e; VFMADD231PS x, y, f;   \
	VFMADD231PS x, y, g; VFMADD231PS x, y, h; VFMADD231PS x, y, i;   \
	VFMADD231PS x, y, j; VFMADD231PS x, y, k; VFMADD231PS x, y, l;   \
	DECQ CX;                                                         \
	JNZ  round;                                                      \
	VZEROUPPER;                                                      \
	RET

TEXT ·saturateAVX2(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(Y12, Y13, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11)

TEXT ·saturateAVX512(SB), NOSPLIT, $0-16
	MOVQ operands+0(FP), SI
	MOVQ rounds+8(FP), CX
	SATURATE(Z12, Z13, Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7, Z8, Z9, Z10, Z11)
