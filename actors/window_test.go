package actors_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// windowed declares a full layer, as group 0, beside one with a window.
func windowed(size int, chunked bool) func(*actors.Config) {
	return func(c *actors.Config) {
		c.Layers = []messages.Layer{
			{Heads: 2, KeyDim: 8, RoPE: rightAngles},
			{Heads: 2, KeyDim: 8, RoPE: rightAngles, Window: size, Chunked: chunked},
		}
	}
}

func (s *tracked) describe() messages.Description {
	s.r.t.Helper()
	description, err := s.Describe(s.r.t.Context())
	require.NoError(s.r.t, err)
	return description
}

func TestAWindowHoldsABoundedNumberOfBlocks(t *testing.T) {
	for _, chunked := range []bool{false, true} {
		for _, window := range []int{1, 3, 4, 5, 8, 14} {
			r := start(t, 64, windowed(window, chunked))
			s := r.openPrompt(messages.Prompt{})
			most := 0
			for _, n := range []int{1, 1, 9, 1, 1, 1, 1, 30, 2, 1, 1, 1, 1, 1, 1, 1, 1} {
				s.add(count(0, n)...)
				d := s.describe()
				most = max(most, d.Groups[1].Blocks)
				got := [3]int{d.Length, d.Lowest, d.Groups[0].Tokens}
				require.Equal(t, [3]int{s.model.Len(), 0, s.model.Len()}, got, "pruning hides no token")
				require.Equal(t, d.Groups[1].Blocks, r.stats().Groups[1].Held)
			}
			require.LessOrEqual(t, most, (window+blockSize-1)/blockSize+1)
		}
	}
}

func TestTheBoundHoldsOnceShiftsHaveClosedTheHoles(t *testing.T) {
	r := start(t, 64, windowed(8, false))
	s := r.fill(count(100, 8)...)
	s.remove(1, 3)
	s.remove(5, 7)
	s.shift(3, -2)
	s.shift(5, -2)
	s.add(count(0, 5)...) // Its window now begins in the first of four blocks.
	require.Empty(t, s.describe().Holes)
	require.LessOrEqual(t, s.describe().Groups[1].Blocks, 8/blockSize+1)
	s.check()
}

func TestWindowsAloneRunForEverInAFewBlocks(t *testing.T) {
	r := start(t, 0, windowed(8, false), func(c *actors.Config) {
		c.Layers = c.Layers[1:]
		c.Memory = 3 * blockBytes / 2
	})
	require.Greater(t, r.Capacity(), 1_000_000)
	s := r.openPrompt(messages.Prompt{})
	for token := range 100 {
		s.add(int32(token))
	}
	s.Close()
	require.Equal(t, 100, r.openPrompt(messages.Prompt{Tokens: count(0, 101)}).Reused())
}

func TestAnAbortedStepPrunesNothing(t *testing.T) {
	r := start(t, 64, windowed(6, false))
	s := r.fill(count(0, 10)...)
	before := s.describe()
	step := r.begin(s.with(count(10, 40)...))
	r.attend(step, s.with(count(10, 40)...))
	step.Abort()
	require.Equal(t, before, s.describe())
	s.check()
}

func TestRollingBackPastAWindow(t *testing.T) {
	r := start(t, 256, windowed(64, false))
	s := r.fill(count(0, 500)...)
	require.Equal(t, messages.Holding{Blocks: 16, Tokens: 64, Lowest: 436}, s.describe().Groups[1])

	for from, nearest := range map[int]int{100: 0, 480: 499} {
		_, err := s.Remove(t.Context(), from, messages.End)
		require.Equal(t, &messages.PrunedError{Layer: 1, Position: from, Nearest: nearest}, err)
		require.Equal(t, err, errorOf(s.Truncate(t.Context(), from)))
	}
	require.EqualError(t, errorOf(s.Truncate(t.Context(), 100)),
		"a query at position 100 would need keys that layer 1 has pruned; the nearest position that would work is 0")

	s.remove(100, 450)
	_, err := s.Shift(t.Context(), 450, messages.End, -350)
	require.Equal(t, &messages.PrunedError{Layer: 1, Position: 150, Nearest: 163}, err,
		"the head would come into the window")
	s.check()
}

