package attention_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/race"
)

// fill stores a stream's keys and values up to a length, attending next to nothing.
func fill(t *testing.T, op *attention.Operator, s *stream, length int) *stream {
	s.options = func(c *attention.Call) { c.Window = 1 }
	if s.done < length {
		advance(t, on(op, nil), []*stream{s}, length-s.done)
	}
	s.options = nil
	return s
}

// branch returns a stream that has a parent's first blocks, then own tokens of its own, and 4 to come.
func branch(t *testing.T, op *attention.Operator, parent *stream, blocks, own int, seed uint64) *stream {
	s := newStream(parent.shape, blocks*parent.shape.BlockSize+own+4, seed)
	s.done = copy(s.blocks, parent.blocks[:blocks]) * s.shape.BlockSize
	return fill(t, op, s, s.done+own)
}

func TestSharingAPrefixChangesNoBit(t *testing.T) {
	onEveryTier(t, func(t *testing.T, op *attention.Operator, rng *rand.Rand) {
		groups := 0
		for trial := range uint64(12) {
			shape := randomShape(rng)
			shape.KeyDim, shape.ValueDim = min(shape.KeyDim, 6), min(shape.ValueDim, 6)
			streams, counts := []*stream{fill(t, op, newStream(shape, 1034, trial), 1030)}, []int{1}
			for i := range uint64(9) {
				parent := streams[rng.IntN(len(streams))]
				blocks := parent.done / shape.BlockSize * (2 + rng.IntN(3)) / 4
				streams = append(streams, branch(t, op, parent, blocks, rng.IntN(2)*rng.IntN(400), 100+i))
				counts = append(counts, 1+rng.IntN(4))
			}
			call := func(first, end int) *attention.Call {
				c := callFor(streams[first:end], counts[first:end]...)
				for h := 0; trial%2 == 1 && h < c.Heads; h++ {
					c.Sinks = append(c.Sinks, float32(h))
				}
				if s := &c.Sequences[0]; first == 0 && trial%3 == 0 { // A hole in blocks that the others see whole.
					s.Runs = []attention.Run{{Count: 600}, {Index: 610, Position: 610, Count: s.Past + s.New - 610}}
				}
				if s := &c.Sequences[len(c.Sequences)-1]; end == len(streams) && trial%4 == 0 {
					s.Scores, s.Scored = make([]float32, s.Past+s.New), 1
				}
				return c
			}
			var want []float32
			for i := range streams {
				alone := call(i, i+1)
				require.NoError(t, op.Attend(alone, nil))
				want = append(want, alone.Output.Data...)
			}
			together := call(0, len(streams))
			require.NoError(t, op.Attend(together, goroutines(1+trial%2)))
			require.True(t, slices.Equal(want, together.Output.Data), "trial %d", trial)
			groups += len(op.SharedSegments())
		}
		require.Greater(t, groups, 12)
	})
}

func TestPrefixGroupsFormOnlyWhereTheySaveWork(t *testing.T) {
	layout := asm.Layout{Type: asm.Q8, BlockSize: asm.Segment, KeyDim: 1, ValueDim: 1}
	shape := attention.Shape{Heads: 1, KVHeads: 1, Layout: layout}
	op := attention.NewOperator(asm.Kernels{})
	first := fill(t, op, newStream(shape, 8*asm.Segment, 1), 8*asm.Segment)
	second := branch(t, op, first, 1, 5*asm.Segment, 2) // has one segment of the first
	var streams []*stream
	for i := range uint64(4) {
		streams = append(streams, branch(t, op, first, 8, 3, i), branch(t, op, second, 6, 0, i))
	}
	streams = append(streams, fill(t, op, newStream(shape, 600, 3), 599))
	c := callFor(streams, slices.Repeat([]int{1}, len(streams))...)
	require.NoError(t, op.Attend(c, nil))
	require.ElementsMatch(t, []int{8, 6}, op.SharedSegments())
	if !race.Enabled {
		require.Zero(t, testing.AllocsPerRun(2, func() { _ = op.Attend(c, nil) }))
	}

	require.NoError(t, op.Attend(callFor(streams[:2], 1, 1), nil))
	require.Empty(t, op.SharedSegments(), "one segment of eight is too little")

	require.NoError(t, op.Attend(c, goroutines(3)))
	require.Empty(t, op.SharedSegments(), "two groups would leave a worker idle")
}
