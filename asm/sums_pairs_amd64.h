// The sums of product_amd64.h without VNNI. VPMADDUBSW adds pairs of products in
// 16 bits, where there is room for 8 quads of 4-bit codes, 4 of 5 bits or 2 of 6.

#define PAIRS(q, w, sum)      INPUTS(q, sum); VPMADDUBSW sum, w, sum
#define MORE_PAIRS(q, w, sum) PAIRS(q, w, T2); VPADDW T2, sum, sum
#define WIDEN_PAIRS(sum)      VPMADDWD ONES, sum, sum

#define TWO_QUADS(q, w0, w1, sum) PAIRS(q, w0, sum); MORE_PAIRS((q+1), w1, sum)
#define FOUR_QUADS(q, w0, w1, w2, w3, sum) \
	TWO_QUADS(q, w0, w1, sum); MORE_PAIRS((q+2), w2, sum); MORE_PAIRS((q+3), w3, sum)

#define SUM_NIBBLES(w0, w1, w2, w3, w4, w5, w6, w7, sum) \
	FOUR_QUADS(0, w0, w1, w2, w3, sum); \
	FOUR_QUADS(4, w4, w5, w6, w7, T1);  \
	VPADDW T1, sum, sum;                \
	WIDEN_PAIRS(sum)

#define SUM4 SUM_NIBBLES(W0, W1, W2, W3, W4, W5, W6, W7, T0)

#define SUM5 \
	FOUR_QUADS(0, W0, W1, W2, W3, T0); WIDEN_PAIRS(T0); \
	FOUR_QUADS(4, W4, W5, W6, W7, T1); WIDEN_PAIRS(T1); \
	VPADDD T1, T0, T0

#define HALF6(q, w0, w1, w2, w3, sum) \
	TWO_QUADS(q, w0, w1, sum);    WIDEN_PAIRS(sum); \
	TWO_QUADS((q+2), w2, w3, T3); WIDEN_PAIRS(T3);  \
	VPADDD T3, sum, sum

#define SUM6 HALF6(0, W0, W1, W2, W3, T0); HALF6(4, W4, W5, W6, W7, T1)
