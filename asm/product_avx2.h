// The registers of product_amd64.h in AVX2.

#define LANES 8
#define AND VPAND
#define OR  VPOR
#define BROADCAST_16_BYTES VBROADCASTI128

// No software prefetch: Zen 3's hardware prefetcher is faster without it, and Zen 4 gains nothing.
#define PREFETCH_CODES

#define W0 Y0
#define W1 Y1
#define W2 Y2
#define W3 Y3
#define W4 Y4
#define W5 Y5
#define W6 Y6
#define W7 Y7
#define SCALE   Y8
#define OTHER   Y9
#define T0      Y10
#define T1      Y11
#define T2      Y12
#define ONES    Y13
#define T3      Y14
#define ZERO    Y15

// A tile has its sums where the codes were.
#define BATCH_ROWS const_batchRowsAVX2
#define EACH_BATCH_ROW(OP, q) OP(q, 0, Y0, Y1); OP(q, 1, Y2, Y3); OP(q, 2, Y4, Y5); OP(q, 3, Y6, Y7)
