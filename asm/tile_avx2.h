// The body of the tile kernel for AVX2, included once per stored type with
// WIDEN, PREFETCH and SIZE defined. Sixteen registers hold the sums of one strip,
// or of two for up to 3 rows, so it takes several passes. Its twin is tileGo.
//
//	SI   the current run            R9   the current strip, 0 to 3
//	R8   &b[k] in the strip         R10  runs left
//	R15  see below                  R11  the strip in row 0 of c
//	BX   stride of b                DX   &a[0][k]
//	R14  the streams' cursor        CX   where DX ends
//	AX   a stream                   R12, R13, DI  1, 3 and 5 times the stride of a
//
//	4 to 6 rows:  Y0-Y11  sums, two to a row     Y12, Y13  b[k]          Y14  a[row][k]
//	              R15     b[k] in the following run
//	1 to 3 rows:  Y0-Y11  sums, four to a row    Y12-Y14   a[row][k]     Y15  b[k]
//	              R13     b[k] in the following run                      R15  b[k] in the next strip

	MOVQ t+0(FP), DI
	MOVQ tile_bStride(DI), BX
	MOVQ tile_c(DI), R11
	XORQ R9, R9

	LOAD_STREAMS
	IMULQ $PREFETCH_STRIPS, AX
	MOVQ  AX, STEP

strip:
	MOVQ runs_base+8(FP), SI
	MOVQ runs_len+16(FP), R10
	CMPB tile_resume(DI), $0
	JNE  resume
	EACH_ROW_OF_C(ZERO_STRIP, next, zeroWide)

resume:
	EACH_ROW_OF_C(LOAD_STRIP, next, loadWide)

next:
	MOVQ run_strips(SI)(R9*8), R8
	MOVQ (run_strips+8)(SI)(R9*8), R15

	BOUND_A
	TESTB $1, run_depth(SI)
	JZ    even
	SUBQ  $4, DX // as if there were a k before the first
	SUBQ  BX, R8
	SUBQ  BX, R15

even:
	MOVQ tile_rows(DI), AX
	LEAQ (R12)(R12*4), DI
	JUMP_BY_ROWS(AX)

	DEPTH_LOOP(rows1, loop1, half1, ROWS1, WIDE_START, PREFETCH, WIDE)
	DEPTH_LOOP(rows2, loop2, half2, ROWS2, WIDE_START, PREFETCH, WIDE)
	DEPTH_LOOP(rows3, loop3, half3, ROWS3, WIDE_START, PREFETCH, WIDE)
	DEPTH_LOOP(rows4, loop4, half4, ROWS4, NARROW_START, PREFETCH, NARROW)
	DEPTH_LOOP(rows5, loop5, half5, ROWS5, NARROW_START, PREFETCH, NARROW)

rows6:
	CMPQ STEP, $0 // as in most tiles of a prefill
	JEQ  resting
	DEPTH_LOOP(prefetching, loop6, half6, ROWS6, NARROW_START, PREFETCH, NARROW)
	DEPTH_LOOP(resting, restingLoop, restingHalf, ROWS6, NOTHING, NOTHING, NOTHING)

summed:
	MOVQ t+0(FP), DI
	ADDQ $run__size, SI
	DECQ R10
	JNZ  next
	EACH_ROW_OF_C(STORE_STRIP, stored, storeWide)

stored:
	ADDQ tile_cStrip(DI), R11
	INCQ R9
	CMPQ tile_rows(DI), $WIDE_ROWS
	JGT  advanced
	ADDQ tile_cStrip(DI), R11
	INCQ R9

advanced:
	MOVQ tile_spareStrips(DI), AX
	ADDQ R9, AX
	CMPQ AX, $const_tileStrips
	JLT  strip
	SAVE_CURSOR
	VZEROUPPER
	RET
