// The delta rule, written once for both tiers with the macros of
// vector_amd64.h. Its twin is deltaGo. The state's columns run along the lanes,
// so each adds up in one order, whichever of the three loops takes it.
//
//	DX   the deltaStep         R8, R9  query and key   V0-V3  sums down the columns
//	AX   index of the lanes    R10     rows            V4-V7  corrections
//	CX   columns left          R11     bytes in a row  V8     a cell
//	SI   the lanes in old      R12     the row         V9     decay
//	DI   in next               R13     value or out    V10, V11  broadcast factors

// These apply a step to vectors side by side. Four hide the latency of the sums.
#define ONE_VECTOR(STEP, LOAD, STORE) STEP(LOAD, STORE, 0, V0, V4)
#define FOUR_VECTORS(STEP, LOAD, STORE) \
	STEP(LOAD, STORE, 0, V0, V4);          \
	STEP(LOAD, STORE, (4*LANES), V1, V5);  \
	STEP(LOAD, STORE, (8*LANES), V2, V6);  \
	STEP(LOAD, STORE, (12*LANES), V3, V7)

#define CLEAR(LOAD, STORE, at, sum, correction) VXORPS sum, sum, sum

#define RECALL(LOAD, STORE, at, sum, correction) \
	LOAD(at(SI), V8); \
	VFMADD231PS V10, V8, sum

#define COMPARE(LOAD, STORE, at, sum, correction) \
	LOAD(at(R13)(AX*4), correction);   \
	VFNMADD231PS V10, sum, correction; \
	VMULPS       V11, correction, correction

#define CORRECT(LOAD, STORE, at, sum, correction) \
	LOAD(at(SI), V8);                \
	VMULPS      V9, V8, V8;          \
	VFMADD231PS V10, correction, V8; \
	STORE(V8, at(DI));               \
	VFMADD231PS V11, V8, sum

#define ANSWER(LOAD, STORE, at, sum, correction) \
	VMULPS V10, sum, sum; \
	STORE(sum, at(R13)(AX*4))

#define TOP_OF(state, pointer) MOVQ state(DX), pointer; LEAQ (pointer)(AX*4), pointer
#define NEXT_ROW(loop)         ADDQ R11, SI; INCQ R12; CMPQ R12, R10; JLT loop

// COLUMNS does all the work on the columns at AX. It needs three labels of its own.
#define COLUMNS(ACROSS, LOAD, STORE, recalling, comparing, correcting) \
	ACROSS(CLEAR, LOAD, STORE);             \
	TOP_OF(deltaStep_old, SI);              \
	XORQ         R12, R12;                  \
	CMPB         deltaStep_recalls(DX), $0; \
	JEQ          comparing;                 \
recalling:                                  \
	VBROADCASTSS (R9)(R12*4), V10;          \
	ACROSS(RECALL, LOAD, STORE);            \
	NEXT_ROW(recalling);                    \
comparing:                                  \
	MOVQ         deltaStep_value(DX), R13;  \
	VBROADCASTSS deltaStep_recall(DX), V10; \
	VBROADCASTSS deltaStep_rate(DX), V11;   \
	ACROSS(COMPARE, LOAD, STORE);           \
	ACROSS(CLEAR, LOAD, STORE);             \
	TOP_OF(deltaStep_old, SI);              \
	TOP_OF(deltaStep_next, DI);             \
	XORQ         R12, R12;                  \
correcting:                                 \
	VBROADCASTSS (R9)(R12*4), V10;          \
	VBROADCASTSS (R8)(R12*4), V11;          \
	ACROSS(CORRECT, LOAD, STORE);           \
	ADDQ         R11, DI;                   \
	NEXT_ROW(correcting);                   \
	MOVQ         deltaStep_out(DX), R13;    \
	VBROADCASTSS deltaStep_gain(DX), V10;   \
	ACROSS(ANSWER, LOAD, STORE)

// func delta(d *deltaStep)
TEXT DELTA(SB), NOSPLIT, $0-8
	MOVQ         d+0(FP), DX
	MOVQ         deltaStep_query(DX), R8
	MOVQ         deltaStep_key(DX), R9
	MOVQ         (deltaStep_key+8)(DX), R10 // its length
	MOVQ         (deltaStep_out+8)(DX), CX
	LEAQ         (CX*4), R11
	VBROADCASTSS deltaStep_decay(DX), V9
	XORQ         AX, AX

four:
	CMPQ CX, $(4*LANES)
	JLT  one
	COLUMNS(FOUR_VECTORS, LOAD_WHOLE, STORE_WHOLE, recallFour, compareFour, correctFour)
	ADDQ $(4*LANES), AX
	SUBQ $(4*LANES), CX
	JMP  four

one:
	CMPQ CX, $LANES
	JLT  tail
	COLUMNS(ONE_VECTOR, LOAD_WHOLE, STORE_WHOLE, recallOne, compareOne, correctOne)
	ADDQ $LANES, AX
	SUBQ $LANES, CX
	JMP  one

tail:
	TESTQ CX, CX
	JZ    done
	MASK_FIRST_CX
	COLUMNS(ONE_VECTOR, LOAD_TAIL, STORE_TAIL, recallTail, compareTail, correctTail)

done:
	VZEROUPPER
	RET
