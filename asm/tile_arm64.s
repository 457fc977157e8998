// The tile kernel for NEON: up to 6 strips of sums in registers. The register
// map and the control flow are in tile_arm64.h.

#include "textflag.h"
#include "go_asm.h"
#include "neon_arm64.h"

#define ZERO_SUMS(sums)  CLEAR_STRIP(sums)
#define LOAD_SUMS(sums)  LOAD_STRIP(x8, 0, sums)
#define STORE_SUMS(sums) STORE_STRIP(sums, x8, 0)

// NEXT_OF_C moves R8 to the next strip of sums, or leaves once R9 are done.
#define NEXT_OF_C(step, exit) SUB $1, R9; CBZ R9, exit; ADD step, R8

// EACH_OF_C applies OP to every strip of sums in use, then jumps to exit.
#define EACH_OF_C(OP, exit) \
	MOVD R5, R8;                   \
	MUL  R3, R4, R9;               \
	OP(v0);  NEXT_OF_C(R25, exit); \
	OP(v4);  NEXT_OF_C(R26, exit); \
	OP(v8);  NEXT_OF_C(R25, exit); \
	OP(v12); NEXT_OF_C(R26, exit); \
	OP(v16); NEXT_OF_C(R25, exit); \
	OP(v20); B exit

// PREFETCH_LINE prefetches a line of the stream that the cursor selects.
#define PREFETCH_LINE \
	AND  $56, R14, R17;    \
	MOVD (R15)(R17), R17;  \
	ADD  R14, R17;         \
	PRFM (R17), PLDL2KEEP; \
	ADD  R16, R14

// A loads a[row][k]. B_STRIP widens a strip of b[k].
#define A(row, f)  FMOVS (row)(R12), f
#define B_STRIP(b) WIDEN(b, R7); PREFETCH_LINE

// ROW adds a[row][k] · b[k] to a strip of sums.
#define ROW(a, sums) STRIP_BY(FMLA_LANE, v24, LANE(a, 0), sums)

#define ROWS1 \
	A(R19, F28);                   \
	B_STRIP(R8);  ROW(v28, v0);    \
	B_STRIP(R9);  ROW(v28, v4);    \
	B_STRIP(R10); ROW(v28, v8);    \
	B_STRIP(R11); ROW(v28, v12)

#define ROWS2 \
	A(R19, F28); A(R20, F29);                   \
	B_STRIP(R8); ROW(v28, v0); ROW(v29, v8);    \
	B_STRIP(R9); ROW(v28, v4); ROW(v29, v12)

#define ROWS3 \
	A(R19, F28); A(R20, F29); A(R21, F30);                     \
	B_STRIP(R8); ROW(v28, v0); ROW(v29, v8); ROW(v30, v16);    \
	B_STRIP(R9); ROW(v28, v4); ROW(v29, v12); ROW(v30, v20)

// Each a is loaded two rows early, for the cores that run in order.
#define FOUR_ROWS(FIFTH_A, SIXTH_A) \
	A(R19, F28); A(R20, F29); A(R21, F30); \
	B_STRIP(R8);                           \
	ROW(v28, v0); A(R22, F28);             \
	ROW(v29, v4); FIFTH_A;                 \
	ROW(v30, v8); SIXTH_A;                 \
	ROW(v28, v12)

#define NOTHING
#define ROWS4 FOUR_ROWS(NOTHING, NOTHING)
#define ROWS5 FOUR_ROWS(A(R23, F29), NOTHING); ROW(v29, v16)
#define ROWS6 FOUR_ROWS(A(R23, F29), A(R24, F30)); ROW(v29, v16); ROW(v30, v20)

// DEPTH_LOOP is the loop over k for one run.
#define DEPTH_LOOP(loop, ROWS) \
	PCALIGN $16;                \
loop:                           \
	ROWS;                       \
	ADD $4, R12;                \
	CMP R13, R12;               \
	BNE loop;                   \
	B   summed

#define WIDEN WIDEN_F16
TEXT ·tileF16NEON(SB), NOSPLIT, $0-40
#include "tile_arm64.h"

#undef WIDEN
#define WIDEN WIDEN_BF16
TEXT ·tileBF16NEON(SB), NOSPLIT, $0-40
#include "tile_arm64.h"

#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tileF32NEON(SB), NOSPLIT, $0-40
#include "tile_arm64.h"

#undef WIDEN
#define WIDEN WIDEN_Q8
TEXT ·tileQ8NEON(SB), NOSPLIT, $0-40
#include "tile_arm64.h"