func TestKeepWindowsAllowsDeepRollback(t *testing.T) {
	r := start(t, 256, windowed(64, false), func(c *actors.Config) { c.KeepWindows = true })
	s := r.fill(count(0, 500)...)
	s.remove(100, messages.End)
	require.Equal(t, start(t, 256, windowed(64, false)).fill(count(0, 100)...).add(7, 8), s.add(7, 8))
}

func TestReleasedWindowBlocksStayCachedWhileThereIsRoom(t *testing.T) {
	r := start(t, 12, windowed(6, false)) // 24 blocks of one layer each
	s := r.fill(count(0, 40)...)
	require.Equal(t, 8, r.stats().Groups[1].Evictable)
	require.Equal(t, 13, r.reuse(append(count(0, 13), 99)...))

	r.fill(count(100, 24)...).Close()
	reuse, err := r.Explain(t.Context(), messages.Prompt{Tokens: append(count(0, 29), 99)})
	require.NoError(t, err)
	require.Equal(t, messages.Reuse{Matched: 29, Reason: messages.Evicted, Group: "window 6, 2×8+8"}, reuse)
	require.Equal(t, 40, r.reuse(count(0, 41)...), "its end can still be resumed")
	s.check()
}

func TestCuttingATailKeepsTheBitsAtAnyPositions(t *testing.T) {
	r := start(t, 64, func(c *actors.Config) {
		c.Layers = append([]messages.Layer{{Heads: 1, KeyDim: 4, Window: 1}}, twoLayers...)
	})
	s := r.openPrompt(messages.Prompt{})
	positions := []int{5, 6, 7, 8, 9, 10, 11, 12, 13, 14}
	input := actors.Input{Sequence: s.Sequence, Tokens: count(0, 10), Positions: positions}
	step, err := r.Begin(t.Context(), []actors.Input{input})
	require.NoError(t, err)
	for layer := range r.layers {
		growth := naive.Growth{Sequence: s.model.With(count(0, 10), positions...), New: 10}
		require.NoError(t, errorOf(naive.Attend(step, r.layers, r.typ, layer, growth)))
	}
	require.NoError(t, step.Commit())

	var pruned *messages.PrunedError // The next token would have to skip to a new block.
	require.ErrorAs(t, errorOf(s.Truncate(t.Context(), 7)), &pruned)
	require.Equal(t, 8, pruned.Nearest)
	require.NoError(t, errorOf(s.Truncate(t.Context(), 8)))
}

func TestTheNearestCutMayBeTheStartOfAChunk(t *testing.T) {
	chunked := messages.Layer{Heads: 1, KeyDim: 4, Window: 6, Chunked: true}
	s := start(t, 64, func(c *actors.Config) { c.Layers = []messages.Layer{chunked} }).fill(count(0, 100)...)
	for length, nearest := range map[int]int{37: 36, 49: 48, 45: 48} { // The starts at 42 and 54 are inside a block.
		var pruned *messages.PrunedError
		require.ErrorAs(t, errorOf(s.Truncate(t.Context(), length)), &pruned)
		require.Equal(t, nearest, pruned.Nearest, length)
	}
	s.truncate(48)
	s.grow(3)
}

func TestAPinThatNeedsNoBlockStillResumes(t *testing.T) {
	chunked := messages.Layer{Heads: 1, KeyDim: 4, Window: 8, Chunked: true}
	r := start(t, 64, func(c *actors.Config) { c.Layers = []messages.Layer{chunked} })
	r.fill(count(0, 9)...).Close()
	s := r.openPrompt(messages.Prompt{Tokens: count(0, 9)}) // At the start of a chunk it sees nothing before.
	pin, err := s.Pin(t.Context())
	require.NoError(t, err)
	defer pin.Unpin()
	s.Close()
	require.NoError(t, r.Forget(t.Context()))
	require.Equal(t, 8, r.reuse(count(0, 9)...))
}
