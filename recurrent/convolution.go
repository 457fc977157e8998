package recurrent

import (
	"errors"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// channelsPerPart keeps a part's weights and inputs in the first-level cache.
const channelsPerPart = 512

// Convolution is a causal depthwise convolution: each channel's output is a
// weighted sum of its last Width inputs, the token's own included.
type Convolution struct {
	Channels, Width int       // Width is at least 2
	Weights         []float32 // [Width][Channels], the oldest input's first; PyTorch has the transpose
	Bias            []float32 // [Channels], or nil
	SiLU            bool      // of the outputs
	// Precision is the state's. Earlier inputs come from the state, so all but the token's own are rounded to it.
	Precision messages.Precision
}

// Check reports what is wrong with the sizes, if anything.
func (c *Convolution) Check() error {
	var check checker
	check.within("the number of channels", c.Channels, 1, maxSize)
	check.within("the convolution's width", c.Width, 2, maxSize)
	check.length("Weights", c.Weights, c.Width*c.Channels)
	check.precision(c.Precision)
	if c.Bias != nil {
		check.length("Bias", c.Bias, c.Channels)
	}
	return check.err
}

// Tensor declares the state: the latest inputs, oldest first.
func (c *Convolution) Tensor() messages.Tensor {
	return messages.Tensor{Name: "convolution", Shape: []int{c.Width - 1, c.Channels}, Precision: c.Precision}
}

// Parts returns the number of parts, which are ranges of channels.
func (c *Convolution) Parts() int { return (c.Channels + channelsPerPart - 1) / channelsPerPart }

// Apply computes one part of the sequence's rows of out, and of its state tensor with the given
// index. X and out have the whole step's rows of Channels, and must not overlap.
func (c *Convolution) Apply(k asm.Kernels, state *messages.State, tensor, part int, x, out messages.Rows) error {
	past := c.Width - 1
	check := checker{c.Check()}
	check.within("the part", part, 0, c.Parts()-1)
	check.state(state, tensor, past*c.Channels)
	inputs, outputs := check.rows("x", x, c.Channels, state), check.rows("out", out, c.Channels, state)
	if check.err != nil {
		return check.err
	}
	if &inputs.data[0] == &outputs.data[0] {
		return errors.New("a convolution cannot write over its input")
	}

	first := part * channelsPerPart
	count := min(channelsPerPart, c.Channels-first)
	share := func(matrix []float32, row int) []float32 { return matrix[row*c.Channels+first:][:count] }
	var rounded [channelsPerPart]float32
	// earlier returns an input rounded to the state's precision. The result is valid until the next call.
	earlier := func(token int) []float32 {
		switch {
		case token < 0:
			return share(state.Old[tensor], past+token)
		case c.Precision == messages.Float32:
			return inputs.at(token, first, count)
		}
		copy(rounded[:], inputs.at(token, first, count))
		Round(k, rounded[:count], c.Precision)
		return rounded[:count]
	}

	for token := range state.Tokens {
		sum := outputs.at(token, first, count)
		if c.Bias != nil {
			copy(sum, c.Bias[first:])
		} else {
			clear(sum)
		}
		for tap := range past {
			k.MulAdd(sum, share(c.Weights, tap), earlier(token-past+tap))
		}
		k.MulAdd(sum, share(c.Weights, past), inputs.at(token, first, count))
		if c.SiLU {
			k.SiLU(sum)
		}
	}
	for _, kept := range state.Kept {
		for row := range past {
			copy(share(kept.Tensors[tensor], row), earlier(kept.After-past+row))
		}
	}
	return nil
}
