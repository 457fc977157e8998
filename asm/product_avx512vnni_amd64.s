// The kernel of product_amd64.h for AVX-512 with VNNI.

#include "textflag.h"
#include "go_asm.h"
#include "product_avx512.h"
#include "planes_amd64.h"

#define ADD_QUAD_TO_T0(q, w) VPDPBUSD.BCST (inputGroup_codes+4*q)(DX), w, T0
#define ADD_QUAD_TO_T1(q, w) VPDPBUSD.BCST (inputGroup_codes+4*q)(DX), w, T1
#define MORE_NARROW(q, r, left, right) VPBROADCASTD ROW_QUAD(r, q), T2; VPDPBUSD T2, LEFT, left; VPDPBUSD T2, RIGHT, right
#include "sums_vnni_amd64.h"

#define PRODUCT ·productAVX512VNNI
#include "product_amd64.h"
