// The NEON instructions that the kernels use. Go's assembler lacks most of them,
// and has no arithmetic on register numbers, so they are encoded
// here. They have Arm's names and Go's direction: OP(a, b, d) sets d to a op b.
// Without a suffix they work on four lanes of 32 bits.

// To these macros a register is its number: v3 is V3 or F3, and x3 is R3.
#define v0  0
#define v1  1
#define v2  2
#define v3  3
#define v4  4
#define v5  5
#define v6  6
#define v7  7
#define v8  8
#define v9  9
#define v10 10
#define v11 11
#define v12 12
#define v13 13
#define v14 14
#define v15 15
#define v16 16
#define v17 17
#define v18 18
#define v19 19
#define v20 20
#define v21 21
#define v22 22
#define v23 23
#define v24 24
#define v25 25
#define v26 26
#define v27 27
#define v28 28
#define v29 29
#define v30 30
#define v31 31

#define x0  0
#define x1  1
#define x2  2
#define x3  3
#define x4  4
#define x5  5
#define x6  6
#define x7  7
#define x8  8
#define x9  9
#define x10 10
#define x11 11
#define x12 12
#define x13 13
#define x14 14
#define x15 15

// LANE is one lane of a register, as the operand b of an instruction named _LANE.
#define LANE(v, i) ((v) | (i)<<5)

#define UNARY(code, a, d)      WORD $((code) | (a)<<5 | (d))
#define BINARY(code, a, b, d)  UNARY((code) | (b)<<16, a, d)
#define BY_LANE(code, a, b, d) BINARY((code) | ((b)>>6)<<11, a, (b)&63, d)

// Floats. FMLA adds the product to d and FMLS takes it away, rounding once.
#define FADD(a, b, d)      BINARY(0x4e20d400, a, b, d)
#define FSUB(a, b, d)      BINARY(0x4ea0d400, a, b, d)
#define FMUL(a, b, d)      BINARY(0x6e20dc00, a, b, d)
#define FDIV(a, b, d)      BINARY(0x6e20fc00, a, b, d)
#define FMLA(a, b, d)      BINARY(0x4e20cc00, a, b, d)
#define FMLS(a, b, d)      BINARY(0x4ea0cc00, a, b, d)
#define FMAX(a, b, d)      BINARY(0x4e20f400, a, b, d)
#define FMIN(a, b, d)      BINARY(0x4ea0f400, a, b, d)
#define FCMEQ(a, b, d)     BINARY(0x4e20e400, a, b, d)
#define FCMLT(a, b, d)     BINARY(0x6ea0e400, b, a, d)
#define FMUL_LANE(a, b, d) BY_LANE(0x4f809000, a, b, d)
#define FMLA_LANE(a, b, d) BY_LANE(0x4f801000, a, b, d)
#define FMLS_LANE(a, b, d) BY_LANE(0x4f805000, a, b, d)
#define FNEG(a, d)         UNARY(0x6ea0f800, a, d)
#define FABS(a, d)         UNARY(0x4ea0f800, a, d)

// Conversions. A name that ends in 2 takes or fills the upper half of the narrow side.
#define FCVTL(a, d)             UNARY(0x0e217800, a, d) // from f16
#define FCVTL2(a, d)            UNARY(0x4e217800, a, d)
#define FCVTN(a, d)             UNARY(0x0e216800, a, d) // to f16
#define FCVTN2(a, d)            UNARY(0x4e216800, a, d)
#define FCVTNS(a, d)            UNARY(0x4e21a800, a, d) // to the nearest integer, ties to even
#define SCVTF(a, d)             UNARY(0x4e21d800, a, d) // from integers
#define SCVTF_FIXED(a, bits, d) BINARY(0x4f00e400, a, 64-(bits), d) // with bits after the point
#define UXTL_8H(a, d)           UNARY(0x2f08a400, a, d)
#define SXTL_8H(a, d)           UNARY(0x0f08a400, a, d)
#define SXTL(a, d)              UNARY(0x0f10a400, a, d)
#define SXTL2(a, d)             UNARY(0x4f10a400, a, d)

// Integers and bits.
#define ADD_4S(a, b, d)    BINARY(0x4ea08400, a, b, d)
#define UMAX(a, b, d)      BINARY(0x6ea06400, a, b, d)
#define SMULL_8H(a, b, d)  BINARY(0x0e20c000, a, b, d)
#define SMULL2_8H(a, b, d) BINARY(0x4e20c000, a, b, d)
#define SMLAL_8H(a, b, d)  BINARY(0x0e208000, a, b, d)
#define SMLAL2_8H(a, b, d) BINARY(0x4e208000, a, b, d)
#define SDOT_LANE(a, b, d) BY_LANE(0x4f80e000, a, b, d) // not in ARMv8.0
#define AND_16B(a, b, d)   BINARY(0x4e201c00, a, b, d)
#define BIC_16B(a, b, d)   BINARY(0x4e601c00, a, b, d) // a and not b
#define ORN_16B(a, b, d)   BINARY(0x4ee01c00, a, b, d) // a or not b
#define BIT_16B(a, b, d)   BINARY(0x6ea01c00, a, b, d) // d takes a's bits where b has ones
#define SHL(a, by, d)      BINARY(0x4f005400, a, 32+(by), d)
#define USHR(a, by, d)     BINARY(0x6f000400, a, 64-(by), d)
#define SHL_16B(a, by, d)  BINARY(0x4f005400, a, 8+(by), d)
#define USHR_16B(a, by, d) BINARY(0x6f000400, a, 16-(by), d)

