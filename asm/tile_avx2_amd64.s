// The tile kernel for AVX2: up to 6 rows by 2 vectors of sums in registers, or 3 by 4.
// The register map and the control flow are in tile_avx2.h.

#include "textflag.h"
#include "go_asm.h"
#include "tile_amd64.h"

#define ZERO_STRIP(at, s0, s1)  VPXOR s0, s0, s0; VPXOR s1, s1, s1
#define LOAD_STRIP(at, s0, s1)  VMOVUPS at, s0; VMOVUPS 32 at, s1
#define STORE_STRIP(at, s0, s1) VMOVUPS s0, at; VMOVUPS s1, 32 at

// EACH_ROW_OF_C applies OP to the sums of every row in use, then jumps to exit.
// It needs a label of its own.
#define EACH_ROW_OF_C(OP, exit, wide) \
	MOVQ R11, DX;                                                    \
	MOVQ tile_rows(DI), CX;                                          \
	CMPQ CX, $WIDE_ROWS;                                             \
	JLE  wide;                                                       \
	OP((DX), Y0, Y1);   NEXT_ROW_OF_C(exit);                         \
	OP((DX), Y2, Y3);   NEXT_ROW_OF_C(exit);                         \
	OP((DX), Y4, Y5);   NEXT_ROW_OF_C(exit);                         \
	OP((DX), Y6, Y7);   NEXT_ROW_OF_C(exit);                         \
	OP((DX), Y8, Y9);   NEXT_ROW_OF_C(exit);                         \
	OP((DX), Y10, Y11); JMP exit;                                    \
wide:                                                                \
	MOVQ tile_cStrip(DI), AX;                                        \
	OP((DX), Y0, Y1); OP((DX)(AX*1), Y2, Y3);   NEXT_ROW_OF_C(exit); \
	OP((DX), Y4, Y5); OP((DX)(AX*1), Y6, Y7);   NEXT_ROW_OF_C(exit); \
	OP((DX), Y8, Y9); OP((DX)(AX*1), Y10, Y11); JMP exit

// ROW adds a[row][k] · b[k] to one row's sums.
#define ROW(a, s0, s1) \
	VBROADCASTSS a, Y14;       \
	VFMADD231PS  Y12, Y14, s0; \
	VFMADD231PS  Y13, Y14, s1

// Each ROWS macro handles one k. Its arguments are the offset of k in a, and the
// addresses of b[k] in two strips.
#define ROWS4(at, b, unused) \
	WIDEN(b, Y12); WIDEN((8*SIZE) b, Y13); \
	ROW(at A0, Y0, Y1); ROW(at A1, Y2, Y3); ROW(at A2, Y4, Y5); ROW(at A3, Y6, Y7)
#define ROWS5(at, b, unused) ROWS4(at, b, unused); ROW(at A4, Y8, Y9)
#define ROWS6(at, b, unused) ROWS5(at, b, unused); ROW(at A5, Y10, Y11)

// With few rows, one strip has too few sums to hide the latency of an FMA. So two
// go together, with a in Y12-Y14 and b passing through Y15.
#define WIDE_ROWS 3

#define COLUMN1(b, s0, s1, s2) WIDEN(b, Y15); VFMADD231PS Y15, Y12, s0
#define COLUMN2(b, s0, s1, s2) COLUMN1(b, s0, s1, s2); VFMADD231PS Y15, Y13, s1
#define COLUMN3(b, s0, s1, s2) COLUMN2(b, s0, s1, s2); VFMADD231PS Y15, Y14, s2

#define COLUMNS(COLUMN, b, next) \
	COLUMN(b, Y0, Y4, Y8);     COLUMN((8*SIZE) b, Y1, Y5, Y9); \
	COLUMN(next, Y2, Y6, Y10); COLUMN((8*SIZE) next, Y3, Y7, Y11)

#define LOAD_A1(at) VBROADCASTSS at A0, Y12
#define LOAD_A2(at) LOAD_A1(at); VBROADCASTSS at A1, Y13
#define LOAD_A3(at) LOAD_A2(at); VBROADCASTSS at A2, Y14

#define ROWS1(at, b, next) LOAD_A1(at); COLUMNS(COLUMN1, b, next)
#define ROWS2(at, b, next) LOAD_A2(at); COLUMNS(COLUMN2, b, next)
#define ROWS3(at, b, next) LOAD_A3(at); COLUMNS(COLUMN3, b, next)

// Besides the far PREFETCH, a loop brings the following run from the L2 cache to L1. Two strips share their cache
// lines, so where they go one at a time the first takes even k and the second odd.
#define NOTHING
#define FIND_FOLLOWING(r) MOVQ R9, AX; ANDQ $2, AX; MOVQ run_following(SI)(AX*4), r; ADDQ R8, r
#define NARROW_START      FIND_FOLLOWING(R15); MOVQ R9, AX; ANDQ $1, AX; IMULQ BX, AX; ADDQ AX, R15
#define NARROW            PREFETCHT0 (R15); LEAQ (R15)(BX*2), R15
#define WIDE_START        FIND_FOLLOWING(R13)
#define WIDE              PREFETCH; PREFETCHT0 (R13); PREFETCHT0 (R13)(BX*1); LEAQ (R13)(BX*2), R13; LEAQ (R15)(BX*2), R15

// DEPTH_LOOP is the loop over k for one run. It is unrolled twice to save instructions, which limit
// a core whose two threads share a decoder. A run of odd depth enters half way.
#define DEPTH_LOOP(entry, loop, half, ROWS, START, AHEAD, ADVANCE) \
entry:                                \
	START;                            \
	TESTB   $1, run_depth(SI);        \
	JNZ     half;                     \
	PCALIGN $32;                      \
loop:                                 \
	ROWS(0, (R8), (R15));             \
half:                                 \
	AHEAD;                            \
	ROWS(4, (R8)(BX*1), (R15)(BX*1)); \
	ADVANCE;                          \
	LEAQ    (R8)(BX*2), R8;           \
	ADDQ    $8, DX;                   \
	CMPQ    DX, CX;                   \
	JNE     loop;                     \
	JMP     summed

// PREFETCH runs once for every two strips of b[k]. Each of its lines covers PREFETCH_STRIPS strips.
#define PREFETCH PREFETCH_LINE(AX)
#define PREFETCH_STRIPS 2

#define SIZE 2
#define WIDEN WIDEN_F16
TEXT ·tileF16AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef WIDEN
#define WIDEN WIDEN_BF16
TEXT ·tileBF16AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef SIZE
#define SIZE 1
#undef WIDEN
#define WIDEN WIDEN_Q8
TEXT ·tileQ8AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"

#undef PREFETCH
#define PREFETCH PREFETCH_LINE(AX); PREFETCH_LINE(AX)
#undef PREFETCH_STRIPS
#define PREFETCH_STRIPS 1
#undef SIZE
#define SIZE 4
#undef WIDEN
#define WIDEN WIDEN_F32
TEXT ·tileF32AVX2(SB), NOSPLIT, $80-40
#include "tile_avx2.h"
