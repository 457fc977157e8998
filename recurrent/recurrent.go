// Package recurrent has the operators of layers that keep a state of fixed size:
// a causal convolution, the gated delta rule, and Mamba-2's selective scan.
//
// Each operator declares a tensor for [messages.Layer.State]. Its Apply computes one part of one
// sequence's input, as handed out by Step.Recur in package actors. Parts touch different
// memory, so they may run at once. Nothing is allocated.
//
// Operators go token by token, however many there are. So the bits of outputs
// and states depend neither on how tokens are cut into steps, nor on the counts
// after which state is kept.
package recurrent

import (
	"fmt"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// maxSize is beyond any model's dimensions, and keeps a product of three from overflowing.
const maxSize = 1 << 20

// Round rounds state to a precision. A layer whose state is not Float32 does so after every token, so that
// its bits do not depend on where steps end.
func Round(k asm.Kernels, state []float32, precision messages.Precision) {
	k.Round(state, precision.Type())
}

// advance takes size numbers of a tensor, from an offset on, through an input's tokens. The first token
// after each kept state writes to the next one, and later tokens update that in place.
func advance(
	k asm.Kernels, state *messages.State, tensor, offset, size int, precision messages.Precision,
	update func(token int, next, old []float32),
) {
	old := state.Old[tensor][offset:][:size]
	asm.Prefetch(old) // The kernel goes down columns, which memory delivers far slower than rows.
	token := 0
	for _, kept := range state.Kept {
		next := kept.Tensors[tensor][offset:][:size]
		asm.Prefetch(next)
		for ; token < kept.After; token++ {
			update(token, next, old)
			Round(k, next, precision)
			old = next
		}
	}
}

// checker remembers the first fault in an operator's arguments.
type checker struct{ err error }

func (c *checker) failf(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *checker) within(name string, value, least, most int) {
	if value < least || value > most {
		c.failf("%s is %d, but must be from %d to %d", name, value, least, most)
	}
}

func (c *checker) precision(p messages.Precision) {
	if p.Type().Size() == 0 {
		c.failf("the precision %d is unknown", p)
	}
}

func (c *checker) length(name string, x []float32, want int) {
	if len(x) != want {
		c.failf("%s has %d numbers, but needs %d", name, len(x), want)
	}
}

// state checks that a tensor has the given size, in the old state and in every kept one.
func (c *checker) state(s *messages.State, tensor, size int) {
	if s == nil || s.Row < 0 || len(s.Kept) == 0 || s.Kept[len(s.Kept)-1].After != s.Tokens {
		c.failf("a state needs a row, and must be kept after its last token")
		return
	}
	c.tensor(s.Old, tensor, size)
	done := 0
	for _, kept := range s.Kept {
		c.within("Kept.After", kept.After, done+1, s.Tokens)
		c.tensor(kept.Tensors, tensor, size)
		done = kept.After
	}
}

func (c *checker) tensor(tensors [][]float32, index, size int) {
	c.within("the tensor's index", index, 0, len(tensors)-1)
	if c.err == nil {
		c.length("the state's tensor", tensors[index], size)
	}
}

// rows checks a step's rows, and returns those of the state's sequence.
func (c *checker) rows(name string, r messages.Rows, width int, s *messages.State) rows {
	if c.err != nil {
		return rows{}
	}
	if r.Stride == 0 {
		r.Stride = width
	}
	if r.Stride < width || len(r.Data) < width || (len(r.Data)-width)/r.Stride-s.Row < s.Tokens-1 {
		c.failf("%s has %d numbers at a stride of %d, but needs %d rows of %d",
			name, len(r.Data), r.Stride, s.Row+s.Tokens, width)
		return rows{}
	}
	return rows{r.Data[s.Row*r.Stride:], r.Stride}
}

// rows has a row for each token of one input.
type rows struct {
	data   []float32
	stride int
}

func (r rows) at(row, column, count int) []float32 { return r.data[row*r.stride+column:][:count] }
