// The prefetching and registers of product_amd64.h in AVX-512.

#define LANES 16
#define AND VPANDD
#define OR  VPORD
#define BROADCAST_16_BYTES VBROADCASTI32X4

// The prefetch distances for codes, in bytes: FAR into the L2 cache, and NEAR into L1.
#define FAR  3072
#define NEAR 512

#define EACH_STRIP(OP, at) OP (at)(BX); OP (at)(BX)(DX*1); OP (at)(BX)(DX*2); OP (at)(BX)(R15*1)
#define PREFETCH_LINES(at) EACH_STRIP(PREFETCHT1, FAR+at); EACH_STRIP(PREFETCHT0, NEAR+at)

// PREFETCH_CODES takes a quarter of a group's planes from all four strips, which
// memory delivers faster than all from the one that is being read.
#define PREFETCH_CODES \
	MOVQ  AX, BX;                      \
	IMULQ R13, BX;                     \
	ADDQ  product_planes(DI), BX;      \
	MOVQ  product_stripStride(DI), DX; \
	LEAQ  (DX)(DX*2), R15;             \
	PREFETCH_LINES(0);                 \
	CMPQ  R13, $4;                     \
	JLE   prefetched;                  \
	PREFETCH_LINES(const_planeBytes);  \
prefetched:

#define W0 Z0
#define W1 Z1
#define W2 Z2
#define W3 Z3
#define W4 Z4
#define W5 Z5
#define W6 Z6
#define W7 Z7
#define SCALE   Z8
#define OTHER   Z9
#define T0      Z10
#define T1      Z11
#define T2      Z12
#define ONES    Z13
#define T3      Z14
#define ZERO    Z15

#define BATCH_ROWS const_batchRowsAVX512
#define EACH_BATCH_ROW(OP, q) \
	OP(q, 0, Z16, Z17); OP(q, 1, Z18, Z19); OP(q, 2, Z20, Z21); OP(q, 3, Z22, Z23); \
	OP(q, 4, Z24, Z25); OP(q, 5, Z26, Z27); OP(q, 6, Z28, Z29); OP(q, 7, Z30, Z31)
