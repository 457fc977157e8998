package model

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// The tiny models are too narrow for a second slice.
func TestExpertsGiveTheSameBitsInSlicesOfColumns(t *testing.T) {
	const hidden, inner, count, perToken, tokens = 1120, 32, 5, 4, 500
	require.Greater(t, tokens*perToken*hidden, 2*sliceFloats)
	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	rng := rand.New(rand.NewPCG(1, 2))
	normals := func(n int) []float32 {
		x := make([]float32, n)
		for i := range x {
			x[i] = float32(rng.NormFloat64() / 8)
		}
		return x
	}
	layer := func(coding asm.Coding, out, in int) linear {
		m := &asm.Matrix{Type: asm.F32, Coding: coding, In: in, Out: out}
		m.Data = make([]byte, m.Bytes())
		for o := range out {
			if coding == asm.Floats {
				kernels.Pack(m, o, normals(in))
				continue
			}
			group := asm.Group{Scale: 0x1400, Codes: [8]uint32{rng.Uint32(), rng.Uint32(), rng.Uint32()}}
			m.PackGroups(o, 0, slices.Repeat([]asm.Group{group}, in/asm.GroupSize))
		}
		return linear{weights: m, bias: normals(out)}
	}

	for _, coding := range []asm.Coding{asm.Floats, asm.Symmetric8} {
		expert := func(int) *mlp {
			return &mlp{up: project(layer(coding, inner, hidden)), down: project(layer(coding, hidden, inner))}
		}
		floats := coding == asm.Floats
		e := &experts{
			router: router{logits: project(layer(asm.Floats, count+1, hidden)), count: count, perToken: perToken},
			shared: expert(0), gatesShared: floats, upNeedsFloats: floats, downNeedsFloats: floats,
		}
		for i := range count {
			one := expert(i)
			e.up, e.down = append(e.up, one.up), append(e.down, one.down)
		}
		p := &pass{step: anyStep(t)}
		p.init(kernels)
		mix := func(inputs []float32) []float32 {
			x := &buffer{slices.Clone(inputs), hidden}
			p.rows = len(inputs) / hidden
			p.route(&e.router, x)
			return p.mix(e, x).data
		}
		inputs := normals(tokens * hidden)
		together := mix(inputs)
		for token := 0; token < tokens; token += 37 {
			require.Equal(t, mix(inputs[token*hidden:][:hidden]), together[token*hidden:][:hidden], "token %d", token)
		}
		room := cap(p.mixing.grouped.data)
		mix(inputs[:(tokens-40)*hidden])
		require.Equal(t, room, cap(p.mixing.grouped.data), "a smaller step needs no more memory")
		require.NoError(t, p.err)
	}
}

// anyStep returns a step that serves for its workers.
func anyStep(t *testing.T) *actors.Step {
	rt, err := actors.Start(actors.Config{Layers: []messages.Layer{{Heads: 1, KeyDim: 1}}, Memory: 1 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close()) })
	sequence, err := rt.Open(t.Context(), messages.Prompt{})
	require.NoError(t, err)
	step, err := rt.Begin(t.Context(), []actors.Input{{Sequence: sequence, Tokens: []int32{0}}})
	require.NoError(t, err)
	t.Cleanup(func() { step.Abort() })
	return step
}
