// Package attention is paged attention on plain slices and block tables.
// It does not depend on the actors: use it directly if you manage blocks yourself.
//
// A call stores each sequence's new keys and values in its blocks, then lets
// every new token attend to the tokens up to itself, within its window. Operator
// is the fast path, and Call its arguments in the runtime's layout. Op is
// OpenVINO's PagedAttention operator, in OpenVINO's layout. Reference computes
// an Op in float64, and ReferenceCall a Call.
//
// The kernels know no variant of attention. A variant changes which keys a query sees
// (visibility.go), transforms its scores (transform.go), or rearranges a segment of the
// cache in a worker's memory before the kernels read it (gather.go).
package attention

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/quire/quire/asm"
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

// BlockBytes returns the size of the layer's part of one block: its KV heads, one after another.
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
	case s.Latent && s.ValueDim > s.KeyDim:
		return fmt.Errorf("latent values of size %d cannot be the start of keys of size %d", s.ValueDim, s.KeyDim)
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
	Stride int // floats from one row to the next; 0 means that Data is exactly the rows, packed
}

func (r Rows) row(i, width int) []float32 { return r.Data[i*max(r.Stride, width):][:width] }

// Mode says which of its two halves a call does.
type Mode uint8

// The modes.
const (
	StoreAndAttend Mode = iota
	AttendOnly          // the blocks have all keys and values already, so Key and Value are empty
	StoreOnly           // Query and Output are empty
)

// Call is one layer's attention for a batch.
type Call struct {
	Shape
	Mode      Mode
	Offset    int     // of the layer's part of each block, in bytes
	Scale     float32 // of the scores; 0 means 1/√KeyDim
	Sequences []Sequence

	// With a Window, a query sees only the last Window positions, its own
	// included; or if Chunked, back to the last multiple of Window.
	Window  int
	Chunked bool
	// FirstVisible is an alternative to Window. It returns the lowest position that a query sees.
	// The result must not exceed the query's position, nor decrease as that position increases.
	FirstVisible func(position int) int
	// RoPE says how keys follow a Run's Shift. Without frequencies they do not depend on position.
	RoPE RoPE
	// Finite fails the call if a query is not finite, or a key or value would not be once it is stored.
	Finite bool
	// SoftCap, if above 0, turns each scaled score into SoftCap · tanh(score / SoftCap).
	SoftCap float32
	// Slopes, one for each query head, add slope × (key's position − query's) to
	// the scores: ALiBi.
	Slopes []float32
	// Sinks, one for each query head, are scores that take part in the softmax and
	// have no value. −∞ is none.
	Sinks []float32
	// Sparse is XAttention's tiling, for the sequences that have a Threshold.
	Sparse Tiling

	Query  Rows // [Heads][KeyDim]
	Key    Rows // [KVHeads][KeyDim], with RoPE applied
	Value  Rows // [KVHeads][ValueDim]; empty if the layout is Latent
	Output Rows // [Heads][ValueDim]
}

// EffectiveScale returns Scale, or its default.
func (c *Call) EffectiveScale() float32 {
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

func (c *Call) query(row, head int) []float32 {
	return c.Query.row(row, c.Heads*c.KeyDim)[head*c.KeyDim:][:c.KeyDim]
}

func (c *Call) key(row, kvHead int) []float32 {
	return c.Key.row(row, c.KVHeads*c.KeyDim)[kvHead*c.KeyDim:][:c.KeyDim]
}

func (c *Call) value(row, kvHead int) []float32 {
	if c.Latent {
		return nil
	}
	return c.Value.row(row, c.KVHeads*c.ValueDim)[kvHead*c.ValueDim:][:c.ValueDim]
}

func (c *Call) output(row, head int) []float32 {
	return c.Output.row(row, c.Heads*c.ValueDim)[head*c.ValueDim:][:c.ValueDim]
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
