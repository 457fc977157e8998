// The product with groups of quantized weights, written once for all of x86. Its
// twin is productGo, and the layout is described at format. A vector of outputs
// has one group's codes unpacked into registers, which are then multiplied by every row.
// That takes three stages, each chosen by a field of the format: scaling, bits and summing.
//
//	DI   the product           AX   the first lane       R13  bits
//	R11  the nest's header     R8   the group's inputs   R14  scaling
//	SI   the lanes in plane 0  DX   those of the row     BX   the lanes in the row of c
//	CX   the group's scales    R9   where DX ends        R12  lane 0 in row 0 of c
//	R10  groups left           R15  spare, as are BX and DX in PREFETCH_CODES
//
//	W0-W7   the quads of codes          T0, T1  integer sums     T2, T3  operands
//	SCALE   of the codes, or of the first half                   ZERO  product.lessZero
//	OTHER   the base, or the scale of the second half            ONES  in 16 bits
//
// The including file names the kernel and the registers, and defines LANES, AND, OR,
// BROADCAST_16_BYTES, PREFETCH_CODES and the macros that sum a row's codes times the weights':
//
//	SUM4, SUM5          into T0                   UNPACK8     readies 8-bit codes for SUM8
//	HALVES5 to HALVES7  by half, into T0 and T1   TO_LEVELS8  readies the levels of codes for it
//	SUM8                into T0, less the zero
//
// A product that is batched goes through the tiles of batch_amd64.h in the last stage.

// LEVELS_BYTES is the stack that TO_LEVELS8 may use. The stash of the tiles follows.
#define LEVELS_BYTES 512
#define C_STRIDE     (4*const_TileLanes)

#include "batch_amd64.h"

// With a base for each half there is no zero, and neither TWO_BITS nor HALVES5 needs T3.
#define LOW_BASE  ZERO
#define HIGH_BASE T3

// HIGH_BITS moves the bits of a quad from T0 into the bits above its nibbles.
#define HIGH_BITS(SHIFT, by, mask, w) \
	SHIFT $by, T0, T1;                 \
	AND   ·constants+mask(SB), T1, T1; \
	OR    T1, w, w

#define FIFTH_BIT(SHIFT, by, w)   HIGH_BITS(SHIFT, by, constantTable_fifthBit, w)
#define TOP_TWO_BITS(plane, w0, w1, w2, w3) \
	LOAD_PLANE(plane, T0);                           \
	HIGH_BITS(VPSLLW, 4, constantTable_topBits, w0); \
	HIGH_BITS(VPSLLW, 2, constantTable_topBits, w1); \
	HIGH_BITS(VPSLLW, 0, constantTable_topBits, w2); \
	HIGH_BITS(VPSRLW, 2, constantTable_topBits, w3)

#define TWO_NIBBLES(plane, low, high) LOAD_PLANE(plane, low); SPLIT_NIBBLES(low, high)
#define LOW_NIBBLES \
	MASK_NIBBLES; TWO_NIBBLES(0, W0, W4); TWO_NIBBLES(1, W1, W5); TWO_NIBBLES(2, W2, W6); TWO_NIBBLES(3, W3, W7)

#define FOUR_FIELDS(plane, w0, w1, w2, w3) LOAD_PLANE(plane, w0); VPSRLW $4, w0, w2; SPLIT(2, w0, w1); SPLIT(2, w2, w3)
#define TWO_BITS \
	MASK(constantTable_twoBits); FOUR_FIELDS(0, W0, W1, W2, W3); FOUR_FIELDS(1, W4, W5, W6, W7)

// PIECED gathers w from the top of a plane, and one bit of T0.
#define PIECED(plane, by, w) \
	VPSRLW $6, plane, w;                                \
	AND    ·constants+constantTable_twoBits(SB), w, w;  \
	HIGH_BITS(VPSRLW, by, constantTable_thirdBit, w)

#define THREE_BITS \
	LOAD_PLANE(0, W0); LOAD_PLANE(1, W1); LOAD_PLANE(2, W2); LOAD_PLANE(2, T0); \
	PIECED(W0, 4, W6); PIECED(W1, 5, W7);                                       \
	MASK(constantTable_threeBits); SPLIT(3, W0, W3); SPLIT(3, W1, W4); SPLIT(3, W2, W5)

// FACTORS sets v to a row of bytes among the scales, times a row of the header.
#define FACTORS(row, v) \
	VPMOVZXBD (row*const_TileLanes)(CX)(AX*1), T0;   \
	VCVTDQ2PS T0, T0;                                \
	VCVTPH2PS (row*const_halvesBytes)(R11)(AX*2), v; \
	VMULPS    T0, v, v

// SIGNED_FACTORS sets v to a row of bytes among the scales, times what UNITS has put in T1.
#define TIMES_UNIT(v) VBROADCASTSS format_unit(DI), T2; VMULPS T2, v, v
#define UNITS         VCVTPH2PS (R11)(AX*2), T1; TIMES_UNIT(T1)
#define SIGNED_FACTORS(bytes, v) \
	VPMOVSXBD (bytes*const_TileLanes)(CX)(AX*1), v; \
	VCVTDQ2PS v, v;                                 \
	VMULPS    T1, v, v

