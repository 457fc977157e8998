package actors_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// rightAngles is a RoPE under which the naive model's keys stay exact in f16.
var rightAngles = &messages.RoPE{Frequencies: []float64{math.Pi / 2, math.Pi, 3 * math.Pi / 2}}

func withRoPE(c *actors.Config) {
	c.Layers = slices.Clone(twoLayers)
	c.Layers[0].RoPE, c.Layers[1].RoPE = rightAngles, rightAngles
}

func (s *tracked) edited(after *naive.Sequence, r messages.Range) func(int, error) {
	return func(got int, err error) {
		s.r.t.Helper()
		require.NoError(s.r.t, err)
		require.Len(s.r.t, s.model.Tokens(r), got)
		s.model = after
	}
}

func (s *tracked) remove(from, to int) {
	s.r.t.Helper()
	r := messages.Range{From: from, To: to}
	s.edited(s.model.Without(r), r)(s.Remove(s.r.t.Context(), from, to))
}

func (s *tracked) shift(from, delta int) {
	s.r.t.Helper()
	r := messages.Range{From: from, To: messages.End}
	s.edited(s.model.Moved(r, func(p int) int { return p + delta }), r)(s.Shift(s.r.t.Context(), r.From, r.To, delta))
}

func TestRemovingLeavesHolesAndFreesEmptyBlocks(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	s := r.fill(count(100, 20)...)
	s.remove(3, 13)
	s.remove(5, 9)
	s.remove(9, 5)
	s.remove(-7, 1)
	r.requireBlocks(3, 0)
	s.add(7)

	require.Equal(t, messages.Description{
		Label: "#1", Length: 10, Lowest: 1, Highest: 20, Holes: []messages.Range{{From: 3, To: 13}},
		Groups: []messages.Holding{{Blocks: 4, Tokens: 10, Lowest: 1}},
	}, s.describe())
	tokens, err := s.Tokens(t.Context(), 2, 15)
	require.NoError(t, err)
	require.Equal(t, []messages.Token{{Position: 2, ID: 102}, {Position: 13, ID: 113}, {Position: 14, ID: 114}}, tokens)

	s.remove(0, messages.End)
	require.Equal(t, []int{0}, r.begin(s.with(1)).Positions())
}

func TestShiftsRotateKeysWithEachLayersOwnRoPE(t *testing.T) {
	r := start(t, 64, func(c *actors.Config) {
		c.Type = asm.F32
		c.Layers = []messages.Layer{
			{Heads: 2, KeyDim: 8, RoPE: &messages.RoPE{Frequencies: []float64{1, 0.3, 0.1, 0.01}}},
			{Heads: 2, KeyDim: 8, RoPE: &messages.RoPE{Frequencies: []float64{0.7, 0.05}, Interleaved: true}},
			{Heads: 2, KeyDim: 8, RoPE: &messages.RoPE{}, Slopes: []float32{0.3, 0.02}},
		}
	})
	s := r.fill(count(0, 14)...)
	twin := s.fork()
	s.shift(6, 1000)
	s.shift(0, -2) // drops two
	s.add(50)
	divided := s.model.Moved(messages.All(), func(p int) int { return p / 3 })
	s.edited(divided, messages.All())(s.Divide(t.Context(), 0, messages.End, 3))
	s.add(51)

	twin.check()
	require.Equal(t, 14, r.reuse(count(0, 15)...), "the cached prefix is untouched")
}

func TestOppositeShiftsCancelToTheBit(t *testing.T) {
	r := start(t, 16, func(c *actors.Config) {
		c.Layers = []messages.Layer{{Heads: 2, KeyDim: 8, RoPE: &messages.RoPE{Frequencies: []float64{0, 0, 0, 1e-3}}}}
	})
	s := r.fill(0)
	twin := s.fork()
	s.shift(0, 777)
	s.shift(0, -777)
	require.Equal(t, s.describe().Groups, twin.describe().Groups)
	in := messages.Rows{Data: slices.Repeat([]float32{0.3}, 16)}
	got := make([]float32, 16)
	want := make([]float32, 16)
	require.NoError(t, r.begin(s.with(1)).Attend(0, in, in, in, messages.Rows{Data: got}))
	require.NoError(t, r.begin(twin.with(1)).Attend(0, in, in, in, messages.Rows{Data: want}))
	require.Equal(t, want, got)
}

