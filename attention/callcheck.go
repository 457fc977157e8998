package attention

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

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
	case c.FirstVisible != nil && c.Window > 0:
		return errors.New("a call takes a Window or FirstVisible, not both")
	case len(c.Slopes) != 0 && len(c.Slopes) != c.Heads:
		return fmt.Errorf("%d slopes for %d query heads", len(c.Slopes), c.Heads)
	case slices.ContainsFunc(c.Slopes, infinite):
		return fmt.Errorf("the slopes %v are not all finite", c.Slopes)
	case len(c.Sinks) != 0 && len(c.Sinks) != c.Heads:
		return fmt.Errorf("%d sinks for %d query heads", len(c.Sinks), c.Heads)
	case slices.ContainsFunc(c.Sinks, func(x float32) bool { return !(x <= math.MaxFloat32) }):
		return fmt.Errorf("the sinks %v are not all finite or −Inf", c.Sinks)
	}
	return c.checkRoPE()
}

func (c *Call) checkRoPE() error {
	frequencies := c.RoPE.Frequencies
	if 2*len(frequencies) > c.KeyDim || slices.ContainsFunc(frequencies, func(f float64) bool { return f-f != 0 }) {
		return fmt.Errorf("RoPE has %d frequencies, which must be finite and at most half the key size of %d",
			len(frequencies), c.KeyDim)
	}
	return nil
}

func (c *Call) checkSequence(s *Sequence) error {
	if room := len(s.Blocks) * c.BlockSize; s.Past < 0 || s.New < 0 || s.New > room-s.Past {
		return fmt.Errorf("%d past and %d new tokens do not fit %d blocks of %d",
			s.Past, s.New, len(s.Blocks), c.BlockSize)
	}
	switch {
	case s.Scores != nil && (len(s.Scores) != s.Past+s.New || s.Scored < 0 || s.Scored > s.New):
		return fmt.Errorf("%d scores from the last %d queries do not fit %d past and %d new tokens",
			len(s.Scores), s.Scored, s.Past, s.New)
	case infinite(s.Threshold):
		return fmt.Errorf("threshold %v is not finite", s.Threshold)
	case s.Threshold > 0 && (c.Sparse.Stride < 1 || c.Sparse.Block < 1 || c.Sparse.Block%c.Sparse.Stride != 0):
		return fmt.Errorf("it has a threshold, but the sparse block of %d is no positive multiple of the stride of %d",
			c.Sparse.Block, c.Sparse.Stride)
	case s.New == 0:
		return nil
	}
	if err := s.checkRuns(); err != nil {
		return err
	}
	return c.checkBlocks(s, c.firstVisibleIndex(s, s.Past), s.Past+s.New)
}

// checkBlocks checks that the blocks of a range of indices are large enough.
func (c *Call) checkBlocks(s *Sequence, from, to int) error {
	need := c.BlockBytes()
	for i := from / c.BlockSize; i < ceilDiv(to, c.BlockSize); i++ {
		if len(s.Blocks[i])-need < c.Offset {
			return fmt.Errorf("block %d has %d bytes, too few for %d at offset %d", i, len(s.Blocks[i]), need, c.Offset)
		}
	}
	return nil
}

func (r Rows) check(name string, rows, heads, dim int) error {
	width := heads * dim
	switch {
	case r.Stride == 0 && len(r.Data) != rows*width:
		return fmt.Errorf("%s has %d numbers, but %d rows of %d heads of %d make %d",
			name, len(r.Data), rows, heads, dim, rows*width)
	case r.Stride == 0 || rows == 0:
		return nil
	case r.Stride < width:
		return fmt.Errorf("%s has stride %d, but a row of %d heads of %d takes %d", name, r.Stride, heads, dim, width)
	case len(r.Data) < width || (len(r.Data)-width)/r.Stride < rows-1:
		return fmt.Errorf("%s has %d numbers, too few for %d rows of %d at stride %d",
			name, len(r.Data), rows, width, r.Stride)
	}
	return nil
}

func infinite(x float32) bool { return x-x != 0 }
