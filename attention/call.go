// Package attention is causal paged attention on plain slices and block tables.
// It knows no actor: use it directly if you manage blocks yourself.
//
// A call stores each sequence's new keys and values in its blocks, then lets
// every new token attend to the tokens up to itself, within its window. Operator
// is the fast path, and Call its arguments in the runtime's layout. Op is
// OpenVINO's PagedAttention operator, in its layout, and Reference that in float64.
package attention

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/kind"
)

// The range of block sizes, which are powers of two.
const (
	minBlockSize = 4
	maxBlockSize = asm.Segment
)

// maxHeads is beyond any model, and keeps sizes far from overflow.
const maxHeads = 4096

// Shape describes one attention layer and how its cache is stored.
type Shape struct {
	Heads   int // query heads; head h reads KV head h / (Heads/KVHeads)
	KVHeads int
	asm.Layout
}

// BlockBytes returns the layer's share of one block: its KV heads, one after another.
func (s *Shape) BlockBytes() int { return s.KVHeads * s.Bytes() }

// Check reports what makes the shape impossible, if anything.
func (s *Shape) Check() error {
	switch {
	case s.Heads < 1 || s.Heads > maxHeads || s.KVHeads < 1:
		return fmt.Errorf("%d query heads and %d KV heads: each must be 1 to %d", s.Heads, s.KVHeads, maxHeads)
	case s.Heads%s.KVHeads != 0:
		return fmt.Errorf("%d query heads are not a multiple of %d KV heads", s.Heads, s.KVHeads)
	case min(s.KeyDim, s.ValueDim) < 1 || max(s.KeyDim, s.ValueDim) > asm.MaxHeadDim:
		return fmt.Errorf("key size %d and value size %d: each must be 1 to %d", s.KeyDim, s.ValueDim, asm.MaxHeadDim)
	case s.BlockSize < minBlockSize || s.BlockSize > maxBlockSize || bits.OnesCount(uint(s.BlockSize)) != 1:
		return fmt.Errorf("block size %d is not a power of two from %d to %d", s.BlockSize, minBlockSize, maxBlockSize)
	case s.Type.Size() == 0:
		return fmt.Errorf("cache type %s is not f16, bf16, f32 or q8", s.Type)
	}
	return nil
}

// Rows is a matrix with a row for each new token, in the order of the sequences.
type Rows struct {
	Data   []float32
	Stride int // from one row to the next; 0 means that Data is exactly the rows, packed
}

func (r Rows) row(i, width int) []float32 { return r.Data[i*max(r.Stride, width):][:width] }

func (r Rows) check(name string, rows, heads, dim int) error {
	width := heads * dim
	switch {
	case r.Stride == 0 && len(r.Data) != rows*width:
		return fmt.Errorf("%s has %d numbers, but %d rows of %d heads of %d make %d", name, len(r.Data), rows, heads, dim, rows*width)
	case r.Stride == 0 || rows == 0:
		return nil
	case r.Stride < width:
		return fmt.Errorf("%s has stride %d, but a row of %d heads of %d takes %d", name, r.Stride, heads, dim, width)
	case len(r.Data) < width || (len(r.Data)-width)/r.Stride < rows-1:
		return fmt.Errorf("%s has %d numbers, too few for %d rows of %d at stride %d", name, len(r.Data), rows, width, r.Stride)
	}
	return nil
}

// Call is one layer's attention for a batch.
type Call struct {
	Shape
	Offset    int     // of the layer's share in each block, in bytes
	Scale     float32 // of the scores; 0 means 1/√KeyDim
	Sequences []Sequence

	// With a Window, a query sees only the last so many positions, its own
	// included; or if Chunked, back to the last multiple of so many.
	Window  int
	Chunked bool
	// Slopes, one for each query head, add slope × (key's position − query's) to
	// the scores: ALiBi.
	Slopes []float32
	// Sinks, one for each query head, are scores that take part in the softmax and
	// have no value. −∞ is none.
	Sinks []float32
	// Sparse cuts up the new tokens of the sequences that have a Threshold.
	Sparse Tiling

	Query  Rows // [Heads][KeyDim]
	Key    Rows // [KVHeads][KeyDim], with RoPE applied
	Value  Rows // [KVHeads][ValueDim]
	Output Rows // [Heads][ValueDim]
}

