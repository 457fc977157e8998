// The product of the commonest codings in AVX2 without VNNI. It gives the bits of product_amd64.h, and has the
// same twin. Where that holds a vector's codes in registers and goes through the rows, this holds a row's sums
// for all lanes and takes the codes from memory. A lone row then needs half the instructions.
//
//	DI   the product            SI, R12-R14  the group's codes in each strip     AX   the first lane
//	R11  the nest's header      R8   the group's inputs                          BX   the row of c
//	CX   the group's scales     DX   those of the row                            R10  groups left
//	                            R9   where DX ends
//
//	Y0-Y7    the sums of eight vectors, or of four for half a panel     Y13  ones in 16 bits
//	Y8, Y9   the row's quads, and then its scale and total              Y14  the mask of a nibble, or 0
//	Y10-Y12  operands                                                   Y15  product.lessZero, or where sums start

#include "textflag.h"
#include "go_asm.h"

// OP gets its own argument, and a vector's number, codes in plane 0, and sum.
#define HALF(OP, arg) OP(arg, 0, SI, 0, Y0); OP(arg, 1, SI, 32, Y1); OP(arg, 2, R12, 0, Y2); OP(arg, 3, R12, 32, Y3)
#define WHOLE(OP, arg) \
	HALF(OP, arg); OP(arg, 4, R13, 0, Y4); OP(arg, 5, R13, 32, Y5); OP(arg, 6, R14, 0, Y6); OP(arg, 7, R14, 32, Y7)

#define PLANE(p, strip, at) ((p)*const_planeBytes+at)(strip)
#define QUAD(q, v)          VPBROADCASTD (inputGroup_codes+4*(q))(DX), v

// A plane of 4-bit codes has the quads p and p+4. All eight add up in 16 bits.
#define NIBBLE_PRODUCTS(codes, low) \
	VPAND      codes, Y14, Y10; \
	VPANDN     codes, Y14, Y11; \
	VPSRLW     $4, Y11, Y11;    \
	VPMADDUBSW Y8, Y10, low;    \
	VPMADDUBSW Y9, Y11, Y11

#define FIRST4(p, n, strip, at, sum) NIBBLE_PRODUCTS(PLANE(p, strip, at), sum); VPADDW Y11, sum, sum
#define MORE4(p, n, strip, at, sum) \
	NIBBLE_PRODUCTS(PLANE(p, strip, at), Y10); VPADDW Y10, sum, sum; VPADDW Y11, sum, sum

#define PLANE4(EACH, ADD, p) QUAD(p, Y8); QUAD(p+4, Y9); EACH(ADD, p)
#define SUMS4(EACH) PLANE4(EACH, FIRST4, 0); PLANE4(EACH, MORE4, 1); PLANE4(EACH, MORE4, 2); PLANE4(EACH, MORE4, 3)

// A pair of 8-bit products fits 16 bits only if the unsigned side is below 128. So that side is the inputs'
// magnitudes, and the codes of negative inputs are inverted. That is one less than negating them, which
// inputGroup.negatives makes up for.
#define BYTE_PRODUCTS(codes) VPXOR codes, Y9, Y10; VPMADDUBSW Y10, Y8, Y10; VPMADDWD Y13, Y10, Y10

#define FIRST8(p, n, strip, at, sum) BYTE_PRODUCTS(PLANE(p, strip, at)); VPADDD Y10, Y15, sum
#define MORE8(p, n, strip, at, sum)  BYTE_PRODUCTS(PLANE(p, strip, at)); VPADDD Y10, sum, sum

#define PLANE8(EACH, ADD, p) QUAD(p, Y8); VPCMPGTB Y8, Y14, Y9; VPABSB Y8, Y8; EACH(ADD, p)
#define SUMS8(EACH) \
	VPBROADCASTD inputGroup_negatives(DX), Y15;                                                      \
	PLANE8(EACH, FIRST8, 0); PLANE8(EACH, MORE8, 1); PLANE8(EACH, MORE8, 2); PLANE8(EACH, MORE8, 3); \
	PLANE8(EACH, MORE8, 4);  PLANE8(EACH, MORE8, 5); PLANE8(EACH, MORE8, 6); PLANE8(EACH, MORE8, 7)

// These set Y10 to a vector's scales, and Y11 to its bases.
#define HALVES(from, row, n, v) VCVTPH2PS (row*const_halvesBytes+16*n)(from)(AX*2), v
#define FACTORS(row, n, v) \
	VPMOVZXBD (row*const_TileLanes+8*n)(CX)(AX*1), Y12; \
	VCVTDQ2PS Y12, Y12;                                 \
	HALVES(R11, row, n, v);                             \
	VMULPS    Y12, v, v

#define SYMMETRIC(n) HALVES(CX, 0, n, Y10); VMULPS Y15, Y10, Y11
#define AFFINE(n)    HALVES(CX, 0, n, Y10); HALVES(CX, 1, n, Y11)
#define NESTED(n)    FACTORS(0, n, Y10); FACTORS(1, n, Y11)

