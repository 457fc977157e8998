// The kernel of product_amd64.h for AVX-512 without VNNI.

#include "textflag.h"
#include "go_asm.h"
#include "product_avx512.h"
#include "planes_amd64.h"
#include "sums_pairs_amd64.h"

// A pair of unsigned 8-bit products would overflow. So a code is taken as two
// nibbles, the high ones in Z16 to Z23.
#define UNPACK8    EACH_PLANE(LOAD_UNSIGNED); SPLIT_BYTES
#define TO_LEVELS8 TO_LEVELS; SPLIT_BYTES
#define SPLIT_BYTES \
	MASK_NIBBLES;                                                                                   \
	SPLIT_NIBBLES(W0, Z16); SPLIT_NIBBLES(W1, Z17); SPLIT_NIBBLES(W2, Z18); SPLIT_NIBBLES(W3, Z19); \
	SPLIT_NIBBLES(W4, Z20); SPLIT_NIBBLES(W5, Z21); SPLIT_NIBBLES(W6, Z22); SPLIT_NIBBLES(W7, Z23)

#define SUM8 \
	SUM4;                                                     \
	SUM_NIBBLES(Z16, Z17, Z18, Z19, Z20, Z21, Z22, Z23, Z24); \
	VPSLLD      $4, Z24, Z24;                                 \
	VPADDD      Z24, T0, T0;                                  \
	VPADDD.BCST inputGroup_offset(DX), T0, T0

// Without VNNI, sums of 8-bit codes would fill too many registers, so they are never batched.
#define STASH_WIDE UNDEF
#define LOAD_WIDE(q)
#define FIRST_WIDE(q, r, left, right)
#define MORE_WIDE(q, r, left, right)

#define PRODUCT ·productAVX512
#include "product_amd64.h"
