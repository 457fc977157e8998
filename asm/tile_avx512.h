// The body of the tile kernel for AVX-512, included once per stored type with
// WIDEN and PREFETCH defined. Its twin is tileGo.
//
//	SI       the current run      AX       offset of b[k] in the strips
//	R8-R11   its strips           DX       &a[0][k]
//	BX, CX   run.following        R12, R13, DI   1, 3 and 5 times the stride of a
//	R14      the streams' cursor  R15      a stream
//
//	Z0-Z23   sums, four to a row  Z24-Z27  b[k]     Z28  a[row][k]

	LOAD_STREAMS
	IMULQ $PREFETCH_STRIPS, AX
	MOVQ  AX, STEP

	MOVQ runs_base+8(FP), SI
	MOVQ runs_len+16(FP), AX
	MOVQ AX, RUNS_LEFT
	MOVQ t+0(FP), DI
	MOVQ tile_bStride(DI), AX
	MOVQ AX, STRIDE_OF_B
	CMPB tile_resume(DI), $0
	JNE  resume
	EACH_ROW_OF_C(ZERO_ROW, next)

resume:
	EACH_ROW_OF_C(LOAD_ROW, next)

next:
	MOVQ t+0(FP), DI
	MOVQ (run_strips+0)(SI), R8
	MOVQ (run_strips+8)(SI), R9
	MOVQ (run_strips+16)(SI), R10
	MOVQ (run_strips+24)(SI), R11
	BOUND_A
	MOVQ CX, END_OF_A
	MOVQ (run_following+0)(SI), BX
	MOVQ (run_following+8)(SI), CX
	ADDQ R8, BX
	ADDQ R10, CX
	MOVQ tile_rows(DI), AX
	LEAQ (R12)(R12*4), DI
	JUMP_BY_ROWS(AX)

	DEPTH_LOOP(rows1, loop1, ROWS1)
	DEPTH_LOOP(rows2, loop2, ROWS2)
	DEPTH_LOOP(rows3, loop3, ROWS3)
	DEPTH_LOOP(rows4, loop4, ROWS4)
	DEPTH_LOOP(rows5, loop5, ROWS5)
	DEPTH_LOOP(rows6, loop6, ROWS6)

summed:
	ADDQ $run__size, SI
	DECQ RUNS_LEFT
	JNZ  next

	MOVQ t+0(FP), DI
	EACH_ROW_OF_C(STORE_ROW, done)

done:
	SAVE_CURSOR
	VZEROUPPER
	RET
