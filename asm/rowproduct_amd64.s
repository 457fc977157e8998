// The row kernel: the product of the commonest codings in AVX2 without VNNI. Its twin is productGo, and it gives
// the bits of the general kernel in product_amd64.h. That one holds a vector's codes in registers and goes through
// the rows. The row kernel holds one row's sums for all lanes instead, so a lone row needs half the instructions.
//
//	DI   the product            SI, R12-R14  the group's codes in each strip     AX   the first lane
//	R11  the nest's header      R8   the group's inputs                          BX   the row of c
//	CX   the group's scales     DX   those of the row                            R10  groups left
//	R15  bytes in its planes    R9   where DX ends
//
//	Y0-Y7    the sums of eight vectors, or of four for half a panel     Y13  ones in 16 bits
//	Y8, Y9   the row's quads, and then its scale and total              Y14  the mask of a nibble
//	Y10-Y12  operands; Y12 has levels or high bits while summing        Y15  product.lessZero, or where sums start

#include "textflag.h"
#include "go_asm.h"

// OP gets its own argument, and a vector's number, strip, offset in a plane, and sum.
#define HALF(OP, arg) OP(arg, 0, SI, 0, Y0); OP(arg, 1, SI, 32, Y1); OP(arg, 2, R12, 0, Y2); OP(arg, 3, R12, 32, Y3)
#define WHOLE(OP, arg) \
	HALF(OP, arg); OP(arg, 4, R13, 0, Y4); OP(arg, 5, R13, 32, Y5); OP(arg, 6, R14, 0, Y6); OP(arg, 7, R14, 32, Y7)

#define PLANE(p, strip, at) ((p)*const_planeBytes+at)(strip)
#define QUAD(q, v)          VPBROADCASTD (inputGroup_codes+4*(q))(DX), v
#define LOAD_LEVELS         VBROADCASTI128 format_levels(DI), Y12

// A plane of 4-bit codes has the quads p and p+4.
#define LOW_NIBBLES(codes, v)  VPAND codes, Y14, v
#define HIGH_NIBBLES(codes, v) VPANDN codes, Y14, v; VPSRLW $4, v, v
#define TWO_QUADS(ADD, p)      QUAD(p, Y8); QUAD(p+4, Y9); EACH_VECTOR(ADD, p)
#define FOUR_PLANES(FIRST, MORE) TWO_QUADS(FIRST, 0); TWO_QUADS(MORE, 1); TWO_QUADS(MORE, 2); TWO_QUADS(MORE, 3)

// The products of all eight quads of plain 4-bit codes add up in 16 bits.
#define NIBBLE_PRODUCTS(codes, low) \
	LOW_NIBBLES(codes, Y10);  VPMADDUBSW Y8, Y10, low; \
	HIGH_NIBBLES(codes, Y11); VPMADDUBSW Y9, Y11, Y11

#define FIRST_NIBBLES(p, n, strip, at, sum) NIBBLE_PRODUCTS(PLANE(p, strip, at), sum); VPADDW Y11, sum, sum
#define MORE_NIBBLES(p, n, strip, at, sum) \
	NIBBLE_PRODUCTS(PLANE(p, strip, at), Y10); VPADDW Y10, sum, sum; VPADDW Y11, sum, sum

#define WIDEN(unused, n, strip, at, sum) VPMADDWD Y13, sum, sum
#define SUM_NIBBLES                      FOUR_PLANES(FIRST_NIBBLES, MORE_NIBBLES); EACH_VECTOR(WIDEN, 0)

// Codes or levels of 5 or 6 bits are widened every two quads. UNPACK puts those in Y10 and Y11.
#define TWO_PRODUCTS(UNPACK, v) \
	UNPACK; VPMADDUBSW Y8, Y10, Y10; VPMADDUBSW Y9, Y11, Y11; VPADDW Y11, Y10, Y10; VPMADDWD Y13, Y10, v

#define ADD_TWO_PRODUCTS(UNPACK, sum) TWO_PRODUCTS(UNPACK, Y10); VPADDD Y10, sum, sum

#define LEVELS(codes) LOW_NIBBLES(codes, Y10); VPSHUFB Y10, Y12, Y10; HIGH_NIBBLES(codes, Y11); VPSHUFB Y11, Y12, Y11

#define FIRST_LEVELS(p, n, strip, at, sum) TWO_PRODUCTS(LEVELS(PLANE(p, strip, at)), sum)
#define MORE_LEVELS(p, n, strip, at, sum)  ADD_TWO_PRODUCTS(LEVELS(PLANE(p, strip, at)), sum)
#define SUM_NARROW_LEVELS                  LOAD_LEVELS; FOUR_PLANES(FIRST_LEVELS, MORE_LEVELS)

// HIGH_BITS moves a quad's bits from Y12 to above its nibbles in v.
#define HIGH_BITS(SHIFT, by, mask, spare, v) \
	SHIFT $(by), Y12, spare; VPAND ·constants+mask(SB), spare, spare; VPOR spare, v, v

