package actors_test

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// policyFunc is a policy of a user's own.
type policyFunc func(eviction.Choice) []eviction.Victim

func (f policyFunc) Victims(c eviction.Choice) []eviction.Victim { return f(c) }

// byLayer has layer 0 lose its oldest blocks, and the others their newest.
var byLayer = policyFunc(func(c eviction.Choice) (victims []eviction.Victim) {
	for i := range c.Count {
		if z := c.Zones[0]; z.Layer > 0 {
			i = len(z.Blocks) - 1 - i
		}
		victims = append(victims, eviction.Victim{Block: i})
	}
	return victims
})

func evicting(policy eviction.Config) func(*actors.Config) {
	return func(c *actors.Config) { c.Eviction = policy }
}

func budget(policy eviction.Policy, rotate bool) func(*actors.Config) {
	return func(c *actors.Config) {
		rope := &messages.RoPE{Frequencies: []float64{1, 0.03}}
		c.Layers = []messages.Layer{
			{Heads: 2, KVHeads: 1, KeyDim: 6, RoPE: rope},
			{Heads: 1, KeyDim: 6, Slopes: []float32{0.1}, Sinks: []float32{0.5}, RoPE: rope},
			{Heads: 1, KeyDim: 4, Window: 30, RoPE: rope},
		}
		c.Type = asm.F32
		c.Eviction = eviction.Config{Policy: policy, Start: 4, Recent: 4, Max: 16, Rotate: rotate}
	}
}

// follow makes the naive model lose the tokens that the sequence has lost.
func (s *tracked) follow() {
	description, err := s.Describe(s.r.t.Context())
	require.NoError(s.r.t, err)
	for g, group := range s.r.stats().Groups {
		s.model = s.model.Losing(group.Layers, description.Groups[g].Evicted, s.r.Config().Eviction.Rotate)
	}
}

// grow appends tokens one at a time, checking each step against the model.
func (s *tracked) grow(n int) {
	for range n {
		s.follow()
		s.add(7)
	}
	s.follow()
}

func TestABudgetHoldsAndHarmsNobodyElse(t *testing.T) {
	for _, rotate := range []bool{false, true} {
		r := start(t, 200, budget(byLayer, rotate))
		exact := r.run(messages.Prompt{Tokens: count(0, 30), Exact: true})
		s := r.openPrompt(messages.Prompt{Tokens: count(0, 38)})
		s.add(count(30, 4)...)
		require.Equal(t, [][]int{nil, nil, nil}, s.lostBlocks(), "the prompt is not complete")
		s.add(count(34, 4)...)
		require.Equal(t, [][]int{{1, 2, 3, 4, 5}, {3, 4, 5, 6, 7}, nil}, s.lostBlocks())

		s.follow()
		twin := s.fork()
		for range 100 {
			s.grow(1)
			description, err := s.Describe(t.Context())
			require.NoError(t, err)
			require.Equal(t, 16+s.model.Len()%4, description.Groups[1].Tokens)
		}
		step, err := r.Begin(t.Context(), []actors.Input{{Sequence: s.Sequence, Tokens: []int32{7}, Scored: 1}})
		require.NoError(t, err)
		require.Equal(t, map[bool][]int{false: {138}, true: {18}}[rotate], step.Positions())
		r.attend(step, s.with(7))
		scores, err := step.Scores(0, 0)
		require.NoError(t, err)
		require.Equal(t, []int{3, 124, 138}, []int{scores.Positions[3], scores.Positions[4], scores.Positions[18]})
		require.ErrorContains(t, errorOf(step.Diversity(2, 0, 0, 4)), "that the window of layer 2 has let go")
		step.Abort()

		twin.grow(9)
		exact.grow(9)
		require.Equal(t, [][]int{nil, nil, nil}, exact.lostBlocks())
		s.Close()
		twin.Close()
		reused := r.reuse(slices.Concat(count(0, 38), slices.Repeat([]int32{7}, 9))...)
		require.Equal(t, 38, reused, "all of the prompt, and nothing after the first loss")
	}
}

