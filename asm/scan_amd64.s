// The search for a number above a floor, in AVX2 for both tiers. Its twin is scanGo.
//
//	SI  the numbers    AX  how many have passed    CX  all    Y4  the floor    Y5  the mask

#include "textflag.h"
#include "go_asm.h"

// ABOVE marks the lanes that are not at most the floor.
#define ABOVE(at, v) VANDPS at(SI)(AX*4), Y5, v; VCMPPS $0x16, Y4, v, v

// func scanAVX2(x []float32, floor float32, mask uint32) int
TEXT ·scanAVX2(SB), NOSPLIT, $0-40
	MOVQ         x_base+0(FP), SI
	MOVQ         x_len+8(FP), CX
	VBROADCASTSS floor+24(FP), Y4
	VBROADCASTSS mask+28(FP), Y5
	XORQ         AX, AX

numbers:
	CMPQ    AX, CX
	JEQ     done
	ABOVE(0, Y0); ABOVE(32, Y1); ABOVE(64, Y2); ABOVE(96, Y3)
	VORPS   Y1, Y0, Y0
	VORPS   Y3, Y2, Y2
	VORPS   Y2, Y0, Y0
	VTESTPS Y0, Y0
	JNZ     done
	ADDQ    $const_scanLanes, AX
	JMP     numbers

done:
	MOVQ AX, ret+32(FP)
	VZEROUPPER
	RET
