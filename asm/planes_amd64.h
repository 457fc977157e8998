// Macros for planes of codes, shared by all variants of product_amd64.h.

// SCALES_AHEAD is the prefetch distance for scales, in bytes.
#define SCALES_AHEAD 2048

#define PLANE(p)         (p*const_planeBytes)(SI)
#define LOAD_PLANE(p, v) VMOVUPS PLANE(p), v

#define EACH_PLANE(OP) OP(0, W0); OP(1, W1); OP(2, W2); OP(3, W3); OP(4, W4); OP(5, W5); OP(6, W6); OP(7, W7)

#define MASK_NIBBLES             VMOVUPS ·constants+constantTable_nibbles(SB), T3
#define SPLIT_NIBBLES(low, high) VPSRLW $4, low, high; AND T3, low, low; AND T3, high, high

// LOAD_UNSIGNED adds 128 to a plane of signed codes. inputGroup.offset corrects for that.
#define LOAD_UNSIGNED(p, w) LOAD_PLANE(p, w); VPADDB ·constants+constantTable_signs(SB), w, w

// INPUTS puts quad q of the row's codes in every lane.
#define INPUTS(q, v) VPBROADCASTD (inputGroup_codes+4*q)(DX), v
