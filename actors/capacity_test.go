package actors_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

var mixtures = map[string]func(*actors.Config){
	"full":   withRoPE,
	"window": windowed(6, false),
	"hybrid": hybrid,
	"capped": func(c *actors.Config) { hybrid(c); c.MaxStateBlocks = 5 },
	"windows only": func(c *actors.Config) {
		c.Layers = []messages.Layer{{Heads: 4, KeyDim: 8, Window: 5}, {Heads: 6, KeyDim: 8, Window: 8, Chunked: true}}
	},
}

// begins reports whether Begin finds room for a batch. It commits nothing.
func (r *rig) begins(inputs ...input) bool {
	step, err := r.tryBegin(inputs...)
	if _, short := errors.AsType[*messages.ShortageError](err); short {
		return false
	}
	require.NoError(r.t, err)
	step.Abort()
	return true
}

func (r *rig) fit(inputs ...input) messages.Fit {
	var batch []actors.Input
	for _, in := range inputs {
		batch = append(batch, actors.Input{Sequence: in.Sequence, Tokens: in.tokens})
	}
	before := r.stats()
	fit, err := r.Fit(r.t.Context(), batch)
	require.NoError(r.t, err)
	require.Equal(r.t, before, r.stats(), "it takes and evicts nothing")
	return fit
}

func TestFitAndRoomAgreeWithBegin(t *testing.T) {
	for name, layers := range mixtures {
		r := start(t, 24, layers)
		rng := rand.New(rand.NewPCG(1, 2))
		var open []*tracked
		outcomes := map[bool]int{}
		for round := range 300 {
			switch n := len(open); {
			case n > 4:
				open[0].Close()
				open = open[1:]
			case n > 0 && rng.IntN(4) == 0:
				open = append(open, open[rng.IntN(n)].fork())
			case n == 0 || rng.IntN(4) == 0:
				open = append(open, r.openPrompt(messages.Prompt{Tokens: count(0, rng.IntN(12))}))
			}

			s := open[rng.IntN(len(open))]
			room, err := s.Room(t.Context())
			require.NoError(t, err)
			require.False(t, r.begins(s.with(count(0, room+1)...)), "%s, round %d: a room of %d", name, round, room)
			if round%5 == 0 && room > 0 { // This evicts all that is cached.
				require.True(t, r.begins(s.with(count(0, room)...)), "%s, round %d: a room of %d", name, round, room)
			}

			var batch []input
			for _, i := range rng.Perm(len(open))[:1+rng.IntN(len(open))] {
				batch = append(batch, open[i].with(count(open[i].model.Len(), 1+rng.IntN(9))...))
			}
			fit := r.fit(batch...)
			require.Equal(t, fit.Need <= fit.Available, fit.Fits)
			require.Equal(t, fit.Fits, r.begins(batch...), "%s, round %d", name, round)
			outcomes[fit.Fits]++
			if fit.Fits {
				r.step(batch...)
			}
		}
		require.Greater(t, min(outcomes[true], outcomes[false]), 10, name)
	}
}

func TestTheRuntimesRoomIsThatOfAnEmptySequence(t *testing.T) {
	for name, layers := range mixtures {
		r := start(t, 24, layers)
		r.fill(count(0, 13)...)
		want, err := r.openPrompt(messages.Prompt{}).Room(t.Context())
		require.NoError(t, err)
		got, err := r.Room(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}
}

func TestTheBudgetChangesWhileRunning(t *testing.T) {
	r := start(t, 8, hybrid)
	ctx := t.Context()
	s := r.fill(count(0, 20)...)
	require.False(t, r.begins(s.with(count(0, 100)...)))

	require.NoError(t, r.SetBudget(ctx, 100*blockBytes))
	require.Equal(t, int64(100*blockBytes), r.Config().Memory)
	require.Equal(t, 98*blockSize, r.Capacity())
	s.add(count(20, 100)...)
	r.fill(count(500, 200)...).Close()

	shortage, short := errors.AsType[*messages.ShortageError](r.SetBudget(ctx, 30*blockBytes))
	require.True(t, short)
	require.Equal(t, int64(31*blockBytes), shortage.Need)
	require.Equal(t, 199, r.reuse(count(500, 200)...), "a refusal evicts nothing")

	step := r.begin(s.with(7))
	require.NoError(t, r.SetBudget(ctx, 40*blockBytes))
	r.attend(step, s.with(7))
	require.NoError(t, step.Commit())
	stats := r.stats()
	require.Equal(t, int64(40*blockBytes), stats.Budget)
	require.GreaterOrEqual(t, stats.Free, int64(0))
	require.ErrorContains(t, r.SetBudget(ctx, blockBytes), "too small")
	require.ErrorContains(t, r.SetBudget(ctx, 1<<60), "beyond")
}

// A chat grows by turns in a pool that has room for little else.
func TestASystemPromptOutlivesTheChatBehindIt(t *testing.T) {
	const system = 250
	layers := func(c *actors.Config) {
		c.BlockSize = 16
		c.Memory = 0
		c.Blocks = 80
		c.CheckpointInterval = 256
		c.Layers = []messages.Layer{{Heads: 1, KeyDim: 4}, {Heads: 1, KeyDim: 4, Window: 64}}
	}
	for name, c := range map[string]struct {
		begin  func(r *rig)
		system int
	}{
		"the first prompt's last checkpoint": {func(*rig) {}, 256},
		"a named checkpoint": {func(r *rig) {
			s := r.openPrompt(messages.Prompt{Tokens: slices.Concat(count(0, system), count(5000, 300))})
			s.appendUnchecked(slices.Concat(count(0, system), count(5000, 300)), system)
			s.Close()
		}, system},
		"a branch": {func(r *rig) {
			s := r.openPrompt(messages.Prompt{Tokens: slices.Concat(count(0, system), count(5000, 300))})
			s.appendUnchecked(slices.Concat(count(0, system), count(5000, 300)))
			s.Close()
		}, system},
	} {
		r := start(t, 0, layers)
		c.begin(r)
		chat := count(0, c.system)
		for turn := 0; len(chat) < 2000; turn++ {
			chat = append(chat, count(10000+100*turn, 40)...)
			s := r.openPrompt(messages.Prompt{Tokens: chat})
			s.appendUnchecked(chat[s.Reused():])
			s.Close()
		}
		reuse, err := r.Explain(t.Context(), messages.Prompt{Tokens: append(count(0, c.system), 9999, 9999)})
		require.NoError(t, err)
		require.Equal(t, c.system, reuse.Tokens, name)
		require.Positive(t, r.stats().Groups[1].Evictions)
	}
}

// appendUnchecked appends tokens with keys of zeros, for tests that look only at the cache.
func (s *tracked) appendUnchecked(tokens []int32, checkpoints ...int) {
	t := s.r.t
	input := actors.Input{Sequence: s.Sequence, Tokens: tokens, Checkpoints: checkpoints}
	step, err := s.r.Begin(t.Context(), []actors.Input{input})
	require.NoError(t, err)
	for i, layer := range s.r.layers {
		rows := func() messages.Rows { return messages.Rows{Data: make([]float32, len(tokens)*layer.KeyDim)} }
		require.NoError(t, step.Attend(i, rows(), rows(), rows(), rows()))
	}
	require.NoError(t, step.Commit())
}
