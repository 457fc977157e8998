// The product with quantized weights for NEON. The control flow and the general
// registers are in product_arm64.h. The two variants differ only in how they
// reach the same integer sums.

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

// Instructions that only this kernel needs. TBL_16B sets d to the bytes of a table that a numbers.
#define EOR_16B(a, b, d)     BINARY(0x6e201c00, a, b, d)
#define TBL_16B(a, table, d) BINARY(0x4e000000, table, a, d)
#define ZIP1_2D(a, b, d)     BINARY(0x4ec03800, a, b, d)
#define ZIP2_2D(a, b, d)     BINARY(0x4ec07800, a, b, d)
#define SMMLA(a, b, d)       BINARY(0x4e80a400, a, b, d) // of the extension I8MM

// All are pairs of registers but ZERO, T and WIDE.
#define QUAD(q) (2*(q)) // V0-V15, the codes
#define SCALE   v16     // of the codes, or of the first half
#define OTHER   v18     // the base, or the scale of the second half
#define INPUTS  v20     // the row's codes, and after them its floats
#define ZERO    v22     // product.lessZero
#define T       v23     // a mask, or an operand
#define LOW     v24     // sums of the group, or of its first half
#define HIGH    v26     // of its second half
#define WIDE    v28     // a strip of 16-bit sums, or of two rows' sums

// BASES is where on the stack a strip has the bases of both halves, for which no register is left.
#define BASES 16

// AHEAD is the prefetch distance for weights, in bytes.
#define AHEAD 2048

// LOAD_PLANE loads the pth plane from a base register, given by name (R) and by number (x).
#define LOAD_PLANE(R, x, p, v) \
	LOAD_PAIR(x, p*const_planeBytes, v); \
	PRFM (AHEAD+p*const_planeBytes)(R), PLDL1KEEP

#define FOUR_PLANES(R, x, q) \
	LOAD_PLANE(R, x, 0, QUAD(q));   LOAD_PLANE(R, x, 1, QUAD(q+1)); \
	LOAD_PLANE(R, x, 2, QUAD(q+2)); LOAD_PLANE(R, x, 3, QUAD(q+3))

#define SPLIT_NIBBLES(q) \
	STRIP_BY(USHR_16B, QUAD(q), 4, QUAD(q+4)); \
	STRIP_BY(AND_16B, QUAD(q), T, QUAD(q))

#define LOW_NIBBLES FOUR_PLANES(R1, x1, 0); MOVI_16B(0x0f, T); SPLIT_NIBBLES(0); SPLIT_NIBBLES(2)

// HIGH_BITS moves the bits of a quad from LOW into the bits above its nibbles, which T masks.
#define HIGH_BITS(SHIFT, by, q) PAIR_BY(SHIFT, LOW, by, HIGH); PAIR_BY(BIT_16B, HIGH, T, QUAD(q))

#define TOP_TWO_BITS(half) \
	LOAD_PLANE(R2, x2, half, LOW);            \
	HIGH_BITS(SHL_16B, 4, 4*half);            \
	HIGH_BITS(SHL_16B, 2, 4*half+1);          \
	PAIR_BY(BIT_16B, LOW, T, QUAD(4*half+2)); \
	HIGH_BITS(USHR_16B, 2, 4*half+3)

#define MASK_FOUR_QUADS(q) STRIP_BY(AND_16B, QUAD(q), T, QUAD(q)); STRIP_BY(AND_16B, QUAD(q+2), T, QUAD(q+2))

#define FOUR_FIELDS(plane, q) \
	LOAD_PLANE(R1, x1, plane, QUAD(q));        \
	PAIR_BY(USHR_16B, QUAD(q), 2, QUAD(q+1));  \
	STRIP_BY(USHR_16B, QUAD(q), 4, QUAD(q+2)); \
	MASK_FOUR_QUADS(q)

#define TWO_BITS MOVI_16B(3, T); FOUR_FIELDS(0, 0); FOUR_FIELDS(1, 4)

#define THREE_BITS \
	LOAD_PLANE(R1, x1, 0, QUAD(0)); LOAD_PLANE(R1, x1, 1, QUAD(1)); LOAD_PLANE(R1, x1, 2, LOW); \
	STRIP_BY(USHR_16B, QUAD(0), 6, QUAD(6));                                                    \
	MOVI_16B(4, T); HIGH_BITS(USHR_16B, 4, 6); HIGH_BITS(USHR_16B, 5, 7);                       \
	STRIP_BY(USHR_16B, QUAD(0), 3, QUAD(3)); PAIR_BY(USHR_16B, LOW, 3, QUAD(5));                \
	PAIR_OF(MOVE, LOW, QUAD(2));                                                                \
	MOVI_16B(7, T); MASK_FOUR_QUADS(0); STRIP_BY(AND_16B, QUAD(4), T, QUAD(4))

// TO_LEVELS replaces the codes by their levels, which are in T.
#define LOOK_UP(q) STRIP_BY(TBL_16B, QUAD(q), T, QUAD(q))
#define TO_LEVELS  LOOK_UP(0); LOOK_UP(2); LOOK_UP(4); LOOK_UP(6)

