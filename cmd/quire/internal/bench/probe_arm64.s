// Probes of the machine's limits. Their twins are in probe.go.

#include "textflag.h"

#define AHEAD 2048
#define LINE(at) PRFM AHEAD(at), PLDL2KEEP; VLD1.P 64(at), [V0.B16, V1.B16, V2.B16, V3.B16]

// streamNEON reads memory as four streams, a line from each in turn, prefetching.
//
//	R0-R3  the streams     R4  bytes left in each
TEXT ·streamNEON(SB), NOSPLIT, $0-24
	MOVD memory_base+0(FP), R0
	MOVD memory_len+8(FP), R4
	LSR  $2, R4
	ADD  R4, R0, R1
	ADD  R4, R1, R2
	ADD  R4, R2, R3

lines:
	LINE(R0)
	LINE(R1)
	LINE(R2)
	LINE(R3)
	SUBS $64, R4
	BGT  lines
	RET

#define EACH_CHAIN(OP) \
	OP(V0, V1);   OP(V2, V3);   OP(V4, V5);   OP(V6, V7);   \
	OP(V8, V9);   OP(V10, V11); OP(V12, V13); OP(V14, V15); \
	OP(V16, V17); OP(V18, V19); OP(V20, V21); OP(V22, V23)

#define CLEAR(a, b)        VMOVI $0, a.B16; VMOVI $0, b.B16
#define MULTIPLY_ADD(a, b) VFMLA V24.S4, V25.S4, a.S4; VFMLA V24.S4, V25.S4, b.S4

// saturateNEON gives each of the twelve chains two vectors, as four pipes with a
// latency of four need sixteen.
TEXT ·saturateNEON(SB), NOSPLIT, $0-16
	MOVD operands+0(FP), R0
	MOVD rounds+8(FP), R1
	VLD1 (R0), [V24.S4, V25.S4]
	EACH_CHAIN(CLEAR)

round:
	EACH_CHAIN(MULTIPLY_ADD)
	SUBS $1, R1
	BNE  round
	RET
