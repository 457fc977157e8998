// The delta rule for NEON. Its twin is deltaGo. The state's columns run along
// the lanes, so each adds up in one order, whichever of the three loops takes it.
//
//	R0  the lanes in old    R5      bytes in a row         V0-V7     sums down the columns
//	R1  in next             R6      the deltaStep          V8-V15    corrections
//	R2  in value or out     R7      offset of the lanes    V16-V23   cells
//	R3  the row             R8, R9  query and key          V26, V27  the row's key and query
//	R4  columns left        R10     rows                   V28-V31   decay, recall, rate, gain

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"
#include "tail_arm64.h"

#define LOAD_SECOND(base, v)  LOAD_STRIP(base, 64, v)
#define STORE_SECOND(v, base) STORE_STRIP(v, base, 64)

// These apply a step to strips side by side. Two hide the latency of the sums.
#define TAIL(STEP)       STEP(LOAD_TAIL, STORE_TAIL, v0, v8, v16)
#define ONE_STRIP(STEP)  STEP(LOAD_WHOLE, STORE_WHOLE, v0, v8, v16)
#define TWO_STRIPS(STEP) ONE_STRIP(STEP); STEP(LOAD_SECOND, STORE_SECOND, v4, v12, v20)

#define FORGET(LOAD, STORE, sum, correction, cell) CLEAR_STRIP(sum)

#define RECALL(LOAD, STORE, sum, correction, cell) \
	LOAD(x0, cell); \
	STRIP_BY(FMLA_LANE, cell, LANE(v26, 0), sum)

#define COMPARE(LOAD, STORE, sum, correction, cell) \
	LOAD(x2, correction);                               \
	STRIP_BY(FMLS_LANE, sum, LANE(v29, 0), correction); \
	STRIP_BY(FMUL_LANE, correction, LANE(v30, 0), correction)

#define CORRECT(LOAD, STORE, sum, correction, cell) \
	LOAD(x0, cell);                                      \
	STRIP_BY(FMUL_LANE, cell, LANE(v28, 0), cell);       \
	STRIP_BY(FMLA_LANE, correction, LANE(v26, 0), cell); \
	STORE(cell, x1);                                     \
	STRIP_BY(FMLA_LANE, cell, LANE(v27, 0), sum)

#define ANSWER(LOAD, STORE, sum, correction, cell) \
	STRIP_BY(FMUL_LANE, sum, LANE(v31, 0), sum); \
	STORE(sum, x2)

#define LANES_OF(slice, pointer) MOVD slice(R6), pointer; ADD R7, pointer
#define NEXT_ROW(loop)           ADD R5, R0; ADD $1, R3; CMP R10, R3; BLT loop

// COLUMNS does all the work on the columns at R7. It needs three labels of its own.
#define COLUMNS(ACROSS, recalling, comparing, correcting) \
	ACROSS(FORGET);                \
	LANES_OF(deltaStep_old, R0);   \
	MOVD ZR, R3;                   \
	MOVB deltaStep_recalls(R6), R2; \
	CBZ  R2, comparing;            \
recalling:                         \
	LOAD_FLOAT(x9, x3, v26);       \
	ACROSS(RECALL);                \
	NEXT_ROW(recalling);           \
comparing:                         \
	LANES_OF(deltaStep_value, R2); \
	ACROSS(COMPARE);               \
	ACROSS(FORGET);                \
	LANES_OF(deltaStep_old, R0);   \
	LANES_OF(deltaStep_next, R1);  \
	MOVD ZR, R3;                   \
correcting:                        \
	LOAD_FLOAT(x9, x3, v26);       \
	LOAD_FLOAT(x8, x3, v27);       \
	ACROSS(CORRECT);               \
	ADD  R5, R1;                   \
	NEXT_ROW(correcting);          \
	LANES_OF(deltaStep_out, R2);   \
	ACROSS(ANSWER)

// func deltaNEON(d *deltaStep)
TEXT ·deltaNEON(SB), NOSPLIT, $64-8
	MOVD  d+0(FP), R6
	MOVD  deltaStep_query(R6), R8
	LDP   deltaStep_key(R6), (R9, R10)
	MOVD  (deltaStep_out+8)(R6), R4 // its length
	LSL   $2, R4, R5
	MOVD  ZR, R7
	FMOVS deltaStep_decay(R6), F28
	FMOVS deltaStep_recall(R6), F29
	FMOVS deltaStep_rate(R6), F30
	FMOVS deltaStep_gain(R6), F31

two:
	CMP $32, R4
	BLT one
	COLUMNS(TWO_STRIPS, recallTwo, compareTwo, correctTwo)
	ADD $128, R7
	SUB $32, R4
	B   two

one:
	CMP $16, R4
	BLT tail
	COLUMNS(ONE_STRIP, recallOne, compareOne, correctOne)
	ADD $64, R7
	SUB $16, R4

tail:
	CBZ R4, done
	COLUMNS(TAIL, recallTail, compareTail, correctTail)

done:
	RET