// Check reports the first fault in the call. Attend runs it before it writes anything.
func (c *Call) Check() error {
	if err := c.checkStorage(); err != nil {
		return err
	}
	if err := c.checkOptions(); err != nil {
		return err
	}
	rows := 0
	for i := range c.Sequences {
		if err := c.checkSequence(&c.Sequences[i]); err != nil {
			return fmt.Errorf("sequence %d: %w", i, err)
		}
		rows += c.Sequences[i].New
	}
	for _, err := range [...]error{
		c.Query.check("query", rows, c.Heads, c.KeyDim),
		c.Key.check("key", rows, c.KVHeads, c.KeyDim),
		c.Value.check("value", rows, c.KVHeads, c.ValueDim),
		c.Output.check("output", rows, c.Heads, c.ValueDim),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) checkStorage() error {
	if c.Offset < 0 || c.Offset%4 != 0 {
		return fmt.Errorf("offset %d is not a multiple of 4 from 0 up", c.Offset)
	}
	return c.Shape.Check()
}

func (c *Call) checkOptions() error {
	switch {
	case infinite(c.Scale):
		return fmt.Errorf("scale %v is not finite", c.Scale)
	case c.Window < 0 || c.Window > MaxPosition || c.Chunked && c.Window == 0:
		return fmt.Errorf("window %d must be 1 to %d, or 0 for none if it is not chunked", c.Window, MaxPosition)
	case len(c.Slopes) != 0 && len(c.Slopes) != c.Heads:
		return fmt.Errorf("%d slopes for %d query heads", len(c.Slopes), c.Heads)
	case slices.ContainsFunc(c.Slopes, infinite):
		return fmt.Errorf("the slopes %v are not all finite", c.Slopes)
	case len(c.Sinks) != 0 && len(c.Sinks) != c.Heads:
		return fmt.Errorf("%d sinks for %d query heads", len(c.Sinks), c.Heads)
	case slices.ContainsFunc(c.Sinks, func(x float32) bool { return !(x <= math.MaxFloat32) }):
		return fmt.Errorf("the sinks %v are not all finite or −Inf", c.Sinks)
	}
	return nil
}

func infinite(x float32) bool { return x-x != 0 }

func (c *Call) checkSequence(s *Sequence) error {
	if room := len(s.Blocks) * c.BlockSize; s.Past < 0 || s.New < 0 || s.New > room-s.Past {
		return fmt.Errorf("%d past and %d new tokens do not fit %d blocks of %d", s.Past, s.New, len(s.Blocks), c.BlockSize)
	}
	switch {
	case s.Scores != nil && (len(s.Scores) != s.Past+s.New || s.Scored < 0 || s.Scored > s.New):
		return fmt.Errorf("%d scores from the last %d queries do not fit %d past and %d new tokens", len(s.Scores), s.Scored, s.Past, s.New)
	case infinite(s.Threshold):
		return fmt.Errorf("threshold %v is not finite", s.Threshold)
	case s.Threshold > 0 && (c.Sparse.Stride < 1 || c.Sparse.Block < 1 || c.Sparse.Block%c.Sparse.Stride != 0):
		return fmt.Errorf("it has a threshold, but the sparse block of %d is no positive multiple of the stride of %d", c.Sparse.Block, c.Sparse.Stride)
	case s.New == 0:
		return nil
	}
	if err := s.checkRuns(); err != nil {
		return err
	}
	return c.checkBlocks(s, c.firstSeen(s, s.Past), s.Past+s.New)
}

// checkBlocks checks those of a range of indices.
func (c *Call) checkBlocks(s *Sequence, from, to int) error {
	need := c.BlockBytes()
	for i := from / c.BlockSize; i < ceilDiv(to, c.BlockSize); i++ {
		if len(s.Blocks[i])-need < c.Offset {
			return fmt.Errorf("block %d has %d bytes, too few for %d at offset %d", i, len(s.Blocks[i]), need, c.Offset)
		}
	}
	return nil
}

// firstSeen returns the index of the first key that the query at an index sees.
func (c *Call) firstSeen(s *Sequence, index int) int {
	horizon := 0
	if c.Chunked {
		horizon = kind.Chunked{Size: c.Window}.Horizon(s.position(index))
	} else if c.Window > 0 {
		horizon = kind.Window{Size: c.Window}.Horizon(s.position(index))
	}
	return s.indexFrom(horizon)
}

func (c *Call) scale() float32 {
	if c.Scale == 0 {
		return float32(1 / math.Sqrt(float64(c.KeyDim)))
	}
	return c.Scale
}

// group returns the number of query heads that read one KV head.
func (c *Call) group() int { return c.Heads / c.KVHeads }

func (c *Call) head(s *Sequence, kvHead int) asm.Head {
	return asm.Head{Layout: c.Layout, Blocks: s.Blocks, Offset: c.Offset + kvHead*c.Bytes()}
}

// store writes a stretch's keys and values to its blocks.
func (c *Call) store(k asm.Kernels, s stretch) {
	valueWidth := c.KVHeads * c.ValueDim
	for kvHead := range c.KVHeads {
		key := func(t int) []float32 { return c.key(s.row+t, kvHead) }
		value := func(t int) []float32 { return c.Value.row(s.row+t, valueWidth)[kvHead*c.ValueDim:][:c.ValueDim] }
		for t := range s.tokens {
			asm.Prefetch(key(t))
			asm.Prefetch(value(t))
		}
		head := c.head(s.sequence, kvHead)
		for t := range s.tokens {
			k.Store(&head, s.index+t, key(t), value(t))
		}
	}
}

func (c *Call) query(row, head int) []float32 {
	return c.Query.row(row, c.Heads*c.KeyDim)[head*c.KeyDim:][:c.KeyDim]
}

func (c *Call) key(row, kvHead int) []float32 {
	return c.Key.row(row, c.KVHeads*c.KeyDim)[kvHead*c.KeyDim:][:c.KeyDim]
}

func (c *Call) output(row, head int) []float32 {
	return c.Output.row(row, c.Heads*c.ValueDim)[head*c.ValueDim:][:c.ValueDim]
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
