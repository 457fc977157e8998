// The body of the kernels in rowproduct_amd64.s, which has the register map. It is included once for each width.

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
	IMUL3Q $const_planeBytes, format_bits(DI), R15
	MOVQ   product_nest(DI), R11
	MOVQ   format_headerBytes(DI), CX
	ADDQ   R11, CX
	MOVQ   product_groups(DI), R10
	MOVQ   product_x(DI), R8
	IMUL3Q $inputGroup__size, product_rows(DI), R9
	ADDQ   R8, R9

	VMOVUPS      ·constants+constantTable_wordOnes(SB), Y13
	VMOVUPS      ·constants+constantTable_nibbles(SB), Y14
	VBROADCASTSS product_lessZero(DI), Y15

	MOVB product_coding(DI), DX
	CMPB DX, $const_Symmetric4; JEQ symmetric4
	CMPB DX, $const_Symmetric8; JEQ symmetric8
	CMPB DX, $const_Nested4;    JEQ nested4
	CMPB DX, $const_Halved6;    JEQ halved6
	CMPB DX, $const_Nested5;    JEQ nested5
	CMPB DX, $const_Symmetric5; JEQ symmetric5
	CMPB DX, $const_Affine4;    JEQ affine4
	CMPB DX, $const_MXFP4;      JEQ mxfp4
	CMPB DX, $const_IQ4NL;      JEQ iq4nl

	GROUPS(iq4xs, iq4xsRow, ROW(SUM_WIDE_LEVELS, SCALED, FACTORED_SCALES))
	GROUPS(iq4nl, iq4nlRow, ROW(SUM_WIDE_LEVELS, SCALED, PLAIN_SCALES))
	GROUPS(mxfp4, mxfp4Row, ROW(SUM_NARROW_LEVELS, WITH_BASE, EXPONENTIAL))
	GROUPS(affine4, affine4Row, ROW(SUM_NIBBLES, WITH_BASE, AFFINE))
	GROUPS(symmetric5, symmetric5Row, ROW(SUM_FIVES, WITH_BASE, SYMMETRIC))
	GROUPS(nested5, nested5Row, ROW(SUM_FIVES, WITH_BASE, NESTED))
	GROUPS(halved6, halved6Row, ROW_OF_SIXES)
	GROUPS(nested4, nested4Row, ROW(SUM_NIBBLES, WITH_BASE, NESTED))
	GROUPS(symmetric8, symmetric8Row, ROW(SUM_BYTES, SCALED, PLAIN_SCALES))
	GROUPS(symmetric4, symmetric4Row, ROW(SUM_NIBBLES, WITH_BASE, SYMMETRIC))