// HALVES sets v to the lanes in a row of f16.
#define HALVES(base, row, v) \
	ADD   R5<<1, base, R15;                  \
	FMOVQ (row*const_halvesBytes)(R15), F23; \
	FCVTL(T, v); FCVTL2(T, v+1)

// BYTES sets LOW to a row of bytes among the scales. EXTEND takes them, or a nibble of each, to 16 bits.
#define BYTES(EXTEND, row) \
	ADD   R5, R4, R15;                     \
	FMOVD (row*const_TileLanes)(R15), F23; \
	EXTEND(T, T);                          \
	SXTL(T, LOW); SXTL2(T, LOW+1)

#define HIGH_NIBBLE_8H(a, d) USHR_16B(a, 4, d); UXTL_8H(d, d)
#define LOW_NIBBLE_8H(a, d)  SHL_16B(a, 4, d); HIGH_NIBBLE_8H(d, d)

// FACTORS sets v to such a row, times a row of the header.
#define FACTORS(EXTEND, bytes, halves, v) \
	HALVES(R9, halves, v);    \
	BYTES(EXTEND, bytes);     \
	PAIR_OF(SCVTF, LOW, LOW); \
	PAIR(FMUL, v, LOW, v)

#define TIMES_UNIT(EACH, v) FMOVS format_unit(R0), F23; EACH(FMUL_LANE, v, LANE(T, 0), v)

// The floats of an inputGroup are loaded as one vector.
#define LOAD_FLOATS  FMOVQ inputGroup_scale(R7), F20
#define FLOAT(field) LANE(INPUTS, ((field)-inputGroup_scale)/4)

// These leave in LOW the products with the row's codes.
#define SCALE_LOW LOAD_FLOATS; PAIR_OF(SCVTF, LOW, LOW); PAIR(FMUL, LOW, SCALE, LOW)
#define SCALED    SUM8; SCALE_LOW
#define AND_BASE  SCALE_LOW; PAIR_BY(FMLA_LANE, OTHER, FLOAT(inputGroup_sum), LOW)
#define WITH_BASE SUM5; AND_BASE

#define LESS_ZERO(half, sums) \
	PAIR_OF(SCVTF, sums, sums);                               \
	FMLA_LANE(ZERO, FLOAT(inputGroup_halfSums+4*half), sums); \
	FMLA_LANE(ZERO, FLOAT(inputGroup_halfSums+4*half), sums+1)

#define BY_HALVES(HALF) \
	HALF(0, LOW); HALF(1, HIGH);           \
	LOAD_FLOATS;                           \
	LESS_ZERO(0, LOW); LESS_ZERO(1, HIGH); \
	PAIR(FMUL, LOW, SCALE, LOW);           \
	PAIR(FMLA, HIGH, OTHER, LOW)

#define WITH_BASES \
	HALF6(0, LOW); HALF6(1, HIGH);                             \
	SCALE_LOW;                                                 \
	PAIR_OF(SCVTF, HIGH, HIGH);                                \
	PAIR(FMLA, HIGH, OTHER, LOW);                              \
	LOAD_STRIP(x15, 0, WIDE);                                  \
	PAIR_BY(FMLA_LANE, WIDE, FLOAT(inputGroup_halfSums), LOW); \
	PAIR_BY(FMLA_LANE, WIDE+2, FLOAT(inputGroup_halfSums+4), LOW)

// ADD_TO_ROW adds LOW to c, and goes on to the next row.
#define ADD_TO_ROW \
	LOAD_PAIR(x10, 0, HIGH);                                \
	PAIR_BY(FMLA_LANE, LOW, FLOAT(inputGroup_scale), HIGH); \
	STORE_PAIR(HIGH, x10, 0);                               \
	ADD $(4*const_TileLanes), R10;                          \
	ADD $inputGroup__size, R7

#define EACH_ROW(loop, PRODUCTS) \
	MOVD R6, R7;                             \
	ADD  R5<<2, R11, R10;                    \
loop:                                        \
	LOAD_PAIR(x7, inputGroup_codes, INPUTS); \
	PRODUCTS;                                \
	ADD_TO_ROW;                              \
	CMP  R8, R7;                             \
	BNE  loop

// A product that is batched takes two rows at a time with SMMLA. That multiplies eight codes of each of two rows by
// eight of each of two outputs, and adds the four sums to a vector. They are the same integers as without it.
#define IF_BATCHED(label) MOVBU product_batched(R0), R15; CBNZ R15, label

// TO_EIGHTS makes quads q and q+1 into a strip that has the eight codes of two outputs in each vector.
#define TO_EIGHTS(q) \
	ZIP1_4S(QUAD(q), QUAD(q+1), WIDE);       ZIP2_4S(QUAD(q), QUAD(q+1), WIDE+1);     \
	ZIP1_4S(QUAD(q)+1, QUAD(q+1)+1, WIDE+2); ZIP2_4S(QUAD(q)+1, QUAD(q+1)+1, WIDE+3); \
	STRIP_OF(MOVE, WIDE, QUAD(q))

