// The product with groups of quantized weights, included once with SDOT and once
// without. Its twin is productGo, and the layout is described at format. Eight
// outputs, a pair of vectors, have one group's codes unpacked into registers,
// which are then multiplied by every row. The stages are those of product_amd64.h.
//
//	R0  the product           R5  the first lane         R10  the lanes in the row of c
//	R1  the lanes in plane 0  R6  the group's inputs     R11  lane 0 in row 0 of c
//	R2  in plane 4            R7  those of the row       R12  where the lanes end
//	R3  the group's planes    R8  where R7 ends          R13  bits
//	R4  its scales            R9  the nest's header      R14  scaling
//	R19  groups left          R20  stride of the inputs  R21  of the scales
//	R22  stride of the strips                            R23  summing
//
// The vector registers and the macros are in product_arm64.s.

	MOVD  p+0(FP), R0
	MOVD  format_bits(R0), R13
	MOVD  format_scaling(R0), R14
	MOVD  format_summing(R0), R23
	MOVD  format_groupBytes(R0), R21
	MOVD  product_nest(R0), R9
	MOVD  format_headerBytes(R0), R4
	ADD   R9, R4
	MOVD  product_planes(R0), R3
	MOVD  product_stripStride(R0), R22
	MOVD  product_groups(R0), R19
	MOVD  product_x(R0), R6
	MOVD  product_xStride(R0), R20
	MOVD  product_rows(R0), R8
	MOVD  $inputGroup__size, R7
	MADD  R7, R6, R8, R8
	MOVD  product_c(R0), R11
	MOVD  product_from(R0), R5
	SUB   R5<<2, R11
	MOVD  product_to(R0), R12
	FMOVS product_lessZero(R0), F22
	DUP(ZERO, 0, ZERO)

group:
	MOVD product_from(R0), R5

pair:
	LSR  $4, R5, R15 // the strip
	MADD R22, R3, R15, R1
	AND  $(const_stripLanes-1), R5, R15
	ADD  R15<<2, R1
	ADD  $(4*const_planeBytes), R1, R2
	ADD  R5<<1, R4, R15
	PRFM AHEAD(R15), PLDL1KEEP
	CMP  $const_symmetric, R14
	BNE  otherScalings
	HALVES(R4, 0, SCALE)
	CMP  $8, R13
	BEQ  bits8

baseFromZero:
	PAIR_BY(FMUL, SCALE, ZERO, OTHER)

scaled:
	CMP $4, R13
	BLT fewBits
	LOW_NIBBLES // keeps the flags
	BGT moreBits

unpacked:
	CMP $const_whole4, R23
	BNE otherSummings

sum5:
	IF_BATCHED(batch5)
	EACH_ROW(rows5, WITH_BASE)

next:
	ADD  $8, R5
	CMP  R12, R5
	BLT  pair
	MOVD $const_planeBytes, R15
	MADD R13, R3, R15, R3
	ADD  R21, R4
	ADD  R20, R6
	ADD  R20, R8
	SUB  $1, R19
	CBNZ R19, group
	RET

otherScalings:
	CMP $const_nested, R14
	BLT affine
	BGT afterNested
	FACTORS(UXTL_8H, 0, 0, SCALE)
	FACTORS(UXTL_8H, 1, 1, OTHER)
	B   scaled

affine:
	HALVES(R4, 0, SCALE)
	HALVES(R4, 1, OTHER)
	B scaled

afterNested:
	CMP $const_halvedNested, R14
	BEQ halvedNested
	BGT oneFactor
	FACTORS(SXTL_8H, 0, 0, SCALE)
	FACTORS(SXTL_8H, 1, 0, OTHER)
	TIMES_UNIT(STRIP_BY, SCALE)
	B   scaled

halvedNested:
	FACTORS(LOW_NIBBLE_8H, 0, 0, SCALE)
	FACTORS(LOW_NIBBLE_8H, 1, 0, OTHER)
	FACTORS(HIGH_NIBBLE_8H, 0, 1, WIDE)
	FACTORS(HIGH_NIBBLE_8H, 1, 1, WIDE+2)
	ADD $BASES, RSP, R15
	STORE_STRIP(WIDE, x15, 0)
	TWO_BITS
	EACH_ROW(rowsWithBases, WITH_BASES)
	B   next

oneFactor:
	CMP $const_exponential, R14
	BEQ exponential
	FACTORS(SXTL_8H, 0, 0, SCALE)
	TIMES_UNIT(PAIR_BY, SCALE)
	B   baseFromZero

exponential:
	BYTES(UXTL_8H, 0)
	PAIR_BY(SHL, LOW, const_mantissaBits, SCALE)
	TIMES_UNIT(PAIR_BY, SCALE)
	B baseFromZero

moreBits:
	CMP $5, R13
	BGT bits6
	MOVI_16B(0x10, T)
	LOAD_PLANE(R2, x2, 0, LOW)
	HIGH_BITS(SHL_16B, 4, 0)
	HIGH_BITS(SHL_16B, 3, 1)
	HIGH_BITS(SHL_16B, 2, 2)
	HIGH_BITS(SHL_16B, 1, 3)
	PAIR_BY(BIT_16B, LOW, T, QUAD(4))
	HIGH_BITS(USHR_16B, 1, 5)
	HIGH_BITS(USHR_16B, 2, 6)
	HIGH_BITS(USHR_16B, 3, 7)
	B sum5

bits6:
	MOVI_16B(0x30, T)
	TOP_TWO_BITS(0)
	TOP_TWO_BITS(1)

halves6:
	EACH_ROW(rowsByHalves6, BY_HALVES(HALF6))
	B next

bits8:
	FOUR_PLANES(R1, x1, 0)
	FOUR_PLANES(R2, x2, 4)

sum8:
	IF_BATCHED(batch8)
	EACH_ROW(rows8, SCALED)
	B next

batch5:
	EACH_TWO_ROWS(twoRows5, AND_BASE)
	B next

batch8:
	EACH_TWO_ROWS(twoRows8, SCALE_LOW)
	B next

fewBits:
	CMP $3, R13
	BEQ bits3
	TWO_BITS
	B   unpacked

bits3:
	THREE_BITS
	B unpacked

otherSummings:
	FMOVQ format_levels(R0), F23
	CMP   $const_whole8, R23
	BEQ   levels8
	MOVBU format_hasLevels(R0), R15
	CBZ   R15, lookedUp
	TO_LEVELS

lookedUp:
	CMP $const_halves5, R23
	BLT sum5
	BEQ halves6
	EACH_ROW(rowsByHalves7, BY_HALVES(HALF7))
	B   next

levels8:
	MOVI_16B(0x80, HIGH)
	EOR_16B(T, HIGH, T) // to signed
	TO_LEVELS
	B sum8
