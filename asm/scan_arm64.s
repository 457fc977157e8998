// The search for a number above a floor, for NEON. Its twin is scanGo.
//
//	R0  the next numbers    R1  how many have passed    R2  all    F8  the floor    V9  the mask

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

// func scanNEON(x []float32, floor float32, mask uint32) int
TEXT ·scanNEON(SB), NOSPLIT, $0-40
	MOVD  x_base+0(FP), R0
	MOVD  x_len+8(FP), R2
	FMOVS floor+24(FP), F8
	MOVWU mask+28(FP), R1
	VDUP  R1, V9.S4
	MOVD  ZR, R1

numbers:
	CMP R2, R1
	BEQ done
	LOAD_STRIP(x0, 0, v0)
	LOAD_STRIP(x0, 64, v4)
	STRIP_BY(AND_16B, v0, v9, v0)
	STRIP_BY(AND_16B, v4, v9, v4)

	// The maximum is NaN if any number is, and that compares as higher.
	STRIP(FMAX, v0, v4, v0)
	PAIR(FMAX, v0, v2, v0)
	FMAX(v0, v1, v0)
	FMAXV(v0, v0)
	FCMPS F8, F0
	BHI   done
	ADD   $(4*const_scanLanes), R0
	ADD   $const_scanLanes, R1
	B     numbers

done:
	MOVD R1, ret+32(FP)
	RET
