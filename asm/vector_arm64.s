// The kernels that work along one vector of floats, for NEON. Each has a twin in Go.

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"
#include "tail_arm64.h"
#include "vector_arm64.h"

#define DOT_LANES(LOAD, STORE) LOAD(x0, v4); LOAD(x1, v8); STRIP(FMLA, v4, v8, v0)

// func dotNEON(x, y []float32) float32
TEXT ·dotNEON(SB), NOSPLIT, $64-52
	MOVD  x_base+0(FP), R0
	MOVD  x_len+8(FP), R4
	MOVD  y_base+24(FP), R1
	CLEAR_STRIP(v0)
	EACH(DOT_LANES, ADVANCE2)
	ADD_UP(v0)
	FMOVS F0, ret+48(FP)
	RET

#define SUM_LANES(LOAD, STORE) LOAD(x0, v4); STRIP(FADD, v0, v4, v0)

// func sumNEON(x []float32) float32
TEXT ·sumNEON(SB), NOSPLIT, $64-28
	MOVD  x_base+0(FP), R0
	MOVD  x_len+8(FP), R4
	CLEAR_STRIP(v0)
	EACH(SUM_LANES, ADVANCE1)
	ADD_UP(v0)
	FMOVS F0, ret+24(FP)
	RET

#define AFFINE_LANES(LOAD, STORE) \
	LOAD(x1, v0);                \
	FILL_STRIP(v21, v4);         \
	STRIP_BY(FMLA, v0, v20, v4); \
	STORE(v4, x0)

// func affineNEON(dst, x []float32, scale, shift float32)
TEXT ·affineNEON(SB), NOSPLIT, $64-56
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD x_base+24(FP), R1
	BROADCAST(scale+48(FP), v20)
	BROADCAST(shift+52(FP), v21)
	EACH(AFFINE_LANES, ADVANCE2)
	RET

#define COMBINE(OP, LOAD, STORE) LOAD(x0, v0); LOAD(x1, v4); STRIP(OP, v0, v4, v0); STORE(v0, x0)
#define ADD_LANES(LOAD, STORE)   COMBINE(FADD, LOAD, STORE)
#define MUL_LANES(LOAD, STORE)   COMBINE(FMUL, LOAD, STORE)

// func addNEON(dst, x []float32)
TEXT ·addNEON(SB), NOSPLIT, $64-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD x_base+24(FP), R1
	EACH(ADD_LANES, ADVANCE2)
	RET

// func mulNEON(dst, x []float32)
TEXT ·mulNEON(SB), NOSPLIT, $64-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD x_base+24(FP), R1
	EACH(MUL_LANES, ADVANCE2)
	RET

#define MULADD_LANES(LOAD, STORE) \
	LOAD(x0, v0);            \
	LOAD(x1, v4);            \
	LOAD(x2, v8);            \
	STRIP(FMLA, v4, v8, v0); \
	STORE(v0, x0)

// func mulAddNEON(dst, x, y []float32)
TEXT ·mulAddNEON(SB), NOSPLIT, $64-72
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R4
	MOVD x_base+24(FP), R1
	MOVD y_base+48(FP), R2
	EACH(MULADD_LANES, ADVANCE3)
	RET

#define ROTATE_LANES(LOAD, STORE) \
	LOAD(x0, v0);              \
	LOAD(x1, v4);              \
	LOAD(x2, v8);              \
	LOAD(x3, v12);             \
	STRIP(FMUL, v0, v8, v16);  \
	STRIP(FMUL, v4, v8, v20);  \
	STRIP(FMLS, v4, v12, v16); \
	STRIP(FMLA, v0, v12, v20); \
	STORE(v16, x0);            \
	STORE(v20, x1)

// func rotateNEON(x, y, cos, sin []float32)
TEXT ·rotateNEON(SB), NOSPLIT, $64-96
	MOVD x_base+0(FP), R0
	MOVD x_len+8(FP), R4
	MOVD y_base+24(FP), R1
	MOVD cos_base+48(FP), R2
	MOVD sin_base+72(FP), R3
	EACH(ROTATE_LANES, ADVANCE4)
	RET

