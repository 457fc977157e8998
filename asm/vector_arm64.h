// The macros of the kernels that work along one vector of floats. Those take a
// strip of 16 at a time, whose four registers hide each other's latency.
//
//	R0-R3  the current strip of each slice     R4  elements left
//	V4-V19 and V26-V31  belong to EXP          R14, R15, V25  belong to the tail

#define ADVANCE1 ADD $64, R0
#define ADVANCE2 ADVANCE1; ADD $64, R1
#define ADVANCE3 ADVANCE2; ADD $64, R2
#define ADVANCE4 ADVANCE3; ADD $64, R3

// EACH runs BODY over R4 elements. The tail goes through the same instructions.
#define EACH(BODY, ADVANCE) \
	B   test;                      \
whole:                             \
	BODY(LOAD_WHOLE, STORE_WHOLE); \
	ADVANCE;                       \
	SUB $16, R4;                   \
test:                              \
	CMP $16, R4;                   \
	BGE whole;                     \
	CBZ R4, done;                  \
	BODY(LOAD_TAIL, STORE_TAIL);   \
done:

// ADD_UP leaves the sum of a strip in its first lane.
#define ADD_UP(v) PAIR(FADD, v, v+2, v); FADD(v, v+1, v); FADDP(v, v, v); FADDP(v, v, v)

// BROADCAST fills v with a float from memory.
#define BROADCAST(src, v) FMOVS src, F25; DUP(v25, 0, v)

#define FLOOR   v26
#define ROUNDER v27
#define SERIES2 v28
#define SERIES4 v29
#define SERIES3 LANE(v30, 0)
#define SERIES5 LANE(v30, 1)
#define SERIES6 LANE(v30, 2)
#define LOG2E   LANE(v31, 0)
#define LN2     LANE(v31, 1)

#define LOAD_EXP_CONSTANTS \
	MOVD $·constants(SB), R14;                 \
	LOAD_STRIP(x14, constantTable_floor, v26); \
	LOAD_PAIR(x14, constantTable_series356, v30)

// EXP sets the strip V4 to e^x of the strip V0, for x up to 87, and to exactly 0
// below the floor; EXP_FACTORS leaves out the last product. With
// n = round(x / ln 2) and r = x − n·ln 2, e^x is 2^n times
// the series of e^r. Adding the rounder leaves n + 127 in the low bits, ready to
// be an exponent. FMLA overwrites what it adds to, so the series goes by r²,
// which needs fewer copies of constants.
//
//	V0  x, r, then e^r − 1    V8   n, then r²                         V16  the terms from r² on
//	V4  2^n                   V12  below the floor, then those from r⁴
#define EXP_FACTORS \
	STRIP_BY(FCMLT, v0, FLOOR, v12);       \
	STRIP(BIC_16B, v0, v12, v0);           \
	FILL_STRIP(ROUNDER, v4);               \
	STRIP_BY(FMLA_LANE, v0, LOG2E, v4);    \
	STRIP_BY(FSUB, v4, ROUNDER, v8);       \
	STRIP_BY(FMLS_LANE, v8, LN2, v0);      \
	STRIP_BY(SHL, v4, 23, v4);             \
	STRIP(BIC_16B, v4, v12, v4);           \
	STRIP(FMUL, v0, v0, v8);               \
	FILL_STRIP(SERIES4, v12);              \
	FILL_STRIP(SERIES2, v16);              \
	STRIP_BY(FMLA_LANE, v0, SERIES5, v12); \
	STRIP_BY(FMLA_LANE, v0, SERIES3, v16); \
	STRIP_BY(FMLA_LANE, v8, SERIES6, v12); \
	STRIP(FMLA, v8, v12, v16);             \
	STRIP(FMLA, v8, v16, v0)

#define EXP EXP_FACTORS; STRIP(FMLA, v4, v0, v4)
