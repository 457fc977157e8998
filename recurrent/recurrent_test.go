package recurrent_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/recurrent"
)

const tokens = 11

// operator is one under test, bound to random inputs.
type operator struct {
	name               string
	size, width, parts int // of its state, and of a row of outputs
	apply              func(k asm.Kernels, s *messages.State, part int, out messages.Rows) error
	// reference updates the state in float64, and returns the token's outputs.
	reference func(state []float64, token int) []float64
}

func operators() (all []operator) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range []recurrent.Convolution{
		{Channels: 1, Width: 2},
		{Channels: 37, Width: 3, Bias: random(rng, 37)},
		{Channels: 1043, Width: 4, Bias: random(rng, 1043), SiLU: true},
	} {
		all = append(all, convolution(rng, c))
	}
	for _, d := range []recurrent.DeltaRule{
		{KeyHeads: 1, ValueHeads: 1, KeyDim: 1, ValueDim: 1},
		{KeyHeads: 2, ValueHeads: 6, KeyDim: 7, ValueDim: 19},
		{KeyHeads: 2, ValueHeads: 4, KeyDim: 5, ValueDim: 3, Tiled: true},
		{KeyHeads: 2, ValueHeads: 2, KeyDim: 33, ValueDim: 91},
	} {
		all = append(all, deltaRule(rng, d))
	}
	for _, s := range []recurrent.SelectiveScan{
		{Heads: 1, HeadDim: 1, Groups: 1, StateDim: 1},
		{Heads: 6, HeadDim: 19, Groups: 2, StateDim: 7, Skip: random(rng, 6)},
		{Heads: 2, HeadDim: 155, Groups: 1, StateDim: 12, Skip: random(rng, 2)},
	} {
		all = append(all, selectiveScan(rng, s))
	}
	return all
}

func convolution(rng *rand.Rand, c recurrent.Convolution) operator {
	c.Weights = random(rng, c.Width*c.Channels)
	x := padded(c.Channels, rng.NormFloat64)
	return operator{
		name:  fmt.Sprint("convolution", c.Tensor().Shape),
		size:  (c.Width - 1) * c.Channels,
		width: c.Channels,
		parts: c.Parts(),
		apply: func(k asm.Kernels, s *messages.State, part int, out messages.Rows) error {
			return c.Apply(k, s, 1, part, x, out)
		},
		reference: func(state []float64, token int) []float64 {
			window := slices.Concat(state, widened(x.Data[token*x.Stride:][:c.Channels]))
			out := make([]float64, c.Channels)
			copy(state, window[c.Channels:])
			copy(out, widened(c.Bias))
			for i, weight := range c.Weights {
				out[i%c.Channels] += float64(weight) * window[i]
			}
			for i := 0; c.SiLU && i < len(out); i++ {
				out[i] /= 1 + math.Exp(-out[i])
			}
			return out
		},
	}
}

func deltaRule(rng *rand.Rand, d recurrent.DeltaRule) operator {
	in := recurrent.DeltaInputs{
		Queries: padded(d.KeyHeads*d.KeyDim, rng.NormFloat64), Keys: padded(d.KeyHeads*d.KeyDim, rng.NormFloat64),
		Values: padded(d.ValueHeads*d.ValueDim, rng.NormFloat64),
		Decay:  padded(d.ValueHeads, rng.Float64), Beta: padded(d.ValueHeads, rng.Float64),
	}
	return operator{
		name:  fmt.Sprint("delta", d.Tensor().Shape),
		size:  d.ValueHeads * d.KeyDim * d.ValueDim,
		width: d.ValueHeads * d.ValueDim,
		parts: d.Parts(),
		apply: func(k asm.Kernels, s *messages.State, part int, out messages.Rows) error {
			return d.Apply(k, s, 1, part, in, out)
		},
		reference: func(state []float64, token int) []float64 {
			of := func(r messages.Rows, head, size int) []float64 {
				return widened(r.Data[token*r.Stride+head*size:][:size])
			}
			out := make([]float64, d.ValueHeads*d.ValueDim)
			for head := range d.ValueHeads {
				keyHead := head * d.KeyHeads / d.ValueHeads
				if d.Tiled {
					keyHead = head % d.KeyHeads
				}
				q, k := unit(of(in.Queries, keyHead, d.KeyDim)), unit(of(in.Keys, keyHead, d.KeyDim))
				s, miss := state[head*d.KeyDim*d.ValueDim:][:d.KeyDim*d.ValueDim], of(in.Values, head, d.ValueDim)
				for i := range s {
					s[i] *= of(in.Decay, head, 1)[0]
					miss[i%d.ValueDim] -= s[i] * k[i/d.ValueDim]
				}
				for i := range s {
					s[i] += of(in.Beta, head, 1)[0] * k[i/d.ValueDim] * miss[i%d.ValueDim]
					out[head*d.ValueDim+i%d.ValueDim] += s[i] * q[i/d.ValueDim] / math.Sqrt(float64(d.KeyDim))
				}
			}
			return out
		},
	}
}