// NEXT_STRIP continues a loop along a row that ends at R4.
#define NEXT_STRIP(loop) ADD $64, R0; CMP R4, R0; BLO loop

// func softmaxNEON(stats []Stat, scores []float32, stride, width int)
//
//	R1  the row    R2  its Stat    R3  rows left    R5  stride    R6  width
//	V20-V23  maxima, then sums     V24  the max in every lane
TEXT ·softmaxNEON(SB), NOSPLIT, $0-64
	MOVD stats_base+0(FP), R2
	MOVD stats_len+8(FP), R3
	MOVD scores_base+24(FP), R1
	MOVD stride+48(FP), R5
	MOVD width+56(FP), R6
	LOAD_EXP_CONSTANTS

row:
	BROADCAST(·constants+constantTable_lowest(SB), v24)
	FILL_STRIP(v24, v20)
	ADD  R6<<2, R1, R4
	MOVD R1, R0

highest:
	LOAD_WHOLE(x0, v0)
	STRIP(FMAX, v20, v0, v20)
	NEXT_STRIP(highest)
	PAIR(FMAX, v20, v22, v20)
	FMAX(v20, v21, v20)
	FMAXV(v20, v20)
	FMOVS F20, Stat_Max(R2)
	DUP(v20, 0, v24)
	CLEAR_STRIP(v20)
	MOVD  R1, R0

exponentials:
	LOAD_WHOLE(x0, v0)
	STRIP_BY(FSUB, v0, v24, v0)
	EXP
	STORE_WHOLE(v4, x0)
	STRIP(FADD, v20, v4, v20)
	NEXT_STRIP(exponentials)
	ADD_UP(v20)
	FMOVS F20, Stat_Sum(R2)

	ADD  R5<<2, R1
	ADD  $Stat__size, R2
	SUB  $1, R3
	CBNZ R3, row
	RET

// func mergeNEON(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int)
//
//	R2, R0  the row's Stat and sums     V4  their weight     R5  rows left
//	R3, R1  those to fold in            V5  their weight     R6  width
TEXT ·mergeNEON(SB), NOSPLIT, $0-104
	MOVD stats_base+0(FP), R2
	MOVD stats_len+8(FP), R5
	MOVD sums_base+24(FP), R0
	MOVD moreStats_base+48(FP), R3
	MOVD moreSums_base+72(FP), R1
	MOVD width+96(FP), R6
	LOAD_EXP_CONSTANTS

row:
	ADD   R6<<2, R0, R4
	MOVWU Stat_Sum(R3), R7
	CBNZ  R7, fold
	MOVD  R4, R0
	ADD   R6<<2, R1
	B     next

fold:
	FMOVS Stat_Max(R2), F0
	FMOVS Stat_Max(R3), F1
	CLEAR_PAIR(v2)
	FMAX(v0, v1, v20)
	FMOVS F20, Stat_Max(R2)
	PAIR_BY(FSUB, v0, v20, v0)
	EXP
	FMOVS Stat_Sum(R2), F0
	FMOVS Stat_Sum(R3), F1
	FMUL(v0, v4, v0)
	FMLA(v1, v5, v0)
	FMOVS F0, Stat_Sum(R2)

lanes:
	LOAD_WHOLE(x0, v0)
	LOAD_WHOLE(x1, v8)
	STRIP_BY(FMUL_LANE, v0, LANE(v4, 0), v0)
	STRIP_BY(FMLA_LANE, v8, LANE(v5, 0), v0)
	STORE_WHOLE(v0, x0)
	ADD $64, R1
	NEXT_STRIP(lanes)

next:
	ADD  $Stat__size, R2
	ADD  $Stat__size, R3
	SUB  $1, R5
	CBNZ R5, row
	RET
