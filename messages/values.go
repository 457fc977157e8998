package messages

// Layer declares what one layer of a model keeps: keys and values, or State.
type Layer struct {
	// State makes it a recurrent layer, which keeps these tensors whatever the
	// sequence's length. All other fields are then zero.
	State []Tensor

	Heads    int     // query heads
	KVHeads  int     // 0 means Heads
	KeyDim   int     // up to 1,024
	ValueDim int     // up to 1,024; 0 means KeyDim
	Scale    float32 // of the scores; 0 means 1/√KeyDim
	// SoftCap, if above 0, turns each scaled score into SoftCap · tanh(score / SoftCap).
	SoftCap float32

	// Latent says that a value is the first ValueDim numbers of its key, as in MLA. Only keys
	// are stored, and Attend takes no value.
	Latent bool
	// SharesKV is the number of an earlier layer whose keys and values this one attends to. It stores
	// none, and Attend takes none. Its KV heads, sizes, window and RoPE must be that layer's.
	SharesKV *int

	// With a Window, a query sees only the last Window positions, its own
	// included; or if Chunked, back to the last multiple of Window.
	Window  int
	Chunked bool
	// Kind, in place of a Window, is a kind of cache of your own.
	Kind Kind
	// Slopes, one for each query head, add slope × (key's position − query's) to
	// the scores: ALiBi.
	Slopes []float32
	// Sinks, one for each query head, are scores that take part in the softmax and
	// have no value.
	Sinks []float32
	// RoPE says how stored keys follow a change of position; new queries and keys
	// are the caller's to rotate. Unless every layer with keys has one, tokens cannot
	// be shifted: that is so with learned positions. A layer whose keys do not
	// depend on position has an empty one.
	RoPE *RoPE
}

// Tensor declares one tensor of a layer's state.
type Tensor struct {
	Name  string
	Shape []int
	// Precision is how it is stored. Round to it after every token, with recurrent.Round,
	// or the bits will depend on where steps end.
	Precision Precision
}

// State is one input's part in a recurrent layer. Its tensors are in the order
// of their declaration, each flat, and valid only during the call that is handed them.
type State struct {
	Row, Tokens int         // the input's rows in the step
	Old         [][]float32 // before the first of them, zero for a new sequence; never write it
	// Kept is where the state must be written as it is after some of the tokens, in
	// rising order. The last is after all of them. The runtime adds checkpoints of
	// its own, so there may be several even if the input asked for none.
	Kept []Kept
}

// Kept is memory for the state after some tokens. It holds garbage until written.
type Kept struct {
	After   int // of the input's tokens in this step, from 1 to State.Tokens
	Tensors [][]float32
}

// RoPE is a rotary position embedding. It rotates a pair of a key's dimensions for
// each frequency, so its width is twice their number; the rest stay as they are.
type RoPE struct {
	Frequencies []float64 // radians per position
	Interleaved bool      // pairs are neighbours, not half the width apart
	Offset      int       // the first dimension that it rotates
}

// Prompt is what a new sequence is going to be fed, and all that decides which
// cached tokens it may reuse.
type Prompt struct {
	// Tokens are looked up in the prefix cache. Those not found are for the caller to
	// append, and steps are not checked against them. There may be none.
	Tokens []int32
	// Remaining counts further tokens of the prompt that follow Tokens. Eviction waits for a
	// prompt's end, so Suspend sets it for a sequence that has not got there.
	Remaining int
	// Salt keeps tenants apart: only sequences with equal salts share tokens.
	Salt string
	// Keys tell equal tokens apart. They hold for the life of the sequence and
	// its forks, and may overlap or reach beyond the prompt.
	Keys []Key
	// Spans are ranges of Tokens whose tokens all see each other, whatever the window: an image's, or
	// all of an encoder's. They are in rising order. No hit, step or commit ends inside one.
	Spans []Range
	// Grids give ranges of tokens positions with several axes, for M-RoPE. They are in rising order.
	Grids []Grid
	// Granularity limits where a hit may end. By default that is any token.
	Granularity Granularity
	// MemoryOnly keeps Open, Resume and Explain from the cache folder, so that they never wait
	// for a disk. Runtime.Prefetch does that reading ahead of them.
	MemoryOnly bool
	// Label names the sequence in dumps. It has no part in matching.
	Label string
	// Exact exempts the sequence and its forks from eviction and sparse prefill.
	Exact bool
}

// Key marks the tokens from index From up to index To as depending on more than
// their ids: on an image, say, or an adapter. As in a Range, To may be End.
type Key struct {
	From int    `json:"from"`
	To   int    `json:"to"`
	Key  string `json:"key"`
}

// Grid gives some tokens a position on each of several axes, such as an image's time, row and column.
// Any other token has the same position on every axis, one more than the highest before it.
type Grid struct {
	From int // the index of its first token
	// Offsets has a list for each axis, with a number from 0 up for each token. It is added to the
	// position that a text token would have at From.
	Offsets [][]int
	// Tokens are those that steps must have there. With nil they are taken from the prompt.
	Tokens []int32
}

// Rows is a matrix with a row for each token of a step, in the order of the batch.
// A row has its heads one after another. With a Stride, row i starts at Data[i*Stride],
// so query, key and value can be columns of one buffer.
type Rows struct {
	Data   []float32
	Stride int // from one row to the next; 0 means that Data is exactly the rows, packed
}

// End as the upper bound of a Range leaves it open.
const End = -1

// Range is the positions from From up to, but without, To. A negative To is End.
type Range struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// All is every position.
func All() Range { return Range{To: End} }