func TestEvictedSequencesAreSavedWhole(t *testing.T) {
	for _, rotate := range []bool{false, true} {
		s := start(t, 200, budget(byLayer, rotate)).fill(count(0, 38)...)
		for _, more := range []int{0, 7} { // before the keys are rotated, and after
			s.grow(more)
			var file bytes.Buffer
			require.NoError(t, s.Save(t.Context(), &file, "test"))
			restore := func(r *rig) (*actors.Sequence, error) {
				return r.Restore(t.Context(), bytes.NewReader(file.Bytes()), "test")
			}

			other := start(t, 200, budget(byLayer, rotate))
			restored, err := restore(other)
			require.NoError(t, err)
			(&tracked{restored, other, s.model}).grow(9)
			restored.Close()
			require.LessOrEqual(t, other.reuse(count(0, 39)...), 4)

			otherRotation := start(t, 200, budget(byLayer, !rotate))
			require.ErrorContains(t, errorOf(restore(otherRotation)), "another setting of rotation")
			noBudget := start(t, 200, budget(byLayer, rotate), evicting(eviction.Config{}))
			require.ErrorContains(t, errorOf(restore(noBudget)), "saved with an eviction budget")
		}
	}
}

// The next token would go to a new block, and the slots before that count as positions.
func TestRotationRefusesToEndInAPrunedBlock(t *testing.T) {
	narrowWindow := func(c *actors.Config) { c.Layers[2].Window = 1 }
	s := start(t, 200, budget(eviction.Oldest{}, true), narrowWindow).fill(count(0, 38)...)
	s.follow()
	var pruned *messages.PrunedError
	require.ErrorAs(t, errorOf(s.Truncate(t.Context(), 35)), &pruned)
	require.Equal(t, 36, pruned.Nearest)
	s.truncate(36)
	s.grow(3)
}

func TestRotationAllowsOnlyEditsOfTheEnd(t *testing.T) {
	ctx := t.Context()
	s := start(t, 200, budget(byLayer, true), func(c *actors.Config) { c.Layers = c.Layers[:2] }).fill(count(0, 38)...)
	for _, err := range []error{
		errorOf(s.Remove(ctx, 33, 35)), errorOf(s.Shift(ctx, 36, messages.End, 1)),
		errorOf(s.r.Begin(ctx, []actors.Input{{Sequence: s.Sequence, Tokens: []int32{1}, Positions: []int{50}}})),
	} {
		require.ErrorIs(t, err, messages.ErrRotated)
	}
	var pruned *messages.PrunedError
	require.ErrorAs(t, errorOf(s.Truncate(ctx, 31)), &pruned)
	require.Equal(t, 32, pruned.Nearest)
	s.truncate(32)
	s.grow(9)
	s.truncate(0)
	s.grow(3)
}

func TestPressurePassesOverWhatOthersNeed(t *testing.T) {
	ctx := t.Context()
	r := start(t, 16, evicting(eviction.Config{Policy: eviction.FIFO{}}))
	pinned, busy, shared := r.fill(count(100, 9)...), r.fill(count(200, 9)...), r.fill(count(300, 9)...)
	exact := r.run(messages.Prompt{Tokens: count(400, 5), Exact: true})
	idle := r.fill(count(500, 5)...)
	requester := r.fill(count(600, 12)...)
	twin := shared.fork()
	pin, err := pinned.Pin(ctx)
	require.NoError(t, err)
	defer pin.Unpin()
	step := r.begin(busy.with(1))
	r.requireBlocks(16, 0)

	// Only idle's first block and the requester's first two can be evicted.
	require.ErrorAs(t, errorOf(r.tryBegin(requester.with(count(0, 13)...))), new(*messages.ShortageError))
	require.Zero(t, r.stats().Groups[0].Lost, "nobody loses in vain")
	requester.grow(1)
	require.Equal(t, [][]int{{0}}, idle.lostBlocks())
	require.Equal(t, [][]int{nil}, requester.lostBlocks(), "it has more blocks, but loses last")
	requester.grow(3)
	r.begin(requester.with(1)).Abort()
	require.Equal(t, [][]int{{0}}, requester.lostBlocks(), "a loss stands")

	step.Abort()
	for _, s := range []*tracked{pinned, busy, shared, twin, exact} {
		require.Equal(t, [][]int{nil}, s.lostBlocks())
	}
	for _, s := range []*tracked{idle, requester, pinned, shared, exact} {
		s.follow()
		s.check()
	}
	dump, err := r.Dump(ctx)
	require.NoError(t, err)
	require.Contains(t, dump.String(), "2 lost by sequences")
	require.Contains(t, dump.String(), "group 0 has lost positions 0-3")
}