// NIBBLE_FACTORS sets a half's scale and base to the nibbles of a row of bytes, times T0 and T1.
#define NIBBLE_FACTORS(bytes, scale, base) \
	VPMOVZXBD (bytes*const_TileLanes)(CX)(AX*1), scale; \
	SPLIT_NIBBLES(scale, base);                         \
	VCVTDQ2PS scale, scale; VMULPS T0, scale, scale;    \
	VCVTDQ2PS base, base;   VMULPS T1, base, base

// ADD_TIMES adds v times a number of the row's inputs to sum.
#define ADD_TIMES(field, v, sum) VBROADCASTSS (field)(DX), T2; VFMADD231PS T2, v, sum

// These leave in T0 the row's lanes of c plus its products. Whatever does not
// depend on the sums is done beside them, as long dependency chains stall the core.
#define TIMES_INPUTS(v) VBROADCASTSS inputGroup_scale(DX), T2; VMULPS v, T2, T2

#define WITH_BASE(SUM) \
	SUM;                                   \
	VCVTDQ2PS    T0, T0;                   \
	VBROADCASTSS inputGroup_total(DX), T1; \
	VFMADD213PS  (BX), OTHER, T1;          \
	TIMES_INPUTS(SCALE);                   \
	VFMADD213PS  T1, T2, T0

#define BY_HALVES(SUM) \
	SUM;                                        \
	VCVTDQ2PS T0, T0;                           \
	VCVTDQ2PS T1, T1;                           \
	ADD_TIMES(inputGroup_halfSums, ZERO, T0);   \
	ADD_TIMES(inputGroup_halfSums+4, ZERO, T1); \
	TIMES_INPUTS(SCALE);                        \
	VFMADD213PS (BX), T2, T0;                   \
	TIMES_INPUTS(OTHER);                        \
	VFMADD231PS T1, T2, T0

#define WITH_BASES(SUM) \
	SUM;                                             \
	VCVTDQ2PS    T0, T0;                             \
	VCVTDQ2PS    T1, T1;                             \
	VMULPS       SCALE, T0, T0;                      \
	VMULPS       OTHER, T1, T1;                      \
	ADD_TIMES(inputGroup_halfSums, LOW_BASE, T0);    \
	ADD_TIMES(inputGroup_halfSums+4, HIGH_BASE, T1); \
	VADDPS       T1, T0, T0;                         \
	VBROADCASTSS inputGroup_scale(DX), T2;           \
	VFMADD213PS  (BX), T2, T0

#define SCALED(SUM) SUM; VCVTDQ2PS T0, T0; TIMES_INPUTS(SCALE); VFMADD213PS (BX), T2, T0

#define EACH_ROW(loop, PRODUCTS) \
	MOVQ    R8, DX;                \
	LEAQ    (R12)(AX*4), BX;       \
loop:                              \
	PRODUCTS;                      \
	VMOVUPS T0, (BX);              \
	ADDQ    $C_STRIDE, BX;         \
	ADDQ    $inputGroup__size, DX; \
	CMPQ    DX, R9;                \
	JNE     loop

#define NOP8 NOPL 0x100(AX)(AX*1) // eight bytes long

// The frame is LEVELS_BYTES, 64 to align the stash, and the largest stash: 10 slots of 128 bytes in AVX-512.
//
// func product(p *product)
TEXT PRODUCT(SB), 0, $1856-8
	MOVQ         p+0(FP), DI
	MOVQ         format_bits(DI), R13
	MOVQ         format_scaling(DI), R14
	MOVQ         product_nest(DI), R11
	MOVQ         format_headerBytes(DI), CX
	ADDQ         R11, CX
	MOVQ         product_groups(DI), R10
	MOVQ         product_x(DI), R8
	IMUL3Q       $inputGroup__size, product_rows(DI), R9
	ADDQ         R8, R9
	IMUL3Q       $-4, product_from(DI), R12
	ADDQ         product_c(DI), R12
	VBROADCASTSS product_lessZero(DI), ZERO
	VMOVUPS      ·constants+constantTable_wordOnes(SB), ONES

	// Where the branches fall in cache lines moves a lone row's speed by up to 8%, so the linker must not decide that.
	PCALIGN $64
	NOP8; NOP8; NOP8; NOP8

group:
	MOVQ   product_from(DI), SI
	SHRQ   $4, SI // its strip
	IMULQ  product_stripStride(DI), SI
	ADDQ   product_planes(DI), SI
	IMUL3Q $const_planeBytes, R13, AX
	ADDQ   AX, product_planes(DI)
	MOVQ   product_from(DI), AX

