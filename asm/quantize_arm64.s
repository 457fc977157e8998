// Quantization of inputs for NEON. Its twin is quantizeGo.
//
//	R0  the group's floats    R2  its inputGroup     V0-V7  the group      V30  largestCode
//	R1  where they end        R3  stride of those    V8     its largest    V31  leastMagnitude
//	R4  their stride

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

// HALF rounds a strip, times V9, to a vector of codes, and leaves their sum in v's first lane.
#define HALF(v, codes) \
	STRIP_BY(FMUL, v, v9, v);                   \
	STRIP_OF(FCVTNS, v, v);                     \
	UZP1_8H(v, v+1, v); UZP1_8H(v+2, v+3, v+1); \
	UZP1_16B(v, v+1, codes);                    \
	SADDLV(codes, v); SXTL(v, v); SCVTF(v, v)

// func quantizeNEON(groups []inputGroup, stride int, x []float32, xStride int)
TEXT ·quantizeNEON(SB), NOSPLIT, $0-64
	MOVD  groups_base+0(FP), R2
	MOVD  stride+24(FP), R3
	MOVD  $inputGroup__size, R0
	MUL   R0, R3
	MOVD  x_base+32(FP), R0
	MOVD  x_len+40(FP), R1
	ADD   R1<<2, R0, R1
	MOVD  xStride+56(FP), R4
	FMOVS ·constants+constantTable_largestCode(SB), F30
	FMOVS ·constants+constantTable_leastMagnitude(SB), F31

group:
	LOAD_STRIP(x0, 0, v0)
	LOAD_STRIP(x0, 64, v4)

	// As an integer, NaN is the largest magnitude of all.
	STRIP_OF(FABS, v0, v8)
	STRIP_OF(FABS, v4, v12)
	STRIP(UMAX, v8, v12, v8)
	PAIR(UMAX, v8, v10, v8)
	UMAX(v8, v9, v8)
	UMAX(v8, v31, v8)
	UMAXV(v8, v8)
	FDIVS F8, F30, F9
	FDIVS F30, F8, F8
	DUP(v9, 0, v9)

	HALF(v0, v10)
	HALF(v4, v11)
	FADDS F0, F4, F9
	STORE_PAIR(v10, x2, inputGroup_codes)
	FMOVS F8, inputGroup_scale(R2)
	FMOVS F9, inputGroup_sum(R2)
	FSTPS (F0, F4), inputGroup_halfSums(R2)

	ADD R3, R2
	ADD R4<<2, R0
	CMP R1, R0
	BLO group
	RET
