package actors_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
	operators "github.com/quire/quire/recurrent"
)

// faultyKind is a window of 8, except for the methods that are overridden.
type faultyKind struct {
	first, most, resumable func(int) int
}

func orElse(f func(int) int, n, otherwise int) int {
	if f != nil {
		return f(n)
	}
	return otherwise
}

func (k faultyKind) FirstVisible(position int) int {
	return orElse(k.first, position, max(position-7, 0))
}
func (k faultyKind) MaxVisible(n int) int    { return orElse(k.most, n, min(n, 8)) }
func (k faultyKind) LastResumable(n int) int { return orElse(k.resumable, n, n) }
func (faultyKind) String() string            { return "mine" }

func TestAKindThatBreaksTheRulesIsRefused(t *testing.T) {
	for _, c := range []struct {
		refusal string
		kind    faultyKind
	}{
		{
			`FirstVisible(0) of its kind "mine" is 1, but must be from 0 to 0`,
			faultyKind{first: func(p int) int { return p + 1 }},
		},
		{
			`FirstVisible(20) of its kind "mine" is 0, but must be from 19 to`,
			faultyKind{first: func(p int) int { return p % 20 }},
		},
		{
			`MaxVisible(5) of its kind "mine" is 4, but must be from 5 to 5`,
			faultyKind{most: func(n int) int { return min(n, 4) }},
		},
		{
			`LastResumable(0) of its kind "mine" is 1, but must be a resumable`,
			faultyKind{resumable: func(n int) int { return n + 1 }},
		},
		{"its kind panics", faultyKind{first: func(p int) int { return 1 / p }}},
	} {
		_, err := actors.Start(actors.Config{Layers: []messages.Layer{{Heads: 1, KeyDim: 4, Kind: c.kind}}, Blocks: 4})
		require.ErrorContains(t, err, "layer 0: "+c.refusal)
	}
	both := messages.Layer{Heads: 1, KeyDim: 4, Kind: faultyKind{}, Window: 8}
	_, err := actors.Start(actors.Config{Layers: []messages.Layer{both}, Blocks: 4})
	require.ErrorContains(t, err, "both a Kind and a window")
}

// The naive model knows windows, so it can judge a custom kind that behaves like a window.
func TestAnOwnKindWorksLikeABuiltInOne(t *testing.T) {
	for _, keepWindows := range []bool{false, true} {
		dir := t.TempDir()
		startOwn := func() *rig {
			r := start(t, 64, windowed(8, false), inFolder(dir), func(c *actors.Config) {
				c.Layers[1].Window = 0
				c.Layers[1].Kind = faultyKind{}
				c.KeepWindows = keepWindows
			})
			r.layers = slices.Clone(r.layers)
			r.layers[1].Window = 8
			return r
		}
		r := startOwn()
		s := r.fill(count(0, 30)...)
		require.Equal(t, keepWindows, s.describe().Groups[1].Lowest == 0)
		s.fork().add(1, 2, 3)
		file := s.save()
		require.NoError(t, r.Close())

		r = startOwn()
		require.Equal(t, 29, r.reuse(count(0, 30)...))
		r.restore(bytes.NewReader(file), s.model).add(4)
		builtIn := start(t, 64, windowed(8, false), func(c *actors.Config) { c.KeepWindows = keepWindows })
		require.ErrorContains(t, errorOf(builtIn.Restore(t.Context(), bytes.NewReader(file), "model")), "mine")
	}
}

// narrowLayer runs a convolution and the delta rule on state of some precision.
type narrowLayer struct {
	convolution operators.Convolution
	delta       operators.DeltaRule
	inputs      []float32 // [token][channels]
}

const narrowChannels = 16

func newNarrowLayer(precision messages.Precision, tokens int) *narrowLayer {
	rng := rand.New(rand.NewPCG(7, 8))
	random := func(n int) (x []float32) {
		for range n {
			x = append(x, rng.Float32())
		}
		return x
	}
	return &narrowLayer{
		convolution: operators.Convolution{
			Channels:  narrowChannels,
			Width:     3,
			Weights:   random(3 * narrowChannels),
			Precision: precision,
		},
		delta: operators.DeltaRule{
			KeyHeads:   1,
			ValueHeads: 1,
			KeyDim:     narrowChannels,
			ValueDim:   narrowChannels,
			Precision:  precision,
		},
		inputs: random(tokens * narrowChannels),
	}
}

func (l *narrowLayer) declare(c *actors.Config) {
	c.Layers = []messages.Layer{{State: []messages.Tensor{l.convolution.Tensor(), l.delta.Tensor()}}}
	c.CheckpointInterval = 8
}

// run returns the outputs of some more tokens of a sequence.
func (l *narrowLayer) run(r *rig, s *actors.Sequence, from, to int) []float32 {
	step, err := r.Begin(r.t.Context(), []actors.Input{{Sequence: s, Tokens: count(from, to-from)}})
	require.NoError(r.t, err)
	k := asm.Kernels{}
	x := messages.Rows{Data: l.inputs[from*narrowChannels : to*narrowChannels]}
	mixed, out := messages.Rows{Data: make([]float32, len(x.Data))}, messages.Rows{Data: make([]float32, len(x.Data))}
	gates := messages.Rows{Data: x.Data, Stride: narrowChannels}
	in := operators.DeltaInputs{Queries: x, Keys: mixed, Values: mixed, Decay: gates, Beta: gates}
	var errs [2]error
	convolve := func(_, _ int, s *messages.State) { errs[0] = l.convolution.Apply(k, s, 0, 0, x, mixed) }
	require.NoError(r.t, step.Recur(0, 1, convolve))
	applyDelta := func(_, _ int, s *messages.State) { errs[1] = l.delta.Apply(k, s, 1, 0, in, out) }
	require.NoError(r.t, step.Recur(0, 1, applyDelta))
	require.Equal(r.t, [2]error{}, errs)
	require.NoError(r.t, step.Commit())
	return out.Data
}

func TestNarrowStateTakesHalfAndKeepsItsBitsInAnyChunks(t *testing.T) {
	const tokens = 30
	wide := newNarrowLayer(messages.Float32, tokens)
	wideRig := start(t, 64, wide.declare)
	exact := wide.run(wideRig, wideRig.openPrompt(messages.Prompt{}).Sequence, 0, tokens)

	for precision, tolerance := range map[messages.Precision]float64{messages.Float16: 2e-3, messages.BFloat16: 2e-2} {
		l := newNarrowLayer(precision, tokens)
		r := start(t, 64, l.declare)
		require.Equal(t, wideRig.Bytes(1)/2, r.Bytes(1))
		whole := l.run(r, r.openPrompt(messages.Prompt{}).Sequence, 0, tokens)
		require.InDeltaSlice(t, exact, whole, tolerance)
		require.NotEqual(t, exact, whole)

		s := r.openPrompt(messages.Prompt{Tokens: count(0, 12)})
		require.Equal(t, 8, s.Reused())
		require.Equal(t, whole[8*narrowChannels:13*narrowChannels], l.run(r, s.Sequence, 8, 13))
		restored, err := start(t, 64, l.declare).Restore(t.Context(), bytes.NewReader(s.save()), "model")
		require.NoError(t, err)
		restored.Close()
		for token := 13; token < tokens; token++ {
			require.Equal(t, whole[token*narrowChannels:][:narrowChannels], l.run(r, s.Sequence, token, token+1))
		}
		file := bytes.NewReader(s.save())
		require.ErrorContains(t, errorOf(wideRig.Restore(t.Context(), file, "model")), "layer 0 as")
	}
}
