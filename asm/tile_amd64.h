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

// TOUCH_FAR starts the processor's own prefetcher on a page that is needed later.
#define TOUCH_FAR \
	MOVQ run_far(SI), AX; \
	PREFETCHT1 (AX); PREFETCHT1 64(AX); PREFETCHT1 128(AX); PREFETCHT1 192(AX)

// The six rows of a, at the current k.
#define A0 (DX)
#define A1 (DX)(R12*1)
#define A2 (DX)(R12*2)
#define A3 (DX)(R13*1)
#define A4 (DX)(R12*4)
#define A5 (DX)(DI*1)

// JUMP_BY_ROWS goes to the loop for n rows; that for one row must follow it.
#define JUMP_BY_ROWS(n) \
	CMPQ n, $5; JGT rows6; JEQ rows5; \
	CMPQ n, $3; JGT rows4; JEQ rows3; \
	CMPQ n, $2; JEQ rows2

// NEXT_ROW_OF_C moves DX down a row, or leaves once CX rows are done.
#define NEXT_ROW_OF_C(exit) \
	DECQ CX; JZ exit; ADDQ tile_cStride(DI), DX

// Eight or sixteen stored numbers become float32.
#define WIDEN_F16(src, dst)  VCVTPH2PS src, dst
#define WIDEN_BF16(src, dst) VPMOVZXWD src, dst; VPSLLD $16, dst, dst
#define WIDEN_F32(src, dst)  VMOVUPS src, dst
#define WIDEN_Q8(src, dst)   VPMOVSXBD src, dst; VCVTDQ2PS dst, dst
