// The kernel of product_amd64.h for AVX2 with AVX-VNNI.

#include "textflag.h"
#include "go_asm.h"
#include "product_avx2.h"
#include "planes_amd64.h"

// The assembler lacks the VEX form of VPDPBUSD Y12, Yw, Ysum, for w < 8 ≤ sum.
#define VPDPBUSD_Y12(w, sum) BYTE $0xc4; BYTE $0x42; BYTE $(0x7d-8*w); BYTE $0x50; BYTE $(0xc4+8*(sum-8))

// Quad q is in Yq, and T0 to T2 are Y10 to Y12.
#define ADD_QUAD_TO_T0(q, w) INPUTS(q, T2); VPDPBUSD_Y12(q, 10)
#define ADD_QUAD_TO_T1(q, w) INPUTS(q, T2); VPDPBUSD_Y12(q, 11)
#include "sums_vnni_amd64.h"

#define PRODUCT ·productAVX2VNNI
#include "product_amd64.h"
