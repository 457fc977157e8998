// The kernels that work along one vector of floats, written once for both
// tiers. The including file names them, and defines LANES, the registers V0-V9
// and the macros whose instructions differ. Each kernel has a twin in Go.
//
//	AX  index of the current lanes     CX  elements left
//	V7-V9, BX  belong to the macros

#define LOAD_WHOLE(src, v)  VMOVUPS src, v
#define STORE_WHOLE(v, dst) VMOVUPS v, dst

// EACH runs BODY over CX elements. The tail goes through the same instructions
// under a mask: its surplus lanes load as zero and are not stored.
#define EACH(BODY) \
	XORQ  AX, AX;                  \
	JMP   test;                    \
whole:                             \
	BODY(LOAD_WHOLE, STORE_WHOLE); \
	ADDQ  $LANES, AX;              \
	SUBQ  $LANES, CX;              \
test:                              \
	CMPQ  CX, $LANES;              \
	JGE   whole;                   \
	TESTQ CX, CX;                  \
	JZ    done;                    \
	MASK_FIRST_CX;                 \
	BODY(LOAD_TAIL, STORE_TAIL);   \
done:

// EXP_FACTORS prepares e^x, for x up to 87. With n = round(x / ln 2) it sets x to
// r = x − n·ln 2, V7 to 2^n, and V8 to the series of (e^r − 1) / r. Adding the
// rounder leaves n + 127 in the low bits, ready to be an exponent.
#define EXP_FACTORS(x) \
	VMOVUPS      ROUNDER, V7;     \
	VFMADD231PS  LOG2E, x, V7;    \
	VSUBPS       ROUNDER, V7, V8; \
	VFNMADD231PS LN2, V8, x;      \
	VMOVUPS      SERIES6, V8;     \
	VFMADD213PS  SERIES5, x, V8;  \
	VFMADD213PS  SERIES4, x, V8;  \
	VFMADD213PS  SERIES3, x, V8;  \
	VFMADD213PS  SERIES2, x, V8;  \
	VFMADD213PS  ONE, x, V8;      \
	VPSLLD       $23, V7, V7

// EXP sets x to e^x, for x up to 87, and to exactly 0 below the floor.
#define EXP(x) \
	MARK_ABOVE_FLOOR(x);    \
	EXP_FACTORS(x);         \
	VFMADD213PS ONE, x, V8; \
	MULTIPLY_MARKED(V7, V8, x)

#define DOT_LANES(LOAD, STORE) \
	LOAD((SI)(AX*4), V1); \
	LOAD((DI)(AX*4), V2); \
	VFMADD231PS V1, V2, V0

// func dot(x, y []float32) float32
TEXT DOT(SB), NOSPLIT, $0-52
	MOVQ   x_base+0(FP), SI
	MOVQ   x_len+8(FP), CX
	MOVQ   y_base+24(FP), DI
	VXORPS V0, V0, V0
	EACH(DOT_LANES)
	REDUCE_V0(VADDPS)
	VMOVSS X0, ret+48(FP)
	VZEROUPPER
	RET

#define SUM_LANES(LOAD, STORE) \
	LOAD((SI)(AX*4), V1); \
	VADDPS V1, V0, V0

// func sum(x []float32) float32
TEXT SUM(SB), NOSPLIT, $0-28
	MOVQ   x_base+0(FP), SI
	MOVQ   x_len+8(FP), CX
	VXORPS V0, V0, V0
	EACH(SUM_LANES)
	REDUCE_V0(VADDPS)
	VMOVSS X0, ret+24(FP)
	VZEROUPPER
	RET

#define AFFINE_LANES(LOAD, STORE) \
	LOAD((SI)(AX*4), V0);   \
	VFMADD213PS V2, V1, V0; \
	STORE(V0, (DI)(AX*4))

