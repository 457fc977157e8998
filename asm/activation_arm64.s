// The activations for NEON. Each has a twin in activation.go.

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"
#include "tail_arm64.h"
#include "vector_arm64.h"

// V0 becomes −x·(linear + cubic·x²), capped so that e^V0 stays finite.
#define SWISH_LANES(LOAD, STORE) \
	LOAD(x1, v0);                \
	STRIP_BY(FMUL, v0, v21, v4); \
	FILL_STRIP(v20, v8);         \
	STRIP(FMLS, v4, v0, v8);     \
	STRIP(FMUL, v0, v8, v0);     \
	STRIP_BY(FMIN, v0, v22, v0); \
	EXP;                         \
	STRIP_BY(FADD, v4, v23, v4); \
	LOAD(x0, v0);                \
	STRIP(FDIV, v0, v4, v0);     \
	STORE(v0, x0)

// func swishNEON(dst, x []float32, linear, cubic float32)
//
//	V20  −linear    V21  cubic    V22  the ceiling    V23  one
TEXT ·swishNEON(SB), NOSPLIT, $64-56
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD x_base+24(FP), R1
	BROADCAST(linear+48(FP), v20)
	FNEG(v20, v20)
	BROADCAST(cubic+52(FP), v21)
	BROADCAST(·constants+constantTable_ceiling(SB), v22)
	BROADCAST($(1.0), v23)
	LOAD_EXP_CONSTANTS
	EACH(SWISH_LANES, ADVANCE2)
	RET

// NEXT_TERM sets the strip next to a term plus the strip sum times x².
#define NEXT_TERM(term, sum, next) BROADCAST((4*term)(R1), v20); FILL_STRIP(v20, next); STRIP(FMLA, v4, sum, next)

// V4 is x², and V0 becomes −x·(series in x²), capped as above.
#define GELU_LANES(LOAD, STORE) \
	LOAD(x0, v0);                \
	STRIP(FMUL, v0, v0, v4);     \
	BROADCAST(24(R1), v20);      \
	FILL_STRIP(v20, v8);         \
	NEXT_TERM(5, v8, v12);       \
	NEXT_TERM(4, v12, v8);       \
	NEXT_TERM(3, v8, v12);       \
	NEXT_TERM(2, v12, v8);       \
	NEXT_TERM(1, v8, v12);       \
	NEXT_TERM(0, v12, v8);       \
	STRIP(FMUL, v0, v8, v0);     \
	STRIP_OF(FNEG, v0, v0);      \
	STRIP_BY(FMIN, v0, v22, v0); \
	EXP;                         \
	STRIP_BY(FADD, v4, v23, v4); \
	LOAD(x0, v0);                \
	STRIP(FDIV, v0, v4, v0);     \
	STORE(v0, x0)

// func geluNEON(x []float32, series *[7]float32)
//
//	V22  the ceiling    V23  one
TEXT ·geluNEON(SB), NOSPLIT, $64-32
	MOVD x_base+0(FP), R0
	MOVD x_len+8(FP), R4
	MOVD series+24(FP), R1
	BROADCAST(·constants+constantTable_ceiling(SB), v22)
	BROADCAST($(1.0), v23)
	LOAD_EXP_CONSTANTS
	EACH(GELU_LANES, ADVANCE1)
	RET

// V8 becomes e^y − 1 = 2^n·(e^r − 1) + (2^n − 1), which loses nothing near 0.
#define SOFTCAP_LANES(LOAD, STORE) \
	LOAD(x0, v0);                \
	STRIP_BY(FMUL, v0, v20, v0); \
	STRIP_BY(FMIN, v0, v22, v0); \
	STRIP_BY(FMAX, v0, v24, v0); \
	EXP_FACTORS;                 \
	STRIP_BY(FSUB, v4, v23, v8); \
	STRIP(FMLA, v4, v0, v8);     \
	FADD(v23, v23, v12);         \
	STRIP_BY(FADD, v8, v12, v4); \
	STRIP(FDIV, v8, v4, v0);     \
	STRIP_BY(FMUL, v0, v21, v0); \
	STORE(v0, x0)

// func softCapNEON(x []float32, rate, limit, bound float32)
//
//	V20  rate    V21  limit    V22, V24  ±bound    V23  one
TEXT ·softCapNEON(SB), NOSPLIT, $64-36
	MOVD x_base+0(FP), R0
	MOVD x_len+8(FP), R4
	BROADCAST(rate+24(FP), v20)
	BROADCAST(limit+28(FP), v21)
	BROADCAST(bound+32(FP), v22)
	FNEG(v22, v24)
	BROADCAST($(1.0), v23)
	LOAD_EXP_CONSTANTS
	EACH(SOFTCAP_LANES, ADVANCE1)
	RET

#define CLAMP_LANES(LOAD, STORE) \
	LOAD(x0, v0);                \
	STRIP_BY(FMAX, v0, v20, v0); \
	STRIP_BY(FMIN, v0, v21, v0); \
	STORE(v0, x0)

// func clampNEON(x []float32, low, high float32)
TEXT ·clampNEON(SB), NOSPLIT, $64-32
	MOVD x_base+0(FP), R0
	MOVD x_len+8(FP), R4
	BROADCAST(low+24(FP), v20)
	BROADCAST(high+28(FP), v21)
	EACH(CLAMP_LANES, ADVANCE1)
	RET
