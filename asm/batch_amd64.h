// The part of product_amd64.h that takes a batch in tiles of several rows by two vectors. A tile
// loads each quad once for all its sums, which do not wait for each other. The unpacked codes and
// scales of the two vectors lie in a stash on the stack, so that all registers are free.
//
//	R15  the stash        DX  the inputs of the tile's first row     BX  the lanes in the row of c
//
//	LEFT, RIGHT   the two vectors of a quad, and then their scales
//	T0, T1        products, or masks of signs, and then the two vectors' bases
//	T2, T3, ZERO  operands; ZERO is restored at the end
//
// The including file defines BATCH_ROWS, EACH_BATCH_ROW, and the macros that add one row's products
// with a quad to its two sums. FIRST ones set the sums instead.
//
//	FIRST_NARROW, MORE_NARROW   of 4-bit codes, or with VNNI 5; END_NARROW takes such a sum to 32 bits
//	FIRST_WIDE, MORE_WIDE       of 8-bit codes; STASH_WIDE and LOAD_WIDE stash and load what else they need

#define LEFT  SCALE
#define RIGHT OTHER

// A slot of the stash has both vectors. The first eight have the quads.
#define SLOT(slot)  ((slot)*8*LANES)
#define SCALE_SLOT  8
#define OTHER_SLOT  9
#define SPARE_SLOTS 10

#define FIND_STASH(r) LEAQ (LEVELS_BYTES+63)(SP), r; ANDQ $-64, r

#define STASH_QUAD(q, w) VMOVUPS w, SLOT(q)(BX)

// STASH stashes the vector at AX, and leaves its place in BX.
#define STASH \
	FIND_STASH(BX);         \
	MOVQ AX, DX;            \
	ANDQ $LANES, DX;        \
	LEAQ (BX)(DX*4), BX;    \
	EACH_PLANE(STASH_QUAD); \
	STASH_QUAD(SCALE_SLOT, SCALE)

#define LOAD_SLOT(slot, left, right) VMOVUPS SLOT(slot)(R15), left; VMOVUPS (SLOT(slot)+4*LANES)(R15), right

#define OF_ROW(r, field) ((r)*inputGroup__size+(field))(DX)
#define ROW_QUAD(r, q)   OF_ROW(r, inputGroup_codes+4*(q))

#define BATCH_QUAD(q, LOAD, ADD) LOAD_SLOT(q, LEFT, RIGHT); LOAD(q); EACH_BATCH_ROW(ADD, q)
#define BATCH_SUMS(LOAD, FIRST, MORE) \
	BATCH_QUAD(0, LOAD, FIRST); BATCH_QUAD(1, LOAD, MORE); BATCH_QUAD(2, LOAD, MORE); BATCH_QUAD(3, LOAD, MORE); \
	BATCH_QUAD(4, LOAD, MORE);  BATCH_QUAD(5, LOAD, MORE); BATCH_QUAD(6, LOAD, MORE); BATCH_QUAD(7, LOAD, MORE)

#define LOAD_NOTHING(q)

// These add a row's sums to c by the operations of WITH_BASE and SCALED, and so to the same bits.
#define BASE_AND_SUM(r, at, sum, scale, base) \
	END_NARROW(sum);                              \
	VCVTDQ2PS    sum, sum;                        \
	VBROADCASTSS OF_ROW(r, inputGroup_total), T2; \
	VFMADD213PS  at(BX), base, T2;                \
	VMULPS       scale, T3, ZERO;                 \
	VFMADD213PS  T2, ZERO, sum;                   \
	VMOVUPS      sum, at(BX)

#define SUM_ALONE(at, sum, scale) \
	VCVTDQ2PS   sum, sum;        \
	VMULPS      scale, T3, T2;   \
	VFMADD213PS at(BX), T2, sum; \
	VMOVUPS     sum, at(BX)

#define FINISH_NARROW(unused, r, left, right) \
	VBROADCASTSS OF_ROW(r, inputGroup_scale), T3; \
	BASE_AND_SUM(r, 0, left, LEFT, T0);           \
	BASE_AND_SUM(r, (4*LANES), right, RIGHT, T1); \
	ADDQ         $C_STRIDE, BX

#define FINISH_WIDE(unused, r, left, right) \
	VBROADCASTSS OF_ROW(r, inputGroup_scale), T3; \
	SUM_ALONE(0, left, LEFT);                     \
	SUM_ALONE((4*LANES), right, RIGHT);           \
	ADDQ         $C_STRIDE, BX

#define NARROW_TILE \
	BATCH_SUMS(LOAD_NOTHING, FIRST_NARROW, MORE_NARROW); \
	LOAD_SLOT(SCALE_SLOT, LEFT, RIGHT);                  \
	LOAD_SLOT(OTHER_SLOT, T0, T1);                       \
	EACH_BATCH_ROW(FINISH_NARROW, 0)

#define WIDE_TILE \
	BATCH_SUMS(LOAD_WIDE, FIRST_WIDE, MORE_WIDE); \
	LOAD_SLOT(SCALE_SLOT, LEFT, RIGHT);           \
	EACH_BATCH_ROW(FINISH_WIDE, 0)

// PREFETCH_STRIP fetches the codes that follow. A batch leaves too long between reads for the hardware prefetcher.
#define PREFETCH_PLANE(p, unused) PREFETCHT0 ((8+p)*const_planeBytes)(SI)
#define PREFETCH_STRIP            EACH_PLANE(PREFETCH_PLANE)

// EACH_TILE runs the tiles, if the vector at AX is the second that was stashed. It ends at next.
#define EACH_TILE(loop, TILE) \
	TESTQ        $LANES, AX;                         \
	JZ           next;                               \
	PREFETCH_STRIP;                                  \
	FIND_STASH(R15);                                 \
	MOVQ         R8, DX;                             \
	LEAQ         (-4*LANES)(R12)(AX*4), BX;          \
loop:                                                \
	TILE;                                            \
	ADDQ         $(BATCH_ROWS*inputGroup__size), DX; \
	CMPQ         DX, R9;                             \
	JNE          loop;                               \
	VBROADCASTSS product_lessZero(DI), ZERO;         \
	JMP          next
