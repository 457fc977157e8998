package messages

// Layer declares what one layer of a model keeps.
type Layer struct {
	Heads    int     // query heads
	KVHeads  int     // 0 means Heads
	KeyDim   int     // up to 512
	ValueDim int     // up to 512; 0 means KeyDim
	Scale    float32 // of the scores; 0 means 1/√KeyDim
}

// Prompt is what a new sequence is going to be fed, and all that decides which
// cached tokens it may reuse.
type Prompt struct {
	Tokens []int32
	// Salt keeps tenants apart: only sequences with equal salts share tokens.
	Salt string
	// Keys tell equal tokens apart. They hold for the life of the sequence and
	// its forks, and may overlap or reach beyond the prompt.
	Keys []Key
}

// Key marks the tokens from index From up to index To as depending on more than
// their ids: on an image, say, or an adapter.
type Key struct {
	From, To int
	Key      string
}

// Rows is a matrix with a row for each token of a step, in the order of the batch.
type Rows struct {
	Data   []float32
	Stride int // from one row to the next; 0 means that Data is exactly the rows, packed
}

// Stats is a snapshot of the pool. Free + Evictable + Held = Budget, in bytes.
type Stats struct {
	Budget    int64
	Free      int64
	Evictable int64 // cached blocks that no sequence holds
	Held      int64

	Sequences     int
	PromptTokens  int64 // in all prompts so far
	ReusedTokens  int64 // of those, found in the cache
	EvictedBlocks int64
}
