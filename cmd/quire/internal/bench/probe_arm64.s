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

// The assembler lacks most of these instructions. A step applies one to V24 and V25, into a chain's two vectors.
#define STEP(code, v) WORD $((code) | 25<<16 | 24<<5 | (v)); WORD $((code) | 25<<16 | 24<<5 | (v)+1)
#define FMLA  0x4e20cc00
#define SMLAL 0x0e208000
#define SDOT  0x4e809400
#define SMMLA 0x4e80a400

#define EACH_CHAIN(OP, code) \
	OP(code, 0);  OP(code, 2);  OP(code, 4);  OP(code, 6);  OP(code, 8);  OP(code, 10); \
	OP(code, 12); OP(code, 14); OP(code, 16); OP(code, 18); OP(code, 20); OP(code, 22)

#define CLEAR(unused, v) WORD $(0x6f00e400 | (v)); WORD $(0x6f00e400 | (v)+1)

// SATURATE gives each of the twelve chains two vectors, as four pipes with a latency of four need sixteen.
//
//	R0  the operands     R1  rounds left
#define SATURATE(code) \
	VLD1 (R0), [V24.S4, V25.S4]; \
	EACH_CHAIN(CLEAR, 0);        \
round:                           \
	EACH_CHAIN(STEP, code);      \
	SUBS $1, R1;                 \
	BNE  round;                  \
	RET

TEXT ·floatsNEON(SB), NOSPLIT, $0-16
	MOVD operands+0(FP), R0
	MOVD rounds+8(FP), R1
	SATURATE(FMLA)

TEXT ·bytesNEON(SB), NOSPLIT, $0-16
	MOVD operands+0(FP), R0
	MOVD rounds+8(FP), R1
	SATURATE(SMLAL)

TEXT ·quadsNEON(SB), NOSPLIT, $0-16
	MOVD operands+0(FP), R0
	MOVD rounds+8(FP), R1
	SATURATE(SDOT)

TEXT ·matricesNEON(SB), NOSPLIT, $0-16
	MOVD operands+0(FP), R0
	MOVD rounds+8(FP), R1
	SATURATE(SMMLA)
