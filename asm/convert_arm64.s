// Conversions between floats and 16-bit numbers for NEON. Their twins are
// widenGo and narrowGo.
//
//	R0  the floats    R1  the stored numbers    R2  bytes in a strip of those    R4  where R0 ends

#include "textflag.h"
#include "neon_arm64.h"

// CONVERT runs BODY over whole strips.
#define CONVERT(BODY) \
	MOVD floats_base+0(FP), R0;  \
	MOVD floats_len+8(FP), R4;   \
	MOVD stored_base+24(FP), R1; \
	ADD  R4<<2, R0, R4;          \
	MOVD $32, R2;                \
	CLEAR(v31);                  \
lanes:                           \
	BODY;                        \
	ADD  $64, R0;                \
	CMP  R4, R0;                 \
	BLO  lanes;                  \
	RET

#define FROM_F16  WIDEN_F16(R1, R2); STORE_STRIP(v24, x0, 0)
#define FROM_BF16 WIDEN_BF16(R1, R2); STORE_STRIP(v24, x0, 0)

#define TO_F16 \
	LOAD_STRIP(x0, 0, v0);         \
	FCVTN(v0, v4); FCVTN2(v1, v4); \
	FCVTN(v2, v5); FCVTN2(v3, v5); \
	VST1.P [V4.H8, V5.H8], 32(R1)

// Adding 0x7fff and the lowest kept bit rounds to nearest, ties to even. That
// could carry a NaN into zero, so NaNs become all ones instead.
#define TO_BF16 \
	LOAD_STRIP(x0, 0, v0);                    \
	STRIP_BY(SHL, v0, 15, v4);                \
	STRIP_BY(USHR, v4, 31, v4);               \
	STRIP(ADD_4S, v4, v0, v4);                \
	STRIP_BY(ADD_4S, v4, v20, v4);            \
	STRIP(FCMEQ, v0, v0, v0);                 \
	STRIP(ORN_16B, v4, v0, v4);               \
	UZP2_8H(v4, v5, v4); UZP2_8H(v6, v7, v5); \
	VST1.P [V4.H8, V5.H8], 32(R1)

// func widenF16NEON(floats []float32, stored []byte), and likewise the next three.
TEXT ·widenF16NEON(SB), NOSPLIT, $0-48
	CONVERT(FROM_F16)

TEXT ·widenBF16NEON(SB), NOSPLIT, $0-48
	CONVERT(FROM_BF16)

TEXT ·narrowF16NEON(SB), NOSPLIT, $0-48
	CONVERT(TO_F16)

TEXT ·narrowBF16NEON(SB), NOSPLIT, $0-48
	MOVD $0x7fff, R0
	VDUP R0, V20.S4
	CONVERT(TO_BF16)