#define FIVE_BITS(p, strip, at) \
	VMOVDQU PLANE(4, strip, at), Y12;                                                                \
	LOW_NIBBLES(PLANE(p, strip, at), Y10);  HIGH_BITS(VPSLLW, 4-p, constantTable_fifthBit, Y11, Y10); \
	HIGH_NIBBLES(PLANE(p, strip, at), Y11); HIGH_BITS(VPSRLW, p, constantTable_fifthBit, Y12, Y11)

#define FIRST_FIVES(p, n, strip, at, sum) TWO_PRODUCTS(FIVE_BITS(p, strip, at), sum)
#define MORE_FIVES(p, n, strip, at, sum)  ADD_TWO_PRODUCTS(FIVE_BITS(p, strip, at), sum)
#define SUM_FIVES                         FOUR_PLANES(FIRST_FIVES, MORE_FIVES)

// 6-bit codes go by halves of the group. A half has one nibble of planes 0 to 3, and its top bits in plane top.
#define SIX_BITS(NIBBLES, top, p, strip, at, SHIFT, by) \
	VMOVDQU PLANE(top, strip, at), Y12;                                                           \
	NIBBLES(PLANE(p, strip, at), Y10);   HIGH_BITS(VPSLLW, 4-2*p, constantTable_topBits, Y11, Y10); \
	NIBBLES(PLANE(p+1, strip, at), Y11); HIGH_BITS(SHIFT, by, constantTable_topBits, Y12, Y11)

#define FIRST_SIXES(NIBBLES, top, strip, at, sum) TWO_PRODUCTS(SIX_BITS(NIBBLES, top, 0, strip, at, VPSLLW, 2), sum)
#define MORE_SIXES(NIBBLES, top, strip, at, sum)  ADD_TWO_PRODUCTS(SIX_BITS(NIBBLES, top, 2, strip, at, VPSRLW, 2), sum)
#define IN_LOW_HALF(ADD, n, strip, at, sum)       ADD(LOW_NIBBLES, 4, strip, at, sum)
#define IN_HIGH_HALF(ADD, n, strip, at, sum)      ADD(HIGH_NIBBLES, 5, strip, at, sum)
#define SUM_SIXES(IN_HALF, q) \
	QUAD(q, Y8);   QUAD(q+1, Y9); EACH_VECTOR(IN_HALF, FIRST_SIXES); \
	QUAD(q+2, Y8); QUAD(q+3, Y9); EACH_VECTOR(IN_HALF, MORE_SIXES)

// A pair of 8-bit products fits 16 bits only if the unsigned side is below 128. So that side is the inputs'
// magnitudes, and the weights of negative inputs are inverted. That is one less than negating them, so the sums
// start at inputGroup.negatives. Y11 is zero.
#define START_BYTES       VPXOR Y11, Y11, Y11; VPBROADCASTD inputGroup_negatives(DX), Y15
#define BYTE_QUAD(q, ADD) QUAD(q, Y8); VPCMPGTB Y8, Y11, Y9; VPABSB Y8, Y8; EACH_VECTOR(ADD, q)
#define ADD_BYTES(weights, to, sum) \
	VPXOR weights, Y9, Y10; VPMADDUBSW Y10, Y8, Y10; VPMADDWD Y13, Y10, Y10; VPADDD Y10, to, sum

#define EIGHT_QUADS(FIRST, EARLY, LATE) \
	START_BYTES;                                                                        \
	BYTE_QUAD(0, FIRST); BYTE_QUAD(1, EARLY); BYTE_QUAD(2, EARLY); BYTE_QUAD(3, EARLY); \
	BYTE_QUAD(4, LATE);  BYTE_QUAD(5, LATE);  BYTE_QUAD(6, LATE);  BYTE_QUAD(7, LATE)

#define FIRST_BYTES(q, n, strip, at, sum) ADD_BYTES(PLANE(q, strip, at), Y15, sum)
#define MORE_BYTES(q, n, strip, at, sum)  ADD_BYTES(PLANE(q, strip, at), sum, sum)
#define SUM_BYTES                         EIGHT_QUADS(FIRST_BYTES, MORE_BYTES, MORE_BYTES)

#define ADD_LEVELS(NIBBLES, codes, to, sum) NIBBLES(codes, Y10); VPSHUFB Y10, Y12, Y10; ADD_BYTES(Y10, to, sum)
#define FIRST_LOW(q, n, strip, at, sum)     ADD_LEVELS(LOW_NIBBLES, PLANE(q, strip, at), Y15, sum)
#define MORE_LOW(q, n, strip, at, sum)      ADD_LEVELS(LOW_NIBBLES, PLANE(q, strip, at), sum, sum)
#define MORE_HIGH(q, n, strip, at, sum)     ADD_LEVELS(HIGH_NIBBLES, PLANE(q-4, strip, at), sum, sum)
#define SUM_WIDE_LEVELS \
	LOAD_LEVELS; VPXOR ·constants+constantTable_signs(SB), Y12, Y12; EIGHT_QUADS(FIRST_LOW, MORE_LOW, MORE_HIGH)

