package attention_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/vmem/guard"
)

// scoring turns on scores for a call's last sequence, from the given number of queries.
func scoring(c *attention.Call, queries int) *attention.Call {
	s := &c.Sequences[len(c.Sequences)-1]
	s.Scores, s.Scored = guard.Make[float32](arena, s.Past+s.New), min(queries, s.New)
	return c
}

func soiled(c *attention.Call) *attention.Call {
	for i := range c.Sequences[len(c.Sequences)-1].Scores {
		c.Sequences[len(c.Sequences)-1].Scores[i] = 9
	}
	return c
}

func TestScoresChangeNoOutputAndKeepTheirBits(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		for trial, fresh := range []int{1, 3, 120, 1, 1, 2} {
			shape := randomShape(rng)
			shape.KeyDim, shape.ValueDim = min(shape.KeyDim, 6), min(shape.ValueDim, 6)
			s, mate := newStream(shape, 5000, uint64(trial)), newStream(shape, 9, 99)
			s.options = func(c *attention.Call) { c.Window = 1 }
			advance(t, on(op, nil), []*stream{s}, s.total-fresh)
			s.options = func(c *attention.Call) { c.Window = 4500 * (trial / 4) }

			unscored, want := callFor([]*stream{s}, fresh), scoring(callFor([]*stream{s}, fresh), 100)
			got := soiled(scoring(callFor([]*stream{mate, s}, 9, fresh), 100))
			require.NoError(t, op.Attend(unscored, nil))
			require.NoError(t, op.Attend(want, nil))
			require.NoError(t, op.Attend(got, goroutines(2+trial%3*2)))
			require.Equal(t, unscored.Output.Data, want.Output.Data)
			require.True(t, slices.Equal(want.Sequences[0].Scores, got.Sequences[1].Scores))
		}
	})
}

// Blocks 1 and 2 of the keys differ only below what f16 holds. As stored they tie,
// and the earlier is kept; unrounded, the later would be the heavier.
func TestXAttentionEstimatesFromStoredKeys(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, _ *rand.Rand) {
		shape := attention.Shape{Heads: 1, KVHeads: 1, Layout: asm.Layout{BlockSize: 4, KeyDim: 1, ValueDim: 1}}
		c := &attention.Call{
			Shape: shape, Sparse: attention.Tiling{Block: 1, Stride: 1},
			Sequences: []attention.Sequence{
				{Blocks: [][]byte{make([]byte, shape.BlockBytes())}, New: 4, Threshold: 0.4},
			},
			Query:  attention.Rows{Data: []float32{1, 1, 1, 1}},
			Key:    attention.Rows{Data: []float32{-40, 8, 8.001, -40}},
			Value:  attention.Rows{Data: []float32{0, 1, 2, 3}},
			Output: attention.Rows{Data: make([]float32, 4)},
		}
		require.NoError(t, op.Attend(c, nil))
		require.InDelta(t, 1, c.Output.Data[3], 1e-6)

		c.Sequences[0].Threshold = 1
		require.NoError(t, op.Attend(c, nil))
		require.InDelta(t, 1.5, c.Output.Data[3], 1e-6, "all of the weight is all of the blocks")
	})
}

func TestScoredCallsAllocateNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	shape := attention.Shape{Heads: 2, KVHeads: 1, Layout: asm.Layout{BlockSize: 8, KeyDim: 4, ValueDim: 4}}
	c, op := scoring(callFor([]*stream{newStream(shape, 300, 1)}, 300), 8), attention.NewOperator(asm.Kernels{})
	c.Sinks = []float32{0, 1}
	require.Zero(t, testing.AllocsPerRun(3, func() {
		if err := op.Attend(c, nil); err != nil {
			t.Fatal(err)
		}
	}))
}
