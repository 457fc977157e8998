// The body of the tile kernel for AVX2, included once per stored type with
// WIDEN and SIZE defined. Sixteen registers hold the sums of one strip, so the
// strips take turns. Its twin is tileGo.
//
//	SI   the current run           R9   the current strip, 0 to 3
//	R8   &b[k] in the strip        R10  runs left
//	BX   stride of b               R11  the strip in row 0 of c
//	R14  what to prefetch          DX   &a[0][k]
//	R12, R13, DI   1, 3 and 5 times the stride of a     CX  where DX ends
//
//	Y0-Y11  sums, two to a row     Y12, Y13  b[k]       Y14  a[row][k]

	MOVQ t+0(FP), DI
	MOVQ tile_bStride(DI), BX
	MOVQ tile_c(DI), R11
	XORQ R9, R9

strip:
	MOVQ runs_base+8(FP), SI
	MOVQ runs_len+16(FP), R10
	CMPB tile_resume(DI), $0
	JNE  resume
	EACH_ROW_OF_C(ZERO_ROW, next)

resume:
	EACH_ROW_OF_C(LOAD_ROW, next)

next:
	MOVQ run_strips(SI)(R9*8), R8

	// Each strip prefetches its quarter of what lies ahead.
	MOVQ  run_depth(SI), R14
	IMULQ R9, R14
	IMULQ $(16*SIZE), R14
	ADDQ  run_ahead(SI), R14
	TOUCH_FAR

	BOUND_A
	MOVQ tile_rows(DI), AX
	LEAQ (R12)(R12*4), DI
	JUMP_BY_ROWS(AX)

	DEPTH_LOOP(rows1, ROWS1)
	DEPTH_LOOP(rows2, ROWS2)
	DEPTH_LOOP(rows3, ROWS3)
	DEPTH_LOOP(rows4, ROWS4)
	DEPTH_LOOP(rows5, ROWS5)
	DEPTH_LOOP(rows6, ROWS6)

summed:
	MOVQ t+0(FP), DI
	ADDQ $run__size, SI
	DECQ R10
	JNZ  next
	EACH_ROW_OF_C(STORE_ROW, stored)

stored:
	ADDQ tile_cStrip(DI), R11
	INCQ R9
	CMPQ R9, $const_tileStrips
	JLT  strip
	VZEROUPPER
	RET