// func affine(dst, x []float32, scale, shift float32)
TEXT AFFINE(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         x_base+24(FP), SI
	VBROADCASTSS scale+48(FP), V1
	VBROADCASTSS shift+52(FP), V2
	EACH(AFFINE_LANES)
	VZEROUPPER
	RET

#define COMBINE(OP, LOAD, STORE) \
	LOAD((DI)(AX*4), V0); \
	LOAD((SI)(AX*4), V1); \
	OP V1, V0, V0;        \
	STORE(V0, (DI)(AX*4))

#define ADD_LANES(LOAD, STORE) COMBINE(VADDPS, LOAD, STORE)
#define MUL_LANES(LOAD, STORE) COMBINE(VMULPS, LOAD, STORE)

// func add(dst, x []float32)
TEXT ADD(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	EACH(ADD_LANES)
	VZEROUPPER
	RET

// func mul(dst, x []float32)
TEXT MUL(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	EACH(MUL_LANES)
	VZEROUPPER
	RET

#define MULADD_LANES(LOAD, STORE) \
	LOAD((DI)(AX*4), V0);   \
	LOAD((SI)(AX*4), V1);   \
	LOAD((R8)(AX*4), V2);   \
	VFMADD231PS V1, V2, V0; \
	STORE(V0, (DI)(AX*4))

// func mulAdd(dst, x, y []float32)
TEXT MULADD(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	MOVQ y_base+48(FP), R8
	EACH(MULADD_LANES)
	VZEROUPPER
	RET

#define ROTATE_LANES(LOAD, STORE) \
	LOAD((DI)(AX*4), V0);    \
	LOAD((SI)(AX*4), V1);    \
	LOAD((R8)(AX*4), V2);    \
	LOAD((R9)(AX*4), V3);    \
	VMULPS       V2, V0, V4; \
	VMULPS       V2, V1, V5; \
	VFNMADD231PS V3, V1, V4; \
	VFMADD231PS  V3, V0, V5; \
	STORE(V4, (DI)(AX*4));   \
	STORE(V5, (SI)(AX*4))

// func rotate(x, y, cos, sin []float32)
TEXT ROTATE(SB), NOSPLIT, $0-96
	MOVQ x_base+0(FP), DI
	MOVQ x_len+8(FP), CX
	MOVQ y_base+24(FP), SI
	MOVQ cos_base+48(FP), R8
	MOVQ sin_base+72(FP), R9
	EACH(ROTATE_LANES)
	VZEROUPPER
	RET

// func softmax(stats []Stat, scores []float32, stride, width int)
//
//	DI  the row's Stat    R8  rows left    V0  max, then sum
//	SI  the row           R9  stride       V2  max in every lane
TEXT SOFTMAX(SB), NOSPLIT, $0-64
	MOVQ stats_base+0(FP), DI
	MOVQ stats_len+8(FP), R8
	MOVQ scores_base+24(FP), SI
	MOVQ stride+48(FP), R9
	MOVQ width+56(FP), CX
	LOAD_EXP_CONSTANTS

row:
	VBROADCASTSS ·constants+constantTable_lowest(SB), V0
	XORQ         AX, AX

highest:
	VMAXPS (SI)(AX*4), V0, V0
	ADDQ   $LANES, AX
	CMPQ   AX, CX
	JLT    highest
	REDUCE_V0(VMAXPS)
	VMOVSS       X0, Stat_Max(DI)
	VBROADCASTSS X0, V2
	VXORPS       V0, V0, V0
	XORQ         AX, AX

exponentials:
	VMOVUPS (SI)(AX*4), V1
	VSUBPS  V2, V1, V1
	EXP(V1)
	VMOVUPS V1, (SI)(AX*4)
	VADDPS  V1, V0, V0
	ADDQ    $LANES, AX
	CMPQ    AX, CX
	JLT     exponentials
	REDUCE_V0(VADDPS)
	VMOVSS X0, Stat_Sum(DI)

	LEAQ (SI)(R9*4), SI
	ADDQ $Stat__size, DI
	DECQ R8
	JNZ  row
	VZEROUPPER
	RET

// func merge(stats []Stat, sums []float32, moreStats []Stat, moreSums []float32, width int)
//
//	R8, DI  the row's Stat and sums     V0  their weight     R10  rows left
//	R9, SI  those to fold in            V1  their weight
TEXT MERGE(SB), NOSPLIT, $0-104
	MOVQ stats_base+0(FP), R8
	MOVQ stats_len+8(FP), R10
	MOVQ sums_base+24(FP), DI
	MOVQ moreStats_base+48(FP), R9
	MOVQ moreSums_base+72(FP), SI
	MOVQ width+96(FP), CX
	LOAD_EXP_CONSTANTS

row:
	CMPL Stat_Sum(R9), $0
	JEQ  next

	VBROADCASTSS Stat_Max(R8), V0
	VBROADCASTSS Stat_Max(R9), V1
	VMAXPS       V0, V1, V2
	VMOVSS       X2, Stat_Max(R8)
	VSUBPS       V2, V0, V0
	VSUBPS       V2, V1, V1
	EXP(V0)
	EXP(V1)
	VMULSS       Stat_Sum(R8), X0, X2
	VFMADD231SS  Stat_Sum(R9), X1, X2
	VMOVSS       X2, Stat_Sum(R8)
	XORQ         AX, AX

lanes:
	VMULPS      (DI)(AX*4), V0, V2
	VFMADD231PS (SI)(AX*4), V1, V2
	VMOVUPS     V2, (DI)(AX*4)
	ADDQ        $LANES, AX
	CMPQ        AX, CX
	JLT         lanes

next:
	LEAQ (DI)(CX*4), DI
	LEAQ (SI)(CX*4), SI
	ADDQ $Stat__size, R8
	ADDQ $Stat__size, R9
	DECQ R10
	JNZ  row
	VZEROUPPER
	RET

// CONVERT runs BODY over whole strips of floats at SI and 16-bit numbers at DI.
#define CONVERT(BODY) \
	MOVQ floats_base+0(FP), SI;  \
	MOVQ floats_len+8(FP), CX;   \
	MOVQ stored_base+24(FP), DI; \
	XORQ AX, AX;                 \
lanes:                           \
	BODY;                        \
	ADDQ $LANES, AX;             \
	CMPQ AX, CX;                 \
	JLT  lanes;                  \
	VZEROUPPER;                  \
	RET

#define FROM_F16  WIDEN_F16((DI)(AX*2), V0); VMOVUPS V0, (SI)(AX*4)
#define FROM_BF16 WIDEN_BF16((DI)(AX*2), V0); VMOVUPS V0, (SI)(AX*4)
#define TO_F16    VMOVUPS (SI)(AX*4), V0; VCVTPS2PH $0, V0, (DI)(AX*2)

// Adding 0x7fff and the lowest kept bit rounds to nearest, ties to even. That
// could carry a NaN into zero, so NaNs become all ones instead.
#define TO_BF16 \
	VMOVUPS (SI)(AX*4), V0; \
	VPSLLD  $15, V0, V1;    \
	VPSRLD  $31, V1, V1;    \
	VPADDD  V0, V1, V1;     \
	VPADDD  V2, V1, V1;     \
	ONES_WHERE_NAN(V0, V7); \
	VORPS   V7, V1, V1;     \
	VPSRLD  $16, V1, V1;    \
	STORE_LOW_HALVES(V1, (DI)(AX*2))

// func widenF16(floats []float32, stored []byte), and likewise the next three.
TEXT WIDENF16(SB), NOSPLIT, $0-48
	CONVERT(FROM_F16)

TEXT WIDENBF16(SB), NOSPLIT, $0-48
	CONVERT(FROM_BF16)

TEXT NARROWF16(SB), NOSPLIT, $0-48
	CONVERT(TO_F16)

TEXT NARROWBF16(SB), NOSPLIT, $0-48
	VPBROADCASTD ·constants+constantTable_halfUnit(SB), V2
	CONVERT(TO_BF16)
