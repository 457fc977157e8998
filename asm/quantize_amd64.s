// Quantization of inputs, in AVX2 for both tiers. Its twin is quantizeGo.
//
//	SI  the group's floats    Y0-Y3  the group     Y12  largestCode      Y14  leastMagnitude
//	CX  where they end        Y4     its largest   Y13  all but a sign   Y15  the order of quads
//	DI  its inputGroup        Y6     its scale     BX   stride of those
//	DX  stride of the floats

#include "textflag.h"
#include "go_asm.h"

// LOAD keeps the largest magnitude in Y4. As an integer, NaN is largest of all.
#define LOAD(at, v) VMOVUPS at(SI), v; VPAND Y13, v, Y5; VPMAXUD Y5, Y4, Y4
#define ROUND(v)    VMULPS Y5, v, v; VCVTPS2DQ v, v

// func quantizeAVX2(groups []inputGroup, stride int, x []float32, xStride int)
TEXT ·quantizeAVX2(SB), NOSPLIT, $0-64
	MOVQ         groups_base+0(FP), DI
	MOVQ         stride+24(FP), BX
	IMULQ        $inputGroup__size, BX
	MOVQ         x_base+32(FP), SI
	MOVQ         x_len+40(FP), CX
	LEAQ         (SI)(CX*4), CX
	MOVQ         xStride+56(FP), DX
	VBROADCASTSS ·constants+constantTable_largestCode(SB), Y12
	VPCMPEQD     Y13, Y13, Y13
	VPSRLD       $1, Y13, Y13
	VBROADCASTSS ·constants+constantTable_leastMagnitude(SB), Y14
	VMOVDQU      ·constants+constantTable_quadOrder(SB), Y15

group:
	VMOVDQA Y14, Y4
	LOAD(0, Y0); LOAD(32, Y1); LOAD(64, Y2); LOAD(96, Y3)
	VPERM2I128 $1, Y4, Y4, Y5; VPMAXUD Y5, Y4, Y4
	VPSHUFD    $0x4e, Y4, Y5;  VPMAXUD Y5, Y4, Y4
	VPSHUFD    $0xb1, Y4, Y5;  VPMAXUD Y5, Y4, Y4
	VDIVPS     Y4, Y12, Y5
	VDIVSS     X12, X4, X6
	VMOVSS     X6, inputGroup_scale(DI)
	ROUND(Y0); ROUND(Y1); ROUND(Y2); ROUND(Y3)

	// The sums of the two halves end up side by side in X4.
	VPADDD       Y1, Y0, Y4
	VPADDD       Y3, Y2, Y5
	VPHADDD      Y5, Y4, Y4
	VEXTRACTI128 $1, Y4, X5
	VPADDD       X5, X4, X4
	VPHADDD      X4, X4, X4
	VCVTDQ2PS    X4, X4
	VMOVQ        X4, inputGroup_halfSums(DI)
	VMOVSHDUP    X4, X5
	VADDSS       X5, X4, X4
	VMOVSS       X4, inputGroup_sum(DI)
	VCVTSS2SI    X4, AX
	IMULL        $-128, AX
	MOVL         AX, inputGroup_offset(DI)
	VMULSS       X6, X4, X4
	VMOVSS       X4, inputGroup_total(DI)

	// Packing works within halves of a register, which shuffles the quads.
	VPACKSSDW Y1, Y0, Y0
	VPACKSSDW Y3, Y2, Y2
	VPACKSSWB Y2, Y0, Y0
	VPERMD    Y0, Y15, Y0
	VMOVDQU   Y0, inputGroup_codes(DI)

	// Against zero, VPSADBW sums each eight bytes.
	VPXOR        Y5, Y5, Y5
	VPMINSB      Y5, Y0, Y0
	VPABSB       Y0, Y0
	VPSADBW      Y5, Y0, Y0
	VEXTRACTI128 $1, Y0, X5;    VPADDD X5, X0, X0
	VPSHUFD      $0x4e, X0, X5; VPADDD X5, X0, X0
	VMOVD        X0, inputGroup_negatives(DI)

	ADDQ BX, DI
	LEAQ (SI)(DX*4), SI
	CMPQ SI, CX
	JCS  group
	VZEROUPPER
	RET
