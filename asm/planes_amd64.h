// Macros for planes of codes, shared by all variants of product_amd64.h.

// SCALES_AHEAD is the prefetch distance for scales, in bytes.
#define SCALES_AHEAD 2048

#define PLANE(p)         (p*const_planeBytes)(SI)
#define LOAD_PLANE(p, v) VMOVUPS PLANE(p), v

#define EACH_PLANE(OP) OP(0, W0); OP(1, W1); OP(2, W2); OP(3, W3); OP(4, W4); OP(5, W5); OP(6, W6); OP(7, W7)

// SPLIT takes two fields of a byte apart, with the mask that MASK has put in T2.
#define MASK(name)               VMOVUPS ·constants+name(SB), T2
#define SPLIT(by, low, high)     VPSRLW $by, low, high; AND T2, low, low; AND T2, high, high
#define MASK_NIBBLES             MASK(constantTable_nibbles)
#define SPLIT_NIBBLES(low, high) SPLIT(4, low, high)

// LOOK_UP replaces codes by their levels, which LOAD_LEVELS has put in T2.
#define LOAD_LEVELS   BROADCAST_16_BYTES format_levels(DI), T2
#define LOOK_UP(p, w) VPSHUFB w, T2, w
#define TO_LEVELS     LOAD_LEVELS; EACH_PLANE(LOOK_UP)

// LOAD_UNSIGNED adds 128 to a plane of signed codes. inputGroup.offset corrects for that.
#define LOAD_UNSIGNED(p, w) LOAD_PLANE(p, w); VPADDB ·constants+constantTable_signs(SB), w, w

// INPUTS puts quad q of the row's codes in every lane.
#define INPUTS(q, v) VPBROADCASTD (inputGroup_codes+4*q)(DX), v
