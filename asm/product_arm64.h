// The product with a nest of quantized weights, included once with SDOT and once
// without. Its twin is productGo, and the layout is described at format. Eight
// outputs, a pair of vectors, have one group's codes unpacked into registers,
// which are then multiplied by every row.
//
//	R0  the product           R5  the first lane         R10  the lanes in the row of c
//	R1  the lanes in plane 0  R6  the group's inputs     R11  row 0 of c
//	R2  in plane 4            R7  those of the row       R12  stride of c
//	R3  the group's planes    R8  where R7 ends          R13  bits
//	R4  its scales            R9  the nest's header      R14  scaling
//	R19  groups left          R20  stride of the inputs  R21  of the scales
//	R22  stride of the strips
//
// The vector registers and the macros are in product_arm64.s.

	MOVD  p+0(FP), R0
	MOVD  format_bits(R0), R13
	MOVD  format_scaling(R0), R14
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
	MOVD  product_cStride(R0), R12
	FMOVS product_zero(R0), F22
	DUP(ZERO, 0, ZERO)

group:
	MOVD ZR, R5

pair:
	LSR  $4, R5, R15 // the strip
	MADD R22, R3, R15, R1
	AND  $(const_stripLanes-1), R5, R15
	ADD  R15<<2, R1
	ADD  $(4*const_planeBytes), R1, R2
	ADD  R5<<1, R4, R15
	PRFM AHEAD(R15), PLDL1KEEP
	CMP  $const_symmetric, R14
	BNE  asymmetric
	HALVES(R4, 0, SCALE)
	CMP  $8, R13
	BEQ  bits8
	PAIR_BY(FMUL, SCALE, ZERO, OTHER)

scaled:
	LOW_NIBBLES
	CMP $5, R13
	BEQ bits5

unpacked:
	EACH_ROW(rows, WITH_BASE)

next:
	ADD  $8, R5
	CMP  $const_TileLanes, R5
	BLT  pair
	MOVD $const_planeBytes, R15
	MADD R13, R3, R15, R3
	ADD  R21, R4
	ADD  R20, R6
	ADD  R20, R8
	SUB  $1, R19
	CBNZ R19, group
	RET

asymmetric:
	CMP $const_nested, R14
	BLT affine
	BGT bits6
	FACTORS(UXTL_8H, 0, 0, SCALE)
	FACTORS(UXTL_8H, 1, 1, OTHER)
	B   scaled

affine:
	HALVES(R4, 0, SCALE)
	HALVES(R4, 1, OTHER)
	B scaled

bits5:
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
	B unpacked

bits6:
	FACTORS(SXTL_8H, 0, 0, SCALE)
	FACTORS(SXTL_8H, 1, 0, OTHER)
	LOW_NIBBLES
	MOVI_16B(0x30, T)
	TOP_TWO_BITS(0)
	TOP_TWO_BITS(1)
	EACH_ROW(rows6, BY_HALVES)
	B next

bits8:
	FOUR_PLANES(R1, x1, 0)
	FOUR_PLANES(R2, x2, 4)
	EACH_ROW(rows8, SCALED)
	B next