vector:
	PREFETCH_CODES
	PREFETCHT0 SCALES_AHEAD(CX)(AX*2)
	CMPQ       R14, $const_symmetric
	JNE        otherScalings
	VCVTPH2PS  (CX)(AX*2), SCALE
	CMPQ       R13, $8
	JEQ        bits8

baseFromZero:
	VMULPS ZERO, SCALE, OTHER

scaled:
	CMPQ R13, $4
	JNE  otherBits
	LOW_NIBBLES

unpacked:
	CMPQ format_summing(DI), $const_whole4
	JNE  otherSummings
	CMPB product_batched(DI), $0
	JNE  batchNarrow
	EACH_ROW(rows4, WITH_BASE(SUM4))

next:
	ADDQ  $(4*LANES), SI
	ADDQ  $LANES, AX
	TESTQ $(const_stripLanes-1), AX
	JNZ   vector
	SUBQ  $const_planeBytes, SI
	ADDQ  product_stripStride(DI), SI
	CMPQ  AX, product_to(DI)
	JLT   vector

	ADDQ format_groupBytes(DI), CX
	ADDQ product_xStride(DI), R8
	ADDQ product_xStride(DI), R9
	DECQ R10
	JNZ  group
	VZEROUPPER
	RET

otherScalings:
	CMPQ R14, $const_nested
	JLT  affine
	JGT  afterNested
	FACTORS(0, SCALE)
	FACTORS(1, OTHER)
	JMP  scaled

affine:
	VCVTPH2PS (CX)(AX*2), SCALE
	VCVTPH2PS const_halvesBytes(CX)(AX*2), OTHER
	JMP       scaled

afterNested:
	CMPQ R14, $const_halvedNested
	JEQ  halvedNested
	JGT  oneFactor
	UNITS
	SIGNED_FACTORS(0, SCALE)
	SIGNED_FACTORS(1, OTHER)
	JMP  scaled

halvedNested:
	VCVTPH2PS (R11)(AX*2), T0
	VCVTPH2PS const_halvesBytes(R11)(AX*2), T1
	MASK_NIBBLES
	NIBBLE_FACTORS(0, SCALE, LOW_BASE)
	NIBBLE_FACTORS(1, OTHER, HIGH_BASE)
	TWO_BITS
	EACH_ROW(rowsWithBases, WITH_BASES(HALVES5))
	JMP       next

oneFactor:
	CMPQ R14, $const_exponential
	JEQ  exponential
	UNITS
	SIGNED_FACTORS(0, SCALE)
	JMP  baseFromZero

exponential:
	VPMOVZXBD (CX)(AX*1), SCALE
	VPSLLD    $const_mantissaBits, SCALE, SCALE
	TIMES_UNIT(SCALE)
	JMP       baseFromZero

otherBits:
	CMPQ R13, $5
	JGT  bits6
	JLT  fewBits
	LOW_NIBBLES
	LOAD_PLANE(4, T0)
	FIFTH_BIT(VPSLLW, 4, W0)
	FIFTH_BIT(VPSLLW, 3, W1)
	FIFTH_BIT(VPSLLW, 2, W2)
	FIFTH_BIT(VPSLLW, 1, W3)
	FIFTH_BIT(VPSLLW, 0, W4)
	FIFTH_BIT(VPSRLW, 1, W5)
	FIFTH_BIT(VPSRLW, 2, W6)
	FIFTH_BIT(VPSRLW, 3, W7)

sum5:
	CMPB product_batched(DI), $0
	JNE  batchNarrow
	EACH_ROW(rows5, WITH_BASE(SUM5))
	JMP next

bits6:
	LOW_NIBBLES
	TOP_TWO_BITS(4, W0, W1, W2, W3)
	TOP_TWO_BITS(5, W4, W5, W6, W7)
	EACH_ROW(rowsByHalves6, BY_HALVES(HALVES6))
	JMP next

bits8:
	UNPACK8

sum8:
	CMPB product_batched(DI), $0
	JNE  batchWide
	EACH_ROW(rows8, SCALED(SUM8))
	JMP  next

batchNarrow:
	STASH
	STASH_QUAD(OTHER_SLOT, OTHER)
	EACH_TILE(tilesNarrow, NARROW_TILE)

batchWide:
	STASH
	STASH_WIDE
	EACH_TILE(tilesWide, WIDE_TILE)

fewBits:
	CMPQ R13, $3
	JEQ  bits3
	TWO_BITS
	JMP  unpacked

bits3:
	THREE_BITS
	JMP unpacked

otherSummings:
	CMPQ format_summing(DI), $const_whole8
	JEQ  levels8
	CMPB format_hasLevels(DI), $0
	JEQ  lookedUp
	TO_LEVELS

lookedUp:
	CMPQ format_summing(DI), $const_halves5
	JLT  sum5
	JGT  halves7
	EACH_ROW(rowsByHalves5, BY_HALVES(HALVES5))
	JMP  next

halves7:
	EACH_ROW(rowsByHalves7, BY_HALVES(HALVES7))
	JMP next

levels8:
	TO_LEVELS8
	JMP sum8
