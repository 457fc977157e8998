package actors_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// BenchmarkShiftedKeys is a whole step through four layers at depth 4,096, after edits that leave
// the keys with more and more distinct shifts.
func BenchmarkShiftedKeys(b *testing.B) {
	const depth, headDim = 4096, 128
	rope := &messages.RoPE{}
	for pair := range headDim / 2 {
		rope.Frequencies = append(rope.Frequencies, math.Pow(10_000, -2*float64(pair)/headDim))
	}
	layer := messages.Layer{Heads: 16, KVHeads: 4, KeyDim: headDim, RoPE: rope}
	config := actors.Config{Layers: []messages.Layer{layer, layer, layer, layer}, NoPrefixCache: true}

	// shiftEvery moves each span of tokens one position further than the span before it.
	shiftEvery := func(span int) func(context.Context, *actors.Sequence) error {
		return func(ctx context.Context, s *actors.Sequence) error {
			for from := depth - span; from > 0; from -= span {
				if _, err := s.Shift(ctx, from, messages.End, 1); err != nil {
					return err
				}
			}
			return nil
		}
	}
	divide := func(ctx context.Context, s *actors.Sequence) error {
		return errorOf(s.Divide(ctx, 0, messages.End, 4))
	}
	for _, edit := range []struct {
		name  string
		apply func(context.Context, *actors.Sequence) error
	}{
		{"unshifted", shiftEvery(depth)},
		{"one shift", shiftEvery(depth / 2)},
		{"a shift for each block", shiftEvery(32)},
		{"divided by 4", divide},
	} {
		b.Run(edit.name, func(b *testing.B) {
			r := startBench(b, config, depth)
			require.NoError(b, edit.apply(b.Context(), r.sequence))
			b.Run("decode", func(b *testing.B) {
				for b.Loop() {
					r.step(1).Abort()
				}
			})
			b.Run("prefill", func(b *testing.B) {
				for b.Loop() {
					r.step(128).Abort()
				}
			})
		})
	}
}