#define HALVES(from, row, n, v) VCVTPH2PS (row*const_halvesBytes+16*n)(from)(AX*2), v
#define FACTORS(row, n)         (row*const_TileLanes+8*n)(CX)(AX*1)
#define TIMES_FACTORS(EXTEND, row, n, v) EXTEND FACTORS(row, n), Y12; VCVTDQ2PS Y12, Y12; VMULPS Y12, v, v
#define TIMES_UNIT                       VBROADCASTSS format_unit(DI), Y12; VMULPS Y12, Y10, Y10

// These set Y10 to a vector's scales.
#define PLAIN_SCALES(n)    HALVES(CX, 0, n, Y10)
#define FACTORED_SCALES(n) HALVES(R11, 0, n, Y10); TIMES_UNIT; TIMES_FACTORS(VPMOVSXBD, 0, n, Y10)

// These set Y11 to its bases too.
#define BASES_FROM_ZERO VMULPS Y15, Y10, Y11
#define SYMMETRIC(n)    PLAIN_SCALES(n); BASES_FROM_ZERO
#define AFFINE(n)       PLAIN_SCALES(n); HALVES(CX, 1, n, Y11)
#define EXPONENTIAL(n)  VPMOVZXBD FACTORS(0, n), Y10; VPSLLD $const_mantissaBits, Y10, Y10; TIMES_UNIT; BASES_FROM_ZERO
#define NESTED(n) \
	HALVES(R11, 0, n, Y10); TIMES_FACTORS(VPMOVZXBD, 0, n, Y10); \
	HALVES(R11, 1, n, Y11); TIMES_FACTORS(VPMOVZXBD, 1, n, Y11)

// These add a vector's sums to c by the operations of their namesakes in product_amd64.h.
#define OF_C(n) (32*n)(BX)
#define ADD_SCALED(n, sum, to) VCVTDQ2PS sum, sum; VMULPS Y10, Y8, Y10; VFMADD213PS to, Y10, sum; VMOVUPS sum, OF_C(n)
#define SCALED(SCALING, n, strip, at, sum)    SCALING(n); ADD_SCALED(n, sum, OF_C(n))
#define WITH_BASE(SCALING, n, strip, at, sum) SCALING(n); VFMADD213PS OF_C(n), Y9, Y11; ADD_SCALED(n, sum, Y11)

// BY_HALVES likewise adds one half of a group. It leaves out the unit, which is 1 for 6-bit codes.
#define BY_HALVES(half, n, strip, at, sum) \
	HALVES(R11, 0, n, Y10);                 \
	TIMES_FACTORS(VPMOVSXBD, half, n, Y10); \
	VCVTDQ2PS   sum, sum;                   \
	VFMADD231PS Y9, Y15, sum;               \
	VMULPS      Y10, Y8, Y10;               \
	VFMADD213PS OF_C(n), Y10, sum;          \
	VMOVUPS     sum, OF_C(n)

// These add a row's products with a group to c.
#define LOAD_FLOATS(second)       VBROADCASTSS inputGroup_scale(DX), Y8; VBROADCASTSS (second)(DX), Y9
#define ROW(SUM, FINISH, SCALING) SUM; LOAD_FLOATS(inputGroup_total); EACH_VECTOR(FINISH, SCALING)
#define ROW_OF_SIXES \
	SUM_SIXES(IN_LOW_HALF, 0);  LOAD_FLOATS(inputGroup_halfSums);   EACH_VECTOR(BY_HALVES, 0); \
	SUM_SIXES(IN_HIGH_HALF, 4); LOAD_FLOATS(inputGroup_halfSums+4); EACH_VECTOR(BY_HALVES, 1)

#define SCALES_AHEAD 1024 // bytes

// GROUPS is the whole loop for one coding. Prefetching the codes would disturb the hardware prefetcher.
#define GROUPS(group, row, PRODUCTS) \
	PCALIGN      $64;                         \
group:                                        \
	PREFETCHT0   SCALES_AHEAD(CX)(AX*2);      \
	PREFETCHT0   (SCALES_AHEAD+64)(CX)(AX*2); \
	MOVQ         R8, DX;                      \
	MOVQ         product_c(DI), BX;           \
row:                                          \
	PRODUCTS;                                 \
	ADDQ         $(4*const_TileLanes), BX;    \
	ADDQ         $inputGroup__size, DX;       \
	CMPQ         DX, R9;                      \
	JNE          row;                         \
	ADDQ         R15, SI;                     \
	ADDQ         R15, R12;                    \
	ADDQ         R15, R13;                    \
	ADDQ         R15, R14;                    \
	ADDQ         format_groupBytes(DI), CX;   \
	ADDQ         product_xStride(DI), R8;     \
	ADDQ         product_xStride(DI), R9;     \
	DECQ         R10;                         \
	JNZ          group;                       \
	VZEROUPPER;                               \
	RET

// func rowProductWholeAVX2(p *product), and likewise for half a panel.
#define EACH_VECTOR WHOLE
TEXT ·rowProductWholeAVX2(SB), NOSPLIT, $0-8
#include "rowproduct_avx2.h"

#undef EACH_VECTOR
#define EACH_VECTOR HALF
TEXT ·rowProductHalfAVX2(SB), NOSPLIT, $0-8
#include "rowproduct_avx2.h"
