// The body of the tile kernel for NEON, included once per stored type with WIDEN
// defined. Its twin is tileGo.
//
// Four pipes with a latency of four need sixteen independent sums. So one row
// takes all four strips in one pass, two or three rows take two, and more take one.
//
//	R0  the tile           R5  its first strip in row 0 of c    R12  4·k
//	R1  the current run    R6  that strip's number              R13  where R12 ends
//	R2  runs left          R7  stride of b                      R14  the streams' cursor
//	R3  rows               R8-R11   &b[k] in its strips         R15  the streams
//	R4  strips in a pass   R19-R24  the rows of a               R16  their pace
//	R25, R26  the steps through c from one strip of sums to the next, alternating
//
//	V0-V23  sums, row by row    V24-V27  a strip of b[k]    V28-V30  a[row][k]    V31  zero

	MOVD t+0(FP), R0
	MOVD tile_rows(R0), R3
	MOVD tile_bStride(R0), R7
	MOVD tile_c(R0), R5
	MOVD ZR, R6
	CLEAR(v31)

	MOVD ahead+32(FP), R15 // streams.starts is at offset 0.
	MOVD streams_cursor(R15), R14
	MOVD streams_pace(R15), R16

	MOVD tile_a(R0), R19
	MOVD tile_aStride(R0), R8
	ADD  R8, R19, R20
	ADD  R8, R20, R21
	ADD  R8, R21, R22
	ADD  R8, R22, R23
	ADD  R8, R23, R24

	MOVD $4, R4
	MOVD tile_cStrip(R0), R25
	MOVD R25, R26
	CMP  $1, R3
	BEQ  pass
	MOVD $2, R4
	MOVD tile_cStride(R0), R8
	SUB  R25, R8, R26
	CMP  $3, R3
	BLE  pass
	MOVD $1, R4
	MOVD R8, R25
	MOVD R8, R26

pass:
	MOVD  runs_base+8(FP), R1
	MOVD  runs_len+16(FP), R2
	MOVBU tile_resume(R0), R8
	CBNZ  R8, resume
	EACH_OF_C(ZERO_SUMS, next)

resume:
	EACH_OF_C(LOAD_SUMS, next)

next:
	MOVD run_first(R1), R12
	MOVD run_depth(R1), R8
	LSL  $2, R12
	ADD  R8<<2, R12, R13

	// Only a pass of four strips uses R10 and R11, and only a pass of two or four uses R9.
	ADD R6<<3, R1, R8
	LDP (run_strips+16)(R1), (R10, R11)
	LDP run_strips(R8), (R8, R9)

	CMP $5, R3; BGT rows6; BEQ rows5
	CMP $3, R3; BGT rows4; BEQ rows3
	CMP $2, R3; BEQ rows2

	DEPTH_LOOP(rows1, ROWS1)
	DEPTH_LOOP(rows2, ROWS2)
	DEPTH_LOOP(rows3, ROWS3)
	DEPTH_LOOP(rows4, ROWS4)
	DEPTH_LOOP(rows5, ROWS5)
	DEPTH_LOOP(rows6, ROWS6)

summed:
	ADD  $run__size, R1
	SUB  $1, R2
	CBNZ R2, next
	EACH_OF_C(STORE_SUMS, stored)

stored:
	MOVD tile_cStrip(R0), R8
	MADD R4, R5, R8, R5
	ADD  R4, R6
	CMP  $const_tileStrips, R6
	BLT  pass
	MOVD R14, streams_cursor(R15)
	RET
