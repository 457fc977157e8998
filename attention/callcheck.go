package attention

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// minSoftCap and its inverse keep the arithmetic of a soft cap far from overflow and underflow.
const minSoftCap = 1e-12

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
		rows += c.Sequences[i].rows()
	}
	return c.checkRows(rows)
}

// checkRows checks the arguments that the mode takes, and that the others are empty.
func (c *Call) checkRows(rows int) error {
	attends, stores := c.Mode != StoreOnly, c.Mode != AttendOnly
	for _, argument := range [...]struct {
		name       string
		rows       Rows
		heads, dim int
		taken      bool
	}{
		{"query", c.Query, c.Heads, c.KeyDim, attends},
		{"key", c.Key, c.KVHeads, c.KeyDim, stores},
		{"value", c.Value, c.KVHeads, c.ValueDim, stores && !c.Latent},
		{"output", c.Output, c.Heads, c.ValueDim, attends},
	} {
		if argument.taken {
			if err := argument.rows.check(argument.name, rows, argument.heads, argument.dim); err != nil {
				return err
			}
		} else if n := len(argument.rows.Data); n > 0 {
			return fmt.Errorf("%s has %d numbers, but must be empty: %s", argument.name, n, c.whyEmpty(argument.name))
		}
	}
	return nil
}

func (c *Call) whyEmpty(argument string) string {
	switch {
	case c.Mode == AttendOnly:
		return "the keys and values are stored already"
	case argument == "value":
		return "latent values are the start of the keys"
	}
	return "the call only stores"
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
	case c.Mode > StoreOnly:
		return fmt.Errorf("the mode %d is unknown", c.Mode)
	case c.SoftCap != 0 && !(c.SoftCap >= minSoftCap && c.SoftCap <= 1/minSoftCap):
		return fmt.Errorf("soft cap %v must be from %v to %v, or 0 for none", c.SoftCap, minSoftCap, 1/minSoftCap)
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
	if offset := c.RoPE.Offset; offset < 0 || offset > c.KeyDim-2*len(frequencies) {
		return fmt.Errorf("RoPE rotates %d dimensions from %d on, which a key of size %d does not have",
			2*len(frequencies), offset, c.KeyDim)
	}
	if c.Latent && len(frequencies) > 0 && c.RoPE.Offset < c.ValueDim {
		return fmt.Errorf("RoPE starts at dimension %d, but the first %d are the latent value, which is not rotated",
			c.RoPE.Offset, c.ValueDim)
	}
	return nil
}

func (c *Call) checkSequence(s *Sequence) error {
	if room := len(s.Blocks) * c.BlockSize; s.Past < 0 || s.New < 0 || s.stored() > room-s.Past {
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
	case s.New == 0 && len(s.Queries) == 0:
		return nil
	}
	if err := s.checkRuns(); err != nil {
		return err
	}
	err := cmp.Or(c.checkCombination(s), CheckParents(s.Parents, s.New),
		s.checkSpans(), s.checkQueries(), c.checkChosen(s))
	if err != nil {
		return err
	}
	return c.checkBlocks(s, c.visible(s, s.Past).from, s.Past+s.stored())
}

// checkCombination refuses the features that do not go together.
func (c *Call) checkCombination(s *Sequence) error {
	spans, tree, scored := len(s.Spans) > 0, s.Parents != nil, s.Scores != nil
	switch {
	case s.Cross && (c.Mode != AttendOnly || spans || tree || scored):
		return errors.New("cross-attention stores nothing, and takes no spans, tree or scores")
	case s.Cross && (c.Window > 0 || c.FirstVisible != nil || len(c.Slopes) > 0):
		return errors.New("cross-attention takes no window and no ALiBi: its queries have no place among the keys")
	case s.Queries != nil && (c.Mode != AttendOnly || scored):
		return errors.New("a call for only some queries stores nothing, and has no scores")
	case tree && (spans || scored):
		return errors.New("a tree takes no spans and no scores")
	case s.Threshold > 0 && (c.Mode != StoreAndAttend || spans || tree):
		return errors.New("XAttention estimates from the queries and keys of one call, without spans or a tree")
	case scored && c.Mode == StoreOnly:
		return errors.New("a call that only stores has no scores")
	}
	return nil
}

func (s *Sequence) checkSpans() error {
	if i := firstOutOfOrder(s.Spans, s.New); i >= 0 {
		return fmt.Errorf("span %d, %+v, is out of order, or not among the %d new tokens", i, s.Spans[i], s.New)
	}
	return nil
}

func (s *Sequence) checkQueries() error {
	for i, token := range s.Queries {
		if token < 0 || token >= s.New || i > 0 && token <= s.Queries[i-1] {
			return fmt.Errorf("query %d is for token %d, but they must rise and lie below %d", i, token, s.New)
		}
	}
	return nil
}

// CheckParents checks Sequence.Parents for a number of new tokens.
func CheckParents(parents []int, tokens int) error {
	if parents != nil && len(parents) != tokens {
		return fmt.Errorf("%d parents for %d tokens", len(parents), tokens)
	}
	for token, parent := range parents {
		if parent < -1 || parent >= token {
			return fmt.Errorf("token %d has the parent %d, which is neither an earlier token nor -1", token, parent)
		}
	}
	return nil
}

func (c *Call) checkChosen(s *Sequence) error {
	if s.Chosen != nil && len(s.Chosen) != s.rows() && len(s.Chosen) != s.rows()*c.KVHeads {
		return fmt.Errorf("%d choices of keys for %d rows with %d KV heads", len(s.Chosen), s.rows(), c.KVHeads)
	}
	for entry, ranges := range s.Chosen {
		if i := firstOutOfOrder(ranges, math.MaxInt); i >= 0 {
			return fmt.Errorf("choice %d has the range %+v, which is negative, reversed or out of order",
				entry, ranges[i])
		}
	}
	return nil
}

// firstOutOfOrder returns the first range that is reversed, starts before the end of the one before it, or lies
// outside [0, limit). If there is none it returns -1.
func firstOutOfOrder(ranges []Range, limit int) int {
	end := 0
	for i, r := range ranges {
		if r.From < end || r.To < r.From || r.To > limit {
			return i
		}
		end = r.To
	}
	return -1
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