func TestNobodyLosesToTheCapOnState(t *testing.T) {
	r := start(t, 0, evicting(eviction.Config{Policy: eviction.FIFO{}}), func(c *actors.Config) {
		c.Layers = []messages.Layer{twoLayers[0], {State: []messages.Tensor{{Shape: []int{4}}}}}
		c.Blocks = 4
		c.MaxStateBlocks = 2
		c.NoPrefixCache = true
	})
	idle := r.fill(count(0, 15)...)
	idle.add(1)
	a, b := r.openPrompt(messages.Prompt{}), r.openPrompt(messages.Prompt{})
	require.ErrorContains(t, errorOf(r.tryBegin(a.with(1), b.with(1))), "at their cap")
	require.Equal(t, [][]int{nil, nil}, idle.lostBlocks())
}

func TestAFaultyPolicyLosesNothing(t *testing.T) {
	naming := func(blocks ...int) policyFunc {
		return func(eviction.Choice) (victims []eviction.Victim) {
			for _, block := range blocks {
				victims = append(victims, eviction.Victim{Block: block})
			}
			return victims
		}
	}
	for message, fault := range map[string]policyFunc{
		"panic: planted":                      func(eviction.Choice) []eviction.Victim { panic("planted") },
		"named 0 blocks of layer 0, but 2":    naming(),
		"named block 4 of zone 0, which does": naming(4),
		"or was named already":                naming(0, 0),
		"but only 2 were asked for":           naming(0, 1, 2),
		"rotation cannot follow": func(c eviction.Choice) []eviction.Victim {
			return []eviction.Victim{{}, {Block: 1}}[c.Zones[0].Layer:]
		},
	} {
		var mended atomic.Bool
		policy := policyFunc(func(c eviction.Choice) []eviction.Victim {
			return map[bool]policyFunc{false: fault, true: byLayer}[mended.Load()](c)
		})
		r := start(t, 200, budget(policy, true), func(c *actors.Config) { c.Eviction.Spare = 1 })
		s := r.fill(count(0, 24)...)
		require.ErrorContains(t, errorOf(r.tryBegin(s.with(1))), message)
		require.Equal(t, [][]int{nil, nil, nil}, s.lostBlocks())

		mended.Store(true)
		step := r.begin(s.with(1))
		require.Equal(t, 8, step.Losses()[0].Tokens)
		step.Abort()
		s.grow(2)
	}
}

func TestScoredTokensAreNeverReused(t *testing.T) {
	r := start(t, 64, evicting(preset(t, "snapkv")))
	prompt, err := r.fill(count(0, 30)...).Suspend(t.Context())
	require.NoError(t, err)
	require.Equal(t, 22, r.reuse(count(0, 30)...))
	resumed, err := r.Resume(t.Context(), prompt)
	require.NoError(t, err)
	defer resumed.Close()
	require.Equal(t, 22, resumed.Reused())
}

func TestImpossibleLossySettingsAreRefused(t *testing.T) {
	window := eviction.Config{Policy: eviction.Oldest{}, Max: 64, Rotate: true}
	for message, config := range map[string]actors.Config{
		"there are none":           {Layers: []messages.Layer{{Heads: 1, KeyDim: 2, Window: 4}}, Eviction: window},
		"keeping windows":          {Layers: twoLayers, Eviction: window, KeepWindows: true},
		"cannot rotate keys":       {Layers: twoLayers, Eviction: window},
		"of the block size of 128": {Layers: twoLayers, Eviction: window, BlockSize: 128},
		"the threshold is 0":       {Layers: twoLayers, SparsePrefill: eviction.Prefill{Method: eviction.XAttention}},
	} {
		config.Memory = 1 << 20
		require.ErrorContains(t, errorOf(actors.Start(config)), message)
	}
}