// Across lanes: P joins neighbours, and V joins all into the first.
#define FADDP(a, b, d)   BINARY(0x6e20d400, a, b, d)
#define ADDP(a, b, d)    BINARY(0x4ea0bc00, a, b, d)
#define SADDLP(a, d)     UNARY(0x4e602800, a, d) // from 16 bits
#define SADALP(a, d)     UNARY(0x4e606800, a, d) // likewise, adding to d
#define FMAXV(a, d)      UNARY(0x6e30f800, a, d)
#define UMAXV(a, d)      UNARY(0x6eb0a800, a, d)
#define SADDLV(a, d)     UNARY(0x4e303800, a, d) // from bytes to 16 bits

// Moves. ZIP interleaves the lower or upper halves; UZP keeps the even or odd lanes.
#define MOVE(a, d)        BINARY(0x4ea01c00, a, a, d)
#define CLEAR(d)          UNARY(0x6f00e400, 0, d)
#define MOVI_16B(byte, d) BINARY(0x4f00e400, (byte)&31, (byte)>>5, d)
#define DUP(a, i, d)      BINARY(0x4e040400, a, (i)<<3, d) // lane i to all
#define ZIP1_16B(a, b, d) BINARY(0x4e003800, a, b, d)
#define ZIP2_16B(a, b, d) BINARY(0x4e007800, a, b, d)
#define ZIP1_8H(a, b, d)  BINARY(0x4e403800, a, b, d)
#define ZIP2_8H(a, b, d)  BINARY(0x4e407800, a, b, d)
#define ZIP1_4S(a, b, d)  BINARY(0x4e803800, a, b, d)
#define ZIP2_4S(a, b, d)  BINARY(0x4e807800, a, b, d)
#define UZP1_16B(a, b, d) BINARY(0x4e001800, a, b, d)
#define UZP1_8H(a, b, d)  BINARY(0x4e401800, a, b, d)
#define UZP2_8H(a, b, d)  BINARY(0x4e405800, a, b, d)

// Memory. An offset is a multiple of 16, below 1024; an index counts floats.
#define LOAD_PAIR(base, offset, v)   UNARY(0xad400000 | ((offset)/16)<<15 | ((v)+1)<<10, base, v)
#define STORE_PAIR(v, base, offset)  UNARY(0xad000000 | ((offset)/16)<<15 | ((v)+1)<<10, base, v)
#define LOAD_FLOAT(base, index, v)   BINARY(0xbc607800, base, index, v)
#define STORE_FLOAT(v, base, index)  BINARY(0xbc207800, base, index, v)
#define LOAD_STRIP(base, offset, v)  LOAD_PAIR(base, offset, v); LOAD_PAIR(base, (offset)+32, (v)+2)
#define STORE_STRIP(v, base, offset) STORE_PAIR(v, base, offset); STORE_PAIR((v)+2, base, (offset)+32)

// A pair is two registers in a row and a strip is four, named by the first. These
// apply an instruction to each. With _BY, b is the same for all; _OF has no b.
#define PAIR(OP, a, b, d)     OP(a, b, d); OP((a)+1, (b)+1, (d)+1)
#define PAIR_BY(OP, a, b, d)  OP(a, b, d); OP((a)+1, b, (d)+1)
#define PAIR_OF(OP, a, d)     OP(a, d); OP((a)+1, (d)+1)
#define STRIP(OP, a, b, d)    PAIR(OP, a, b, d); PAIR(OP, (a)+2, (b)+2, (d)+2)
#define STRIP_BY(OP, a, b, d) PAIR_BY(OP, a, b, d); PAIR_BY(OP, (a)+2, b, (d)+2)
#define STRIP_OF(OP, a, d)    PAIR_OF(OP, a, d); PAIR_OF(OP, (a)+2, (d)+2)

#define CLEAR_PAIR(d)    CLEAR(d); CLEAR((d)+1)
#define CLEAR_STRIP(d)   CLEAR_PAIR(d); CLEAR_PAIR((d)+2)
#define FILL_STRIP(a, d) MOVE(a, d); MOVE(a, (d)+1); MOVE(a, (d)+2); MOVE(a, (d)+3)

// Sixteen stored numbers at src, a register as Go names it, become floats in
// V24-V27, and src moves on by the register step. V31 must be zero. Zipping with
// zeros puts a number at the top of its lane, and runs on more pipes than shifting.
#define WIDEN_F32(src, step) VLD1.P (src)(step), [V24.S4, V25.S4, V26.S4, V27.S4]

#define WIDEN_F16(src, step) \
	VLD1.P (src)(step), [V26.H8, V27.H8]; \
	FCVTL(v26, v24); FCVTL2(v26, v25);    \
	FCVTL(v27, v26); FCVTL2(v27, v27)

#define RAISE_HALVES \
	ZIP1_8H(v31, v26, v24); ZIP2_8H(v31, v26, v25); \
	ZIP1_8H(v31, v27, v26); ZIP2_8H(v31, v27, v27)

#define WIDEN_BF16(src, step) VLD1.P (src)(step), [V26.H8, V27.H8]; RAISE_HALVES

#define WIDEN_Q8(src, step) \
	VLD1.P (src)(step), [V27.B16];                    \
	ZIP1_16B(v31, v27, v26); ZIP2_16B(v31, v27, v27); \
	RAISE_HALVES;                                     \
	STRIP_BY(SCVTF_FIXED, v24, 24, v24)
