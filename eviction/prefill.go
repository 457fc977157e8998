package eviction

import (
	"errors"
	"fmt"
)

// Method is a way to skip attention in prefill.
type Method string

// The methods.
const (
	// TriShape lets a chunk see only itself and the first and last of the cached tokens.
	TriShape Method = "tri-shape"
	// XAttention hides from each head the blocks that it is estimated to give little
	// weight. It masks only among a step's new tokens, so it wants a prompt in one chunk.
	XAttention Method = "xattention"
)

// Prefill turns sparse prefill on, in the layers with full attention. It frees nothing.
type Prefill struct {
	Method Method // "" is off
	// Tail keeps the end of a prompt dense: any chunk that leaves fewer tokens than
	// this to come. XAttention masks the last chunk all the same.
	Tail int

	// For TriShape: the cached tokens that are seen, in multiples of the block size.
	Start, Recent int

	// For XAttention. Threshold is the share of the estimated weight that is kept. Block is the side, in
	// tokens, of the squares that are kept or hidden. Stride, which divides it, is that of the sampled squares.
	Threshold     float32
	Block, Stride int
}

// Check reports what makes the configuration impossible, if anything.
func (p Prefill) Check(blockSize int) (err error) {
	switch {
	case p == Prefill{}:
	case p.Method != TriShape && p.Method != XAttention:
		return unknownMethod(string(p.Method))
	case p.Tail < 0:
		err = fmt.Errorf("the tail is %d tokens, but cannot be negative", p.Tail)
	case p.Method == TriShape && (p.Threshold != 0 || p.Block != 0 || p.Stride != 0):
		err = errors.New("it takes no threshold, block or stride")
	case p.Method == TriShape:
		err = checkSizes(blockSize, size{"start", p.Start}, size{"recent", p.Recent})
	case p.Start != 0 || p.Recent != 0:
		err = errors.New("it takes no start or recent size")
	case !(p.Threshold > 0 && p.Threshold < 1):
		err = fmt.Errorf("the threshold is %v, but must be between 0 and 1", p.Threshold)
	case p.Stride < 1 || p.Block < 1 || p.Block%p.Stride != 0:
		err = fmt.Errorf("the block of %d is no positive multiple of the stride of %d", p.Block, p.Stride)
	}
	if err != nil {
		return fmt.Errorf("%s prefill: %w", p.Method, err)
	}
	return nil
}

func unknownMethod(name string) error {
	return fmt.Errorf("unknown sparse prefill %.40q: choose from %s, %s", name, TriShape, XAttention)
}