func selectiveScan(rng *rand.Rand, s recurrent.SelectiveScan) operator {
	in := recurrent.ScanInputs{
		X: padded(s.Heads*s.HeadDim, rng.NormFloat64),
		B: padded(s.Groups*s.StateDim, rng.NormFloat64), C: padded(s.Groups*s.StateDim, rng.NormFloat64),
		Step: padded(s.Heads, rng.Float64), Decay: padded(s.Heads, rng.Float64),
	}
	return operator{
		name:  fmt.Sprint("scan", s.Tensor().Shape),
		size:  s.Heads * s.StateDim * s.HeadDim,
		width: s.Heads * s.HeadDim,
		parts: s.Parts(),
		apply: func(k asm.Kernels, state *messages.State, part int, out messages.Rows) error {
			return s.Apply(k, state, 1, part, in, out)
		},
		reference: func(state []float64, token int) []float64 {
			of := func(r messages.Rows, i int) float64 { return float64(r.Data[token*r.Stride+i]) }
			out := make([]float64, s.Heads*s.HeadDim)
			for i := range state {
				head := i / s.HeadDim / s.StateDim
				channel, n := head*s.HeadDim+i%s.HeadDim, head*s.Groups/s.Heads*s.StateDim+i/s.HeadDim%s.StateDim
				state[i] = of(in.Decay, head)*state[i] + of(in.Step, head)*of(in.B, n)*of(in.X, channel)
				out[channel] += state[i] * of(in.C, n)
			}
			for channel := 0; s.Skip != nil && channel < len(out); channel++ {
				out[channel] += float64(s.Skip[channel/s.HeadDim]) * of(in.X, channel)
			}
			return out
		},
	}
}

func unit(x []float64) []float64 {
	squares := 1e-6
	for _, v := range x {
		squares += v * v
	}
	for i := range x {
		x[i] /= math.Sqrt(squares)
	}
	return x
}

func widened(x []float32) (wide []float64) {
	for _, v := range x {
		wide = append(wide, float64(v))
	}
	return wide
}

func random(rng *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return x
}

func garbage(n int) []float32 { return slices.Repeat([]float32{float32(math.NaN())}, n) }

// padded returns a row for each token, with NaN between them.
func padded(width int, next func() float64) messages.Rows {
	r := messages.Rows{Data: garbage(tokens * (width + 3)), Stride: width + 3}
	for i := range tokens * width {
		r.Data[i/width*r.Stride+i%width] = float32(next())
	}
	return r
}

// state starts at a row, and is kept after those counts. The tensor is its second.
func state(old []float32, row int, counts ...int) *messages.State {
	s := &messages.State{Row: row, Tokens: counts[len(counts)-1], Old: [][]float32{nil, old}}
	for _, count := range counts {
		s.Kept = append(s.Kept, messages.Kept{After: count, Tensors: [][]float32{nil, garbage(len(old))}})
	}
	return s
}

func (o operator) run(t *testing.T, k asm.Kernels, s *messages.State, out messages.Rows) {
	old := slices.Clone(s.Old[1])
	for part := range o.parts {
		require.NoError(t, o.apply(k, s, o.parts-1-part, out))
	}
	require.Equal(t, old, s.Old[1], "the old state was written")
}

func onEveryTier(t *testing.T, test func(t *testing.T, k asm.Kernels, o operator, old []float32)) {
	for _, tier := range asm.Available() {
		k, err := asm.Select(tier)
		require.NoError(t, err)
		for _, o := range operators() {
			t.Run(tier.String()+"/"+o.name, func(t *testing.T) {
				test(t, k, o, random(rand.New(rand.NewPCG(3, 4)), o.size))
			})
		}
	}
}