// EIGHTS adds the products of quads q and q+1 to WIDE. The first row's codes are in INPUTS, and the second's in LOW.
#define ROWS_TIMES(weights, rows, sums) SMMLA(rows, weights, sums)
#define EIGHTS(q, ZIP)                  ZIP(INPUTS+(q)/4, LOW+(q)/4, T); STRIP_BY(ROWS_TIMES, QUAD(q), T, WIDE)

// ROW_OF_SUMS moves one row's sums from WIDE to LOW.
#define ROW_OF_SUMS(ZIP) ZIP(WIDE, WIDE+1, LOW); ZIP(WIDE+2, WIDE+3, LOW+1)

#define EACH_TWO_ROWS(loop, SCALING) \
	TO_EIGHTS(0); TO_EIGHTS(2); TO_EIGHTS(4); TO_EIGHTS(6);                         \
	MOVD R6, R7;                                                                    \
	ADD  R5<<2, R11, R10;                                                           \
loop:                                                                               \
	ADD  $inputGroup__size, R7, R15;                                                \
	LOAD_PAIR(x7, inputGroup_codes, INPUTS);                                        \
	LOAD_PAIR(x15, inputGroup_codes, LOW);                                          \
	CLEAR_STRIP(WIDE);                                                              \
	EIGHTS(0, ZIP1_2D); EIGHTS(2, ZIP2_2D); EIGHTS(4, ZIP1_2D); EIGHTS(6, ZIP2_2D); \
	ROW_OF_SUMS(ZIP1_2D); SCALING; ADD_TO_ROW;                                      \
	ROW_OF_SUMS(ZIP2_2D); SCALING; ADD_TO_ROW;                                      \
	CMP  R8, R7;                                                                    \
	BNE  loop

// Each variant defines the macros that sum the row's codes times the weights':
//
//	SUM5, SUM8  into LOW, for up to so many bits     HALF6, HALF7  one half of the group
//
// SDOT adds a quad's four products to 32 bits.
#define DOT(half, i, sums) PAIR_BY(SDOT_LANE, QUAD(4*half+i), LANE(INPUTS+half, i), sums)
#define DOTS(half, sums)   DOT(half, 0, sums); DOT(half, 1, sums); DOT(half, 2, sums); DOT(half, 3, sums)

#define HALF7(half, sums) CLEAR_PAIR(sums); DOTS(half, sums)
#define HALF6(half, sums) HALF7(half, sums)
#define SUM8              HALF7(0, LOW); DOTS(1, LOW)
#define SUM5              SUM8

// func productNEONDot(p *product)
TEXT ·productNEONDot(SB), NOSPLIT, $80-8
#include "product_arm64.h"

#undef SUM5
#undef HALF6
#undef HALF7
#undef SUM8

// Without SDOT the products add up in WIDE, a lane for each code of a quad. Sixteen
// bits hold those of eight quads of 5-bit codes, four of 6-bit, or two of 8-bit.
#define TIMES(LOWER, UPPER, q) \
	DUP(INPUTS+(q)/4, (q)%4, T);                            \
	LOWER(QUAD(q), T, WIDE);     UPPER(QUAD(q), T, WIDE+1); \
	LOWER(QUAD(q)+1, T, WIDE+2); UPPER(QUAD(q)+1, T, WIDE+3)

#define FIRST_TWO(q) TIMES(SMULL_8H, SMULL2_8H, q); TIMES(SMLAL_8H, SMLAL2_8H, q+1)
#define TWO_MORE(q)  TIMES(SMLAL_8H, SMLAL2_8H, q); TIMES(SMLAL_8H, SMLAL2_8H, q+1)

// JOIN adds neighbours in a strip, which leaves each output one lane of a pair.
#define JOIN(v, sums) ADDP(v, v+1, sums); ADDP(v+2, v+3, sums+1)
#define FOLD(sums)    STRIP_OF(SADDLP, WIDE, WIDE); JOIN(WIDE, sums)

#define SUM5              FIRST_TWO(0); TWO_MORE(2); TWO_MORE(4); TWO_MORE(6); FOLD(LOW)
#define HALF6(half, sums) FIRST_TWO(4*half); TWO_MORE(4*half+2); FOLD(sums)
#define HALF7(half, sums) \
	FIRST_TWO(4*half);   FOLD(sums); \
	FIRST_TWO(4*half+2); FOLD(WIDE); \
	PAIR(ADD_4S, sums, WIDE, sums)

// LOW and HIGH serve as one strip.
#define SUM8 \
	FIRST_TWO(0); STRIP_OF(SADDLP, WIDE, LOW); \
	FIRST_TWO(2); STRIP_OF(SADALP, WIDE, LOW); \
	FIRST_TWO(4); STRIP_OF(SADALP, WIDE, LOW); \
	FIRST_TWO(6); STRIP_OF(SADALP, WIDE, LOW); \
	JOIN(LOW, LOW)

// func productNEON(p *product)
TEXT ·productNEON(SB), NOSPLIT, $80-8
#include "product_arm64.h"