// These add a vector's sums to c by the operations of WITH_BASE and SCALED in product_amd64.h.
#define ADD_SCALED(n, sum, to) \
	VCVTDQ2PS   sum, sum;     \
	VMULPS      Y10, Y8, Y10; \
	VFMADD213PS to, Y10, sum; \
	VMOVUPS     sum, (32*n)(BX)

#define FINISH4(SCALING, n, strip, at, sum) \
	SCALING(n);                      \
	VPMADDWD    Y13, sum, sum;       \
	VFMADD213PS (32*n)(BX), Y9, Y11; \
	ADD_SCALED(n, sum, Y11)

#define FINISH8(unused, n, strip, at, sum) HALVES(CX, 0, n, Y10); ADD_SCALED(n, sum, (32*n)(BX))

#define ROW4(EACH, SCALING) \
	SUMS4(EACH);                           \
	VBROADCASTSS inputGroup_scale(DX), Y8; \
	VBROADCASTSS inputGroup_total(DX), Y9; \
	EACH(FINISH4, SCALING)

#define ROW8(EACH, unused) SUMS8(EACH); VBROADCASTSS inputGroup_scale(DX), Y8; EACH(FINISH8, 0)

// GROUPS is the whole loop for one coding and width. Prefetching the codes would disturb the hardware prefetcher.
#define GROUPS(group, row, bits, ROW, EACH, SCALING) \
	PCALIGN    $64;                            \
group:                                         \
	PREFETCHT0 SCALES_AHEAD(CX)(AX*2);         \
	PREFETCHT0 (SCALES_AHEAD+64)(CX)(AX*2);    \
	MOVQ       R8, DX;                         \
	MOVQ       product_c(DI), BX;              \
row:                                           \
	ROW(EACH, SCALING);                        \
	ADDQ       $(4*const_TileLanes), BX;       \
	ADDQ       $inputGroup__size, DX;          \
	CMPQ       DX, R9;                         \
	JNE        row;                            \
	ADDQ       $(bits*const_planeBytes), SI;   \
	ADDQ       $(bits*const_planeBytes), R12;  \
	ADDQ       $(bits*const_planeBytes), R13;  \
	ADDQ       $(bits*const_planeBytes), R14;  \
	ADDQ       format_groupBytes(DI), CX;      \
	ADDQ       product_xStride(DI), R8;        \
	ADDQ       product_xStride(DI), R9;        \
	DECQ       R10;                            \
	JNZ        group;                          \
	VZEROUPPER;                                \
	RET

#define SCALES_AHEAD 1024 // bytes

// func rowProductAVX2(p *product)
TEXT ·rowProductAVX2(SB), NOSPLIT, $0-8
	MOVQ   p+0(FP), DI
	MOVQ   product_from(DI), AX
	MOVQ   product_stripStride(DI), BX
	MOVQ   AX, SI
	SHRQ   $4, SI // its strip
	IMULQ  BX, SI
	ADDQ   product_planes(DI), SI
	LEAQ   (SI)(BX*1), R12
	LEAQ   (SI)(BX*2), R13
	LEAQ   (R12)(BX*2), R14
	MOVQ   product_nest(DI), R11
	MOVQ   format_headerBytes(DI), CX
	ADDQ   R11, CX
	MOVQ   product_groups(DI), R10
	MOVQ   product_x(DI), R8
	IMUL3Q $inputGroup__size, product_rows(DI), R9
	ADDQ   R8, R9
	MOVQ   product_to(DI), DX
	SUBQ   AX, DX

	VMOVUPS ·constants+constantTable_wordOnes(SB), Y13
	CMPQ    format_bits(DI), $8
	JEQ     bits8

	VMOVUPS      ·constants+constantTable_nibbles(SB), Y14
	VBROADCASTSS product_lessZero(DI), Y15
	CMPQ         DX, $const_TileLanes
	JNE          half4
	CMPQ         format_scaling(DI), $const_affine
	JEQ          affine
	JGT          nested
	GROUPS(symmetric, symmetricRow, 4, ROW4, WHOLE, SYMMETRIC)
	GROUPS(affine, affineRow, 4, ROW4, WHOLE, AFFINE)
	GROUPS(nested, nestedRow, 4, ROW4, WHOLE, NESTED)

half4:
	CMPQ format_scaling(DI), $const_affine
	JEQ  halfAffine
	JGT  halfNested
	GROUPS(halfSymmetric, halfSymmetricRow, 4, ROW4, HALF, SYMMETRIC)
	GROUPS(halfAffine, halfAffineRow, 4, ROW4, HALF, AFFINE)
	GROUPS(halfNested, halfNestedRow, 4, ROW4, HALF, NESTED)

bits8:
	VPXOR Y14, Y14, Y14
	CMPQ  DX, $const_TileLanes
	JNE   half8
	GROUPS(whole8, wholeRow8, 8, ROW8, WHOLE, 0)
	GROUPS(half8, halfRow8, 8, ROW8, HALF, 0)
