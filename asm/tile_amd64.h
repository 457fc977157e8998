// What the tile kernels of both tiers share.

// BOUND_A sets DX and CX to the ends of the current run in row 0 of a, and R12
// and R13 to 1 and 3 times its stride. DI holds the tile and SI the run.
#define BOUND_A \
	MOVQ tile_a(DI), DX;        \
	MOVQ run_first(SI), CX;     \
	LEAQ (DX)(CX*4), DX;        \
	MOVQ run_depth(SI), CX;     \
	LEAQ (DX)(CX*4), CX;        \
	MOVQ tile_aStride(DI), R12; \
	LEAQ (R12)(R12*2), R13

// The stack frame has a copy of the streams' starts, as no register is free to point
// at them. R14 is their cursor, and STEP is what each prefetch adds to it.
#define STARTS    starts-64(SP)
#define STEP      step-72(SP)
#define RUNS_LEFT runsLeft-80(SP)

// LOAD_STREAMS copies the starts and the cursor, and leaves the pace in AX.
#define LOAD_STREAMS \
	MOVQ    ahead+32(FP), AX;            \
	VMOVUPS streams_starts(AX), Y0;      \
	VMOVUPS (streams_starts+32)(AX), Y1; \
	VMOVUPS Y0, STARTS;                  \
	VMOVUPS Y1, starts-32(SP);           \
	MOVQ    streams_cursor(AX), R14;     \
	MOVQ    streams_pace(AX), AX

#define SAVE_CURSOR MOVQ ahead+32(FP), AX; MOVQ R14, streams_cursor(AX)

// PREFETCH_LINE prefetches a line of the stream that the cursor selects. It clobbers r.
#define PREFETCH_LINE(r) \
	MOVL       R14, r;         \
	ANDL       $56, r;         \
	MOVQ       STARTS(r*1), r; \
	PREFETCHT1 (r)(R14*1);     \
	ADDQ       STEP, R14

// The six rows of a, at the current k.
#define A0 (DX)
#define A1 (DX)(R12*1)
#define A2 (DX)(R12*2)
#define A3 (DX)(R13*1)
#define A4 (DX)(R12*4)
#define A5 (DX)(DI*1)

// JUMP_BY_ROWS goes to the loop for n rows. For one row it falls through.
#define JUMP_BY_ROWS(n) \
	CMPQ n, $5; JGT rows6; JEQ rows5; \
	CMPQ n, $3; JGT rows4; JEQ rows3; \
	CMPQ n, $2; JEQ rows2

// NEXT_ROW_OF_C moves DX down a row, or leaves once CX rows are done.
#define NEXT_ROW_OF_C(exit) \
	DECQ CX; JZ exit; ADDQ tile_cStride(DI), DX

// These convert one vector of stored numbers to float32.
#define WIDEN_F16(src, dst)  VCVTPH2PS src, dst
#define WIDEN_BF16(src, dst) VPMOVZXWD src, dst; VPSLLD $16, dst, dst
#define WIDEN_F32(src, dst)  VMOVUPS src, dst
#define WIDEN_Q8(src, dst)   VPMOVSXBD src, dst; VCVTDQ2PS dst, dst
