// The activations, written once for both tiers with the macros of vector_amd64.h.
// Each has a twin in activation.go. VMINPS and VMAXPS pass on their first
// operand if either is NaN.

// V1 becomes −x·(linear + cubic·x²), capped so that e^V1 stays finite.
#define SWISH_LANES(LOAD, STORE) \
	LOAD((SI)(AX*4), V0);    \
	VMULPS       V3, V0, V1; \
	VFNMSUB213PS V2, V0, V1; \
	VMULPS       V0, V1, V1; \
	VMINPS       V4, V1, V1; \
	EXP(V1);                 \
	VADDPS       ONE, V1, V1; \
	LOAD((DI)(AX*4), V0);    \
	VDIVPS       V1, V0, V0; \
	STORE(V0, (DI)(AX*4))

// func swish(dst, x []float32, linear, cubic float32)
TEXT SWISH(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         x_base+24(FP), SI
	VBROADCASTSS linear+48(FP), V2
	VBROADCASTSS cubic+52(FP), V3
	VBROADCASTSS ·constants+constantTable_ceiling(SB), V4
	LOAD_EXP_CONSTANTS
	EACH(SWISH_LANES)
	VZEROUPPER
	RET

#define NEXT_TERM(i) VBROADCASTSS (4*i)(SI), V3; VFMADD213PS V3, V2, V1

// V2 is x², and V1 becomes −x·(series in x²), capped as above.
#define GELU_LANES(LOAD, STORE) \
	LOAD((DI)(AX*4), V0);     \
	VMULPS       V0, V0, V2;  \
	VBROADCASTSS 24(SI), V1;  \
	NEXT_TERM(5);             \
	NEXT_TERM(4);             \
	NEXT_TERM(3);             \
	NEXT_TERM(2);             \
	NEXT_TERM(1);             \
	NEXT_TERM(0);             \
	VFNMADD213PS V5, V0, V1;  \
	VMINPS       V4, V1, V1;  \
	EXP(V1);                  \
	VADDPS       ONE, V1, V1; \
	VDIVPS       V1, V0, V0;  \
	STORE(V0, (DI)(AX*4))

// func gelu(x []float32, series *[7]float32)
TEXT GELU(SB), NOSPLIT, $0-32
	MOVQ         x_base+0(FP), DI
	MOVQ         x_len+8(FP), CX
	MOVQ         series+24(FP), SI
	VBROADCASTSS ·constants+constantTable_ceiling(SB), V4
	VXORPS       V5, V5, V5
	LOAD_EXP_CONSTANTS
	EACH(GELU_LANES)
	VZEROUPPER
	RET

// V0 becomes e^y − 1 = 2^n·(e^r − 1) + (2^n − 1), which loses nothing near 0.
#define SOFTCAP_LANES(LOAD, STORE) \
	LOAD((DI)(AX*4), V0);    \
	VMULPS      V2, V0, V0;  \
	VMINPS      V0, V4, V0;  \
	VMAXPS      V0, V5, V0;  \
	EXP_FACTORS(V0);         \
	VMULPS      V8, V0, V0;  \
	VSUBPS      ONE, V7, V1; \
	VFMADD213PS V1, V7, V0;  \
	VADDPS      V6, V0, V1;  \
	VDIVPS      V1, V0, V0;  \
	VMULPS      V3, V0, V0;  \
	STORE(V0, (DI)(AX*4))

// func softCap(x []float32, rate, limit, bound float32)
//
//	V2  rate    V3  limit    V4, V5  ±bound    V6  two
TEXT SOFTCAP(SB), NOSPLIT, $0-36
	MOVQ         x_base+0(FP), DI
	MOVQ         x_len+8(FP), CX
	VBROADCASTSS rate+24(FP), V2
	VBROADCASTSS limit+28(FP), V3
	VBROADCASTSS bound+32(FP), V4
	VXORPS       V5, V5, V5
	VSUBPS       V4, V5, V5
	LOAD_EXP_CONSTANTS
	VMOVUPS      ONE, V6
	VADDPS       V6, V6, V6
	EACH(SOFTCAP_LANES)
	VZEROUPPER
	RET

#define CLAMP_LANES(LOAD, STORE) \
	LOAD((DI)(AX*4), V0); \
	VMAXPS V0, V1, V0;    \
	VMINPS V0, V2, V0;    \
	STORE(V0, (DI)(AX*4))

// func clamp(x []float32, low, high float32)
TEXT CLAMP(SB), NOSPLIT, $0-32
	MOVQ         x_base+0(FP), DI
	MOVQ         x_len+8(FP), CX
	VBROADCASTSS low+24(FP), V1
	VBROADCASTSS high+28(FP), V2
	EACH(CLAMP_LANES)
	VZEROUPPER
	RET
