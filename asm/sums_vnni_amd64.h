// The sums of product_amd64.h with VNNI, whose one instruction adds a quad's
// products to 32 bits. The including file defines it as ADD_QUAD_TO_T0 and _T1.

#define ADD_QUADS \
	VXORPS T1, T1, T1;                            \
	ADD_QUAD_TO_T0(0, W0); ADD_QUAD_TO_T1(4, W4); \
	ADD_QUAD_TO_T0(1, W1); ADD_QUAD_TO_T1(5, W5); \
	ADD_QUAD_TO_T0(2, W2); ADD_QUAD_TO_T1(6, W6); \
	ADD_QUAD_TO_T0(3, W3); ADD_QUAD_TO_T1(7, W7)

#define HALVES7 VXORPS T0, T0, T0; ADD_QUADS
#define HALVES6 HALVES7
#define HALVES5 HALVES7
#define SUM5    HALVES7; VPADDD T1, T0, T0
#define SUM4    SUM5

#define UNPACK8    EACH_PLANE(LOAD_UNSIGNED)
#define TO_LEVELS8 TO_LEVELS
#define SUM8       VPBROADCASTD inputGroup_offset(DX), T0; ADD_QUADS; VPADDD T1, T0, T0

// The sums of batch_amd64.h. The including file defines MORE_NARROW.
#define FIRST_NARROW(q, r, left, right) VXORPS left, left, left; VXORPS right, right, right; MORE_NARROW(q, r, left, right)
#define END_NARROW(sum)

#define STASH_WIDE
#define LOAD_WIDE(q)
#define MORE_WIDE(q, r, left, right) MORE_NARROW(q, r, left, right)
#define FIRST_WIDE(q, r, left, right) \
	VPBROADCASTD OF_ROW(r, inputGroup_offset), left; \
	VMOVAPS      left, right;                        \
	MORE_WIDE(q, r, left, right)
