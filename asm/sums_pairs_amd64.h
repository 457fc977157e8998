// The sums of product_amd64.h without VNNI. VPMADDUBSW adds pairs of products in
// 16 bits, where there is room for 8 quads of 4-bit codes, 4 of 5 bits, 2 of 6 or 1 of 7.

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

#define HALVES5 \
	FOUR_QUADS(0, W0, W1, W2, W3, T0); WIDEN_PAIRS(T0); \
	FOUR_QUADS(4, W4, W5, W6, W7, T1); WIDEN_PAIRS(T1)

#define SUM5 HALVES5; VPADDD T1, T0, T0

#define HALF6(q, w0, w1, w2, w3, sum) \
	TWO_QUADS(q, w0, w1, sum);    WIDEN_PAIRS(sum); \
	TWO_QUADS((q+2), w2, w3, T3); WIDEN_PAIRS(T3);  \
	VPADDD T3, sum, sum

#define HALVES6 HALF6(0, W0, W1, W2, W3, T0); HALF6(4, W4, W5, W6, W7, T1)

#define ONE_QUAD(q, w, sum)  PAIRS(q, w, sum); WIDEN_PAIRS(sum)
#define NEXT_QUAD(q, w, sum) ONE_QUAD(q, w, T2); VPADDD T2, sum, sum

#define HALVES7 \
	ONE_QUAD(0, W0, T0); NEXT_QUAD(1, W1, T0); NEXT_QUAD(2, W2, T0); NEXT_QUAD(3, W3, T0); \
	ONE_QUAD(4, W4, T1); NEXT_QUAD(5, W5, T1); NEXT_QUAD(6, W6, T1); NEXT_QUAD(7, W7, T1)

// The sums of batch_amd64.h.
#define FIRST_NARROW(q, r, left, right) \
	VPBROADCASTD ROW_QUAD(r, q), T2; \
	VPMADDUBSW   T2, LEFT, left;     \
	VPMADDUBSW   T2, RIGHT, right

#define MORE_NARROW(q, r, left, right) FIRST_NARROW(q, r, T0, T1); VPADDW T0, left, left; VPADDW T1, right, right
#define END_NARROW(sum)                WIDEN_PAIRS(sum)
