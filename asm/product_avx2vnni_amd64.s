// The kernel of product_amd64.h for AVX2 with AVX-VNNI.

#include "textflag.h"
#include "go_asm.h"
#include "product_avx2.h"
#include "planes_amd64.h"

// The assembler lacks the VEX form of VPDPBUSD Y12, Yw, Ysum. The prefix has some bits of the numbers, inverted.
#define VPDPBUSD_Y12(w, sum) \
	BYTE $0xc4; BYTE $(0xc2-16*((sum)&8)); BYTE $(0x7d-8*(w)); BYTE $0x50; BYTE $(0xc4+8*((sum)&7))

// Quad q is in Yq, and T0 to T2 are Y10 to Y12. In a tile the quads are in Y8 and Y9, and the sums from Y0 on.
#define ADD_QUAD_TO_T0(q, w)           INPUTS(q, T2); VPDPBUSD_Y12(q, 10)
#define ADD_QUAD_TO_T1(q, w)           INPUTS(q, T2); VPDPBUSD_Y12(q, 11)
#define MORE_NARROW(q, r, left, right) VPBROADCASTD ROW_QUAD(r, q), T2; VPDPBUSD_Y12(8, 2*r); VPDPBUSD_Y12(9, 2*r+1)
#include "sums_vnni_amd64.h"

#define PRODUCT ·productAVX2VNNI
#include "product_amd64.h"
