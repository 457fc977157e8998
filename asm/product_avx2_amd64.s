// The kernel of product_amd64.h for AVX2.

#include "textflag.h"
#include "go_asm.h"
#include "product_avx2.h"
#include "planes_amd64.h"
#include "sums_pairs_amd64.h"

// A pair of unsigned 8-bit products would overflow. So the registers hold the
// codes' magnitudes, and their signs are applied to the inputs. R15 points to planes with those signs.
#define LOAD_MAGNITUDES(p, w) VPABSB PLANE(p), w
#define UNPACK8               EACH_PLANE(LOAD_MAGNITUDES); MOVQ SI, R15

// Signed levels get such planes on the stack.
#define SIGNS(p)         (p*const_planeBytes)(R15)
#define KEEP_SIGNS(p, w) LOOK_UP(p, w); VMOVDQU w, SIGNS(p); VPABSB w, w
#define TO_LEVELS8 \
	LOAD_LEVELS;                                       \
	VPXOR ·constants+constantTable_signs(SB), T2, T2;  \
	LEAQ  31(SP), R15;                                 \
	ANDQ  $-32, R15;                                   \
	EACH_PLANE(KEEP_SIGNS)

#define SIGNED_QUAD(q, w, sum) \
	INPUTS(q, sum);                \
	VPSIGNB    SIGNS(q), sum, sum; \
	VPMADDUBSW sum, w, sum;        \
	WIDEN_PAIRS(sum)

#define MORE_SIGNED(q, w) SIGNED_QUAD(q, w, T2); VPADDD T2, T0, T0

#define SUM8 \
	SIGNED_QUAD(0, W0, T0); MORE_SIGNED(1, W1); MORE_SIGNED(2, W2); MORE_SIGNED(3, W3); \
	MORE_SIGNED(4, W4);     MORE_SIGNED(5, W5); MORE_SIGNED(6, W6); MORE_SIGNED(7, W7)

// A tile inverts the inputs of negative codes instead, as XOR runs on more ports than VPSIGNB. That is one
// less than negating them, so its sums start at the sum of those codes' magnitudes. Masks are in the spare slots.
#define STASH_MASK(q, w) \
	VPCMPGTB   SIGNS(q), T3, T2;            \
	VMOVDQU    T2, SLOT(SPARE_SLOTS+q)(BX); \
	VPMADDUBSW T2, w, T2;                   \
	VPSUBW     T2, T0, T0

#define STASH_WIDE \
	VPXOR T0, T0, T0;       \
	VPXOR T3, T3, T3;       \
	EACH_PLANE(STASH_MASK); \
	WIDEN_PAIRS(T0);        \
	STASH_QUAD(OTHER_SLOT, T0)

#define LOAD_WIDE(q) LOAD_SLOT(SPARE_SLOTS+q, T0, T1)

// WIDE_PRODUCTS leaves a row's products with a quad in T3 and ZERO.
#define WIDE_PRODUCTS(q, r) \
	VPBROADCASTD ROW_QUAD(r, q), T2; \
	VPXOR        T2, T0, T3;         \
	VPXOR        T2, T1, ZERO;       \
	VPMADDUBSW   T3, LEFT, T3;       \
	VPMADDUBSW   ZERO, RIGHT, ZERO;  \
	WIDEN_PAIRS(T3);                 \
	WIDEN_PAIRS(ZERO)

#define MORE_WIDE(q, r, left, right) WIDE_PRODUCTS(q, r); VPADDD T3, left, left; VPADDD ZERO, right, right
#define FIRST_WIDE(q, r, left, right) \
	WIDE_PRODUCTS(q, r);                    \
	VPADDD SLOT(OTHER_SLOT)(R15), T3, left; \
	VPADDD (SLOT(OTHER_SLOT)+4*LANES)(R15), ZERO, right

#define PRODUCT ·productAVX2
#include "product_amd64.h"