func TestAShiftSurvivesACancelledStep(t *testing.T) {
	r := start(t, 64, withRoPE, withoutPrefixCache)
	s := r.fill(count(0, 100)...)
	for range 30 {
		s.shift(0, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		if step, err := r.Begin(ctx, []actors.Input{{Sequence: s.Sequence, Tokens: []int32{1}}}); err == nil {
			step.Abort()
		}
		s.check()
	}
}

func TestRefusedEditsChangeNothing(t *testing.T) {
	r := start(t, 16, withRoPE)
	ctx := t.Context()
	s := r.fill(count(0, 10)...)
	other := r.fill(count(50, 6)...)
	learned := start(t, 16).fill(0, 1)
	begin := func(positions ...int) error {
		input := actors.Input{Sequence: s.Sequence, Tokens: []int32{1, 2}, Positions: positions}
		return errorOf(r.Begin(ctx, []actors.Input{input}))
	}
	for _, c := range []struct {
		message string
		err     error
	}{
		{
			"positions never fall along a sequence, but 4 would be followed by 3",
			errorOf(s.Shift(ctx, 5, messages.End, -2)),
		},
		{"but 14 would be followed by 5", errorOf(s.Shift(ctx, 0, 5, 10))},
		{"but 5 would be followed by 3", errorOf(s.Divide(ctx, 6, 8, 2))},
		{"has 6 tokens of its own at the positions 0 to 5", errorOf(other.CopyTo(ctx, s.Sequence, 0, 6))},
		{"cannot divide positions by 0", errorOf(s.Divide(ctx, 0, 5, 0))},
		{"is beyond the highest, 2147483646", errorOf(s.Shift(ctx, 0, messages.End, math.MaxInt))},
		{"a sequence cannot be copied to itself", errorOf(s.CopyTo(ctx, s.Sequence, 0, 1))},
		{"the target is no sequence of this runtime", errorOf(s.CopyTo(ctx, learned.Sequence, 0, 1))},
		{"the model has learned positions", errorOf(learned.Shift(ctx, 0, 2, 1))},
		{"input 0: 1 positions for 2 tokens", begin(10)},
		{"new token 0 has position 8, but positions never fall", begin(8, 9)},
		{"new token 1 has position 11, but positions never fall", begin(12, 11)},
	} {
		require.ErrorContains(t, c.err, c.message)
		require.Equal(t, strings.Contains(c.err.Error(), "never fall"), errors.Is(c.err, messages.ErrOrder), c.message)
	}
	require.Equal(t, 2, r.stats().Sequences)
	r.requireBlocks(5, 0)
	s.check()
}

func TestCopySharesBlocksAndKeepsPositions(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	source, target := r.fill(count(0, 14)...), r.fill(count(50, 14)...)
	target.remove(1, 3)
	target.remove(5, 11)
	for _, span := range []messages.Range{{From: 1, To: 3}, {From: 6, To: 10}, {From: 30, To: 40}} {
		copied, err := source.CopyTo(t.Context(), target.Sequence, span.From, span.To)
		require.NoError(t, err)
		require.Len(t, source.model.Tokens(span), copied)
		target.model = target.model.WithCopy(source.model, span)
	}
	r.requireBlocks(8, 0)
	count, err := r.CountTokens(t.Context())
	require.NoError(t, err)
	require.Equal(t, messages.TokenCount{Total: 26, Distinct: 20}, count)

	source.truncate(2)
	source.add(70, 71)
	source.Close()
	target.add(80)
}

func TestGoingOnFromACopyThatEndsInAPrunedBlock(t *testing.T) {
	r := start(t, 64, windowed(6, false))
	source := r.fill(count(0, 30)...)
	target := r.openPrompt(messages.Prompt{})
	_, err := source.CopyTo(t.Context(), target.Sequence, 0, 10)
	require.Equal(t, &messages.PrunedError{Layer: 1, Position: 10, Nearest: 15}, err)

	r = start(t, 64, windowed(10, true)) // Here the next query needs none of them.
	source = r.fill(count(0, 30)...)
	target = r.openPrompt(messages.Prompt{})
	require.NoError(t, errorOf(source.CopyTo(t.Context(), target.Sequence, 0, 10)))
	target.model = source.model.First(10)
	target.add(7, 8, 9)
	target.check()
}

func TestEditedContentIsNeverOfferedAsAPrefix(t *testing.T) {
	r := start(t, 64, withRoPE)
	s := r.fill(count(0, 10)...)
	s.remove(5, 7)
	s.shift(7, -2) // The positions look unedited again.
	s.add(count(10, 12)...)
	s.Close()
	require.Equal(t, 5, r.reuse(slices.Concat(count(0, 5), count(7, 16))...))

	s = r.fill(count(100, 10)...)
	s.remove(5, 7)
	s.remove(5, messages.End) // Nothing edited is left.
	s.add(count(200, 9)...)
	s.Close()
	require.Equal(t, 14, r.reuse(slices.Concat(count(100, 5), count(200, 10))...))
}

func sieve(s *tracked) {
	for position := 0; position < s.model.Next()-1; position += 2 {
		s.remove(position, position+1)
	}
}

func TestAShortageCompactsEverySequenceFirst(t *testing.T) {
	r := start(t, 8)
	sparse, other := r.fill(count(0, 24)...), r.fill(count(50, 8)...)
	sieve(sparse)
	r.requireBlocks(8, 0)
	other.add(count(60, 12)...)
	require.Equal(t, 3, sparse.describe().Groups[0].Blocks)

	_, err := r.tryBegin(other.with(1))
	require.ErrorAs(t, err, new(*messages.ShortageError))
	other.Close()
	sparse.check()
}

func TestOneCompactionServesEveryoneWhoWasShort(t *testing.T) {
	for range 30 {
		r := start(t, 16)
		sparse := r.fill(count(0, 64)...)
		for block := range 16 {
			sparse.remove(4*block, 4*block+3)
		}
		var wg sync.WaitGroup
		for range 4 {
			s := r.openPrompt(messages.Prompt{})
			wg.Go(func() { assert.NoError(t, errorOf(r.tryBegin(s.with(1)))) })
		}
		wg.Wait()
	}
}

func TestABlockAtSeveralIndicesOfOneSequenceIsCompacted(t *testing.T) {
	r := start(t, 4, withoutPrefixCache)
	source := r.fill(0, 1, 2, 3)
	s := r.openPrompt(messages.Prompt{})
	for position := range 3 {
		require.NoError(t, errorOf(source.CopyTo(t.Context(), s.Sequence, position, position+1)))
	}
	source.Close()
	require.NoError(t, errorOf(s.Compact(t.Context())))
	require.Equal(t, 1, s.describe().Groups[0].Blocks)
	s.model = source.model.First(3)
	s.check()
}

func TestCompactionSparesSharedBlocks(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	s := r.fill(count(0, 24)...)
	twin := s.fork()
	twin.truncate(8)
	sieve(s)

	for _, want := range []int{8, 0} {
		moved, err := s.Compact(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, moved)
		r.requireBlocks(4, 0)
	}
	s.check()
	twin.check()
}

func TestEditsOfAllSequences(t *testing.T) {
	r := start(t, 64)
	ctx := t.Context()
	a, b := r.fill(count(0, 10)...), r.fill(count(50, 6)...)
	affected := func(tokens int, err error) int {
		require.NoError(t, err)
		return tokens
	}

	step := r.begin(b.with(1))
	require.ErrorIs(t, errorOf(r.Remove(ctx, 4, 8)), messages.ErrBusy)
	step.Abort()
	a.check()

	require.Equal(t, 4+2, affected(r.Remove(ctx, 4, 8)))
	require.Equal(t, 4, affected(r.Keep(ctx, a.Sequence)))
	require.ErrorIs(t, errorOf(b.Len(ctx)), messages.ErrClosed)
	require.ErrorIs(t, errorOf(r.Keep(ctx, b.Sequence)), messages.ErrClosed)
	require.Equal(t, 6, affected(r.Clear(ctx)))
	r.requireBlocks(0, 0)
	require.Equal(t, []int{0}, r.begin(a.with(1)).Positions())
}

func TestACopyMayNotOverlapItsTarget(t *testing.T) {
	r := start(t, 64)
	source, target := r.fill(count(0, 20)...), r.fill(count(50, 10)...)
	for _, positions := range [][2]int{{9, 12}, {5, 6}, {0, 1}} {
		_, err := source.CopyTo(t.Context(), target.Sequence, positions[0], positions[1])
		require.ErrorIs(t, err, messages.ErrOrder)
		target.check()
	}
	require.NoError(t, errorOf(source.CopyTo(t.Context(), target.Sequence, 10, 12)))
}