func TestLossesAreToldByMessageToo(t *testing.T) {
	for _, policy := range []eviction.Config{{Policy: eviction.FIFO{}}, {Policy: eviction.Oldest{}, Max: 8}} {
		r, system := startInSystem(t, evicting(policy), func(c *actors.Config) { c.Memory, c.Blocks = 0, 3 })
		c := newClient(t, system)
		s := r.fill(count(0, 11)...)
		more := []int32{1, 1}
		if policy.Budgeted() {
			more = more[:1]
		}
		batch := []messages.Input{{Sequence: s.PID(), Tokens: more}}
		began := ask[messages.Began](c, r.PID(), &messages.Begin{Batch: batch})
		s.follow()
		r.attend(remoteStep{c, began.Step}, s.with(more...))
		done := ask[messages.Done](c, began.Step, &messages.Commit{})

		told := map[bool][]messages.Loss{false: began.Losses, true: done.Losses}
		require.Empty(t, told[!policy.Budgeted()])
		require.Equal(t, []messages.Range{{From: 0, To: 4}}, told[policy.Budgeted()][0].Positions[0])
	}
}

var oldestFirst = policyFunc(func(c eviction.Choice) (victims []eviction.Victim) {
	for i := range c.Count {
		victims = append(victims, eviction.Victim{Block: i})
	}
	return victims
})

func fifoBudget(c *actors.Config) {
	withRoPE(c)
	c.Eviction = eviction.Config{Policy: oldestFirst, Start: 4, Recent: 4, Max: 16}
}

func TestABudgetWaitsForThePromptsEndAcrossSavingAndSuspending(t *testing.T) {
	for _, saves := range []bool{true, false} {
		r := start(t, 200, fifoBudget)
		prompt := count(0, 60)
		s := r.openPrompt(messages.Prompt{Tokens: prompt})
		s.add(prompt[:30]...)
		if saves {
			s = r.restore(bytes.NewReader(s.save()), s.model)
		} else {
			suspended, err := s.Suspend(t.Context())
			require.NoError(t, err)
			resumed, err := r.Resume(t.Context(), suspended)
			require.NoError(t, err)
			s = &tracked{resumed, r, s.model.First(resumed.Reused())}
		}
		s.add(prompt[s.model.Len():50]...)
		require.Equal(t, 50, s.describe().Groups[0].Tokens)
		s.add(prompt[50:]...)
		require.Equal(t, 16, s.describe().Groups[0].Tokens)
	}
}

func TestABudgetHoldsAfterEveryEdit(t *testing.T) {
	ctx := t.Context()
	for name, edit := range map[string]func(s, other *tracked) error{
		"truncate": func(s, _ *tracked) error { return errorOf(s.Truncate(ctx, 9)) },
		"remove":   func(s, _ *tracked) error { return errorOf(s.Remove(ctx, 5, 7)) },
		"shift":    func(s, _ *tracked) error { return errorOf(s.Shift(ctx, 5, messages.End, 3)) },
		"divide":   func(s, _ *tracked) error { return errorOf(s.Divide(ctx, 0, messages.End, 2)) },
		"copy":     func(s, other *tracked) error { return errorOf(other.CopyTo(ctx, s.Sequence, 30, messages.End)) },
	} {
		r := start(t, 400, func(c *actors.Config) {
			fifoBudget(c)
			c.Layers = []messages.Layer{{Heads: 1, KeyDim: 8, RoPE: rightAngles}}
		})
		s := r.openPrompt(messages.Prompt{Tokens: count(0, 1000)})
		other := r.run(messages.Prompt{Tokens: count(7, 90), Exact: true})
		s.add(count(0, 30)...)
		require.NoError(t, edit(s, other))
		for range 60 {
			s.appendUnchecked([]int32{1})
			require.LessOrEqual(t, s.describe().Groups[0].Blocks, 16/blockSize+1, name)
		}
	}
}