func TestOperatorsMatchFloat64(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, o operator, old []float32) {
		s, out := state(old, 2, 1, 2, 7, tokens-2), padded(o.width, math.NaN)
		o.run(t, k, s, out)

		want, wantOut := widened(old), widened(garbage(len(out.Data)))
		for token := range s.Tokens {
			copy(wantOut[(s.Row+token)*out.Stride:], o.reference(want, s.Row+token))
			if token+1 == s.Kept[0].After {
				require.InDeltaSlice(t, want, widened(s.Kept[0].Tensors[1]), 1e-5)
				s.Kept = s.Kept[1:]
			}
		}
		require.InDeltaSlice(t, wantOut, widened(out.Data), 1e-5) // NaN matches only NaN
	})
}

func TestBitsDependNeitherOnStepsNorOnWhatIsKept(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, o operator, old []float32) {
		everyCount, want := state(old, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, tokens), garbage(tokens*o.width)
		o.run(t, k, everyCount, messages.Rows{Data: want})
		for _, stepSize := range []int{1, 2, 5, tokens} {
			latest, got := old, garbage(len(want))
			for row := 0; row < tokens; row += stepSize {
				s := state(latest, row, min(stepSize, tokens-row))
				o.run(t, k, s, messages.Rows{Data: got})
				latest = s.Kept[0].Tensors[1]
				require.Equal(t, everyCount.Kept[row+s.Tokens-1].Tensors[1], latest)
			}
			require.Equal(t, want, got)
		}
	})
}

func TestOperatorsAllocateNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("reporting to the race detector allocates")
	}
	onEveryTier(t, func(t *testing.T, k asm.Kernels, o operator, old []float32) {
		s, out := state(old, 0, 1, tokens), padded(o.width, math.NaN)
		require.Zero(t, testing.AllocsPerRun(5, func() {
			if o.apply(k, s, 0, out) != nil {
				t.Fail()
			}
		}))
	})
}

func TestBadArgumentsAreErrors(t *testing.T) {
	onEveryTier(t, func(t *testing.T, k asm.Kernels, o operator, old []float32) {
		out := padded(o.width, math.NaN)
		for message, s := range map[string]*messages.State{
			"a state needs a row":            nil,
			"kept after its last token":      {Tokens: 1},
			"Kept.After is 2":                state(old, 0, 2, 2),
			"the state's tensor has":         state(old[1:], 0, 1),
			"the tensor's index is 1":        {Tokens: 1, Kept: []messages.Kept{{After: 1}}},
			fmt.Sprint(tokens+1, " rows of"): state(old, 1, tokens),
		} {
			require.ErrorContains(t, o.apply(k, s, 0, out), message)
		}
		require.ErrorContains(t, o.apply(k, state(old, 0, 1), o.parts, out), "the part is")
		require.ErrorContains(t, o.apply(k, state(old, 0, 1), 0, messages.Rows{}), "out has 0 numbers")
	})
}

func TestBadSizesAreErrors(t *testing.T) {
	two := make([]float32, 2)
	for message, operator := range map[string]interface{ Check() error }{
		"the convolution's width is 1":       &recurrent.Convolution{Channels: 2, Width: 1, Weights: two},
		"Weights has 2 numbers, but needs 3": &recurrent.Convolution{Channels: 1, Width: 3, Weights: two},
		"Bias has 2 numbers, but needs 1":    &recurrent.Convolution{Channels: 1, Width: 2, Weights: two, Bias: two},

		"3 heads cannot share 2 groups": &recurrent.SelectiveScan{Heads: 3, HeadDim: 1, Groups: 2, StateDim: 1},
		"Skip has 2 numbers, but needs 1": &recurrent.SelectiveScan{
			Heads: 1, HeadDim: 1, Groups: 1, StateDim: 1, Skip: two,
		},

		"the number of key heads is 0": &recurrent.DeltaRule{},
		"3 value heads cannot share 2 key heads": &recurrent.DeltaRule{
			KeyHeads: 2, ValueHeads: 3, KeyDim: 1, ValueDim: 1,
		},
	} {
		require.ErrorContains(t, operator.Check(), message)
	}
}

func TestAConvolutionRefusesToWorkInPlace(t *testing.T) {
	c, x := recurrent.Convolution{Channels: 1, Width: 2, Weights: []float32{1, 1}}, messages.Rows{Data: []float32{1, 2}}
	require.ErrorContains(t, c.Apply(asm.Kernels{}, state([]float32{0}, 0, 2), 1, 0, x, x), "over its input")
}
