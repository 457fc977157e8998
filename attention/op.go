package attention

import "slices"

// Op is one call of OpenVINO's PagedAttention operator, in that operator's
// layout. It rotates cached keys, stores the new keys and values, attends, and
// measures diversity, in that order. Operator.Run and Reference compute it, and
// their errors call the inputs by OpenVINO's names.
//
// There are S sequences with T new tokens in all, H query heads and G KV heads,
// keys of size Dk and values of size Dv, and N blocks of B tokens. Every field
// after BlockIndicesBegins is optional.
type Op struct {
	// The new tokens, sequence after sequence, all of one type.
	Query Tensor // [T, H·Dk]
	Key   Tensor // [T, G·Dk], with RoPE applied
	Value Tensor // [T, G·Dv]

	// The caches are updated in place. They share a type, which may differ from the query's.
	KeyCache   Tensor // [N, G, B, Dk]
	ValueCache Tensor // [N, G, B, Dv]

	PastLens           []int32 // [S] tokens already cached
	SubsequenceBegins  []int32 // [S+1] offsets of the sequences' rows
	BlockIndices       []int32 // the block tables, joined; what no token needs may be -1
	BlockIndicesBegins []int32 // [S+1] offsets of the tables

	Scale         float32   // of the logits; 0 means 1/√Dk
	SlidingWindow int       // keys that a query sees, its own included; 0 means all
	Slopes        []float32 // [H] ALiBi
	Sinks         []float32 // [H] logits that take weight but have no value; −Inf is none
	MaxContextLen *int      // refuses longer sequences, and changes no result

	// Scores asks for the weight that each key got, summed over all heads and the
	// last few new tokens. ScoreWindows says how many, for each sequence or once for
	// all: negative means every new token, and no entry means 1.
	Scores       bool
	ScoreWindows []int32

	Rotation   Rotation
	XAttention XAttention
	Diversity  Diversity

	// TokenTypes has 1 for an image's token, and else 0. The new tokens of a sequence that
	// are a run of ones see all of that run, whatever the window.
	TokenTypes []int32 // [T]
	// QQBias has a mask [n][n] for a sequence of n new tokens, or none. A zero at [i][j] hides new
	// token j from new token i. A query that sees no key gets zeros.
	QQBias       []uint8
	QQBiasBegins []int32 // [S+1] offsets of the masks
}

// Rotation rotates the cached keys of some blocks, to move them to other
// positions. It pairs dimension d with d + Dk/2. With no Blocks it is off.
type Rotation struct {
	Blocks []int32   // [R]
	Deltas []int32   // rows of Table: [R] for whole blocks, or [R][B] for each token
	Table  []float32 // [C][Dk]: in each row the cosines, then the sines
}

// XAttention makes prefill sparse. It estimates the weight in each square of new
// queries and new keys, and skips the lightest. With no threshold above 0 it is off.
type XAttention struct {
	Thresholds []float32 // [S] share of the estimated weight to keep
	BlockSize  int       // side of a square, a multiple of Stride and of B
	Stride     int       // the estimate samples one in Stride query-key products
}

// Diversity asks how unlike each other the keys in a range of each sequence are,
// for R-KV eviction. With no size above 0 it is off.
type Diversity struct {
	Start int     // first position of every range, a multiple of B
	Sizes []int32 // [S] their lengths E, multiples of B

	// OpenVINO wants the block tables again. Here they are optional, and only their
	// offsets are checked.
	BlockIndices, BlockIndicesBegins []int32
}

// Outputs are an Op's results. Sequences follow each other without padding.
type Outputs struct {
	Output    Tensor    // [T, H·Dv], of the query's type
	Scores    []float32 // for each sequence, one for each token, cached or new
	Diversity []float32 // for each sequence [E/B][E]; higher is more diverse
}

// Shapes are the sizes of Outputs. What is off has length 0.
type Shapes struct {
	Output            [2]int
	Scores, Diversity int
}

// Shapes infers the sizes of the outputs, or reports the first fault in the
// call. The tensors need no Data for it.
func (op *Op) Shapes() (Shapes, error) {
	d, err := op.measure()
	if err != nil {
		return Shapes{}, err
	}
	shapes := Shapes{Output: [2]int{d.tokens, d.heads * d.valueDim}}
	for s := range op.PastLens {
		if op.Scores {
			shapes.Scores += op.length(s)
		}
		shapes.Diversity += op.Diversity.size(s) / d.blockSize * op.Diversity.size(s)
	}
	return shapes, nil
}

// newTokens returns the number of a sequence's new tokens.
func (op *Op) newTokens(s int) int { return int(op.SubsequenceBegins[s+1] - op.SubsequenceBegins[s]) }

// length returns the number of a sequence's tokens after the call.
func (op *Op) length(s int) int { return int(op.PastLens[s]) + op.newTokens(s) }

// scored returns how many of a sequence's last new tokens count in its scores.
func (op *Op) scored(s int) int {
	window := 1
	if n := len(op.ScoreWindows); n > 0 {
		window = int(op.ScoreWindows[s%n])
	}
	if window < 0 {
		return op.newTokens(s)
	}
	return min(window, op.newTokens(s))
}

func (op *Op) table(s int) []int32 {
	return op.BlockIndices[op.BlockIndicesBegins[s]:op.BlockIndicesBegins[s+1]]
}

// tokenTypes returns those of a sequence's new tokens, or nil.
func (op *Op) tokenTypes(s int) []int32 {
	if len(op.TokenTypes) == 0 {
		return nil
	}
	return op.TokenTypes[op.SubsequenceBegins[s]:op.SubsequenceBegins[s+1]]
}

// mask returns a sequence's part of QQBias, which may be empty.
func (op *Op) mask(s int) []uint8 {
	if len(op.QQBias) == 0 {
		return nil
	}
	return op.QQBias[op.QQBiasBegins[s]:op.QQBiasBegins[s+1]]
}

func (x *XAttention) on() bool {
	return slices.ContainsFunc(x.Thresholds, func(threshold float32) bool { return threshold > 0 })
}

func (d *Diversity) size(s int) int {
	if len(d.Sizes) == 0 {
		return 0
	}
	return int(d.Sizes[s])
}
