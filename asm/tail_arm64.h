// NEON has no masks, so the last few floats of a slice pass through a strip of
// the frame, which must be 64 bytes. As under a mask, the surplus lanes load as
// zero and are not stored.
//
//	R4  floats in the tail, 1 to 15    R14  the strip in the frame    R15, V25  scratch

#define LOAD_WHOLE(base, v)  LOAD_STRIP(base, 0, v)
#define STORE_WHOLE(v, base) STORE_STRIP(v, base, 0)

#define COPY_TAIL(from, to) \
	MOVD R4, R15;               \
	SUB  $1, R15;               \
	LOAD_FLOAT(from, x15, v25); \
	STORE_FLOAT(v25, to, x15);  \
	CBNZ R15, -3(PC)

#define LOAD_TAIL(base, v) \
	MOVD $padded-64(SP), R14; \
	CLEAR_STRIP(v);           \
	STORE_WHOLE(v, x14);      \
	COPY_TAIL(base, x14);     \
	LOAD_WHOLE(x14, v)

#define STORE_TAIL(v, base) \
	MOVD $padded-64(SP), R14; \
	STORE_WHOLE(v, x14);      \
	COPY_TAIL(x14, base)
