package actors_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// recurrent is a layer whose state takes as much as a block of twoLayers.
var recurrent = messages.Layer{
	State: []messages.Tensor{{Name: "conv", Shape: []int{3, 16}}, {Name: "delta", Shape: []int{2, 8, 9}}},
}

// hybrid has one group of keys and values, 0, and one of state, 1.
func hybrid(c *actors.Config) {
	withRoPE(c)
	c.Layers = slices.Insert(c.Layers, 1, recurrent)
	c.CheckpointInterval = 16
}

func TestStateGroupsAtAnyLayers(t *testing.T) {
	other := messages.Layer{State: []messages.Tensor{{Shape: []int{5}}}}
	mixed := []messages.Layer{recurrent, other, twoLayers[0], recurrent, other}
	r := start(t, 64, func(c *actors.Config) { c.Layers = mixed })
	var groups []string
	var layers [][]int
	for _, group := range r.stats().Groups {
		groups = append(groups, group.Name)
		layers = append(layers, group.Layers)
	}
	require.Equal(t, []string{"full, 2×8+8", "state, 3×16 + 2×8×9", "state, 5"}, groups)
	require.Equal(t, [][]int{{2}, {0, 3}, {1, 4}}, layers)

	s := r.openPrompt(messages.Prompt{})
	require.Equal(t, r.stats().Budget, r.stats().Free, "nothing is reserved before the first step")
	for range 3 { // Its blocks come back dirty, and new state must still be zero.
		s.add(count(0, 5)...)
		s.add(5)
		s.truncate(0)
	}
	require.Zero(t, r.stats().Held)
}

func TestARunningSequenceHoldsOneStateBetweenSteps(t *testing.T) {
	r := start(t, 64, hybrid, withoutPrefixCache)
	s := r.fill(0)
	for token := range 9 {
		s.add(int32(token))
		require.Equal(t, 1, r.stats().Groups[1].Held)
	}
	step := r.begin(s.with(1))
	require.Equal(t, r.Bytes(11), r.stats().Held)
	step.Abort()

	twin := s.fork()
	require.Equal(t, 1, r.stats().Groups[1].Shared)
	r.step(s.with(1), twin.with(2))
	r.step(s.with(3), twin.with(4))
	require.Equal(t, 2, r.stats().Groups[1].Held)
}

func TestStateCommitsOnlyAtItsDrafts(t *testing.T) {
	r := start(t, 64, hybrid)
	s := r.fill(0, 1)
	tokens := count(10, 5)
	try := func(keep int) error {
		step, err := r.Begin(t.Context(), []actors.Input{{Sequence: s.Sequence, Tokens: tokens, Drafts: []int{3, 1}}})
		require.NoError(t, err)
		r.attend(step, s.with(tokens...))
		return step.CommitFirst([]int{keep})
	}
	require.EqualError(t, try(2),
		"cannot commit 2 tokens of input 0: state was kept only after its drafts [3 1] and all 5")
	for _, keep := range []int{0, 3, 1, 5} {
		require.NoError(t, try(keep))
		s.model = s.model.With(tokens[:keep])
		s.check()
		require.Equal(t, 1, r.stats().Groups[1].Held)
	}

	step := r.begin(s.with(1))
	require.EqualError(t, step.Recur(0, 1, func(int, int, *messages.State) {}),
		"layer 0 has keys and values: it takes Attend, not Recur")
	var none messages.Rows
	require.EqualError(t, step.Attend(1, none, none, none, none), "layer 1 has state: it takes Recur, not Attend")
}

func TestACheckpointIsFindableAtItsCommit(t *testing.T) {
	for _, layers := range []func(*actors.Config){hybrid, windowed(3, false)} {
		r := start(t, 64, layers)
		s := r.openPrompt(messages.Prompt{Tokens: count(0, 30)})
		tokens := count(0, 11)
		input := actors.Input{Sequence: s.Sequence, Tokens: tokens, Checkpoints: []int{10}}
		step, err := r.Begin(t.Context(), []actors.Input{input})
		require.NoError(t, err)
		r.attend(step, s.with(tokens...))
		require.NoError(t, step.Commit())
		require.Equal(t, 10, r.reuse(append(count(0, 10), 99, 99)...))
	}
}

func TestEditsThatStateCannotFollow(t *testing.T) {
	r := start(t, 64, hybrid)
	ctx := t.Context()
	s := r.fill(count(0, 20)...)
	empty := r.openPrompt(messages.Prompt{})
	other := r.fill(7)
	other.shift(0, 100)
	for nearest, errs := range map[int][]error{
		0: {
			errorOf(s.Remove(ctx, 3, 5)), errorOf(s.Truncate(ctx, 9)), errorOf(s.Shift(ctx, 0, messages.End, -1)),
			errorOf(s.CopyTo(ctx, empty.Sequence, 0, 10)), errorOf(s.CopyTo(ctx, other.Sequence, 0, messages.End)),
		},
		20: {errorOf(s.Remove(ctx, 19, messages.End)), errorOf(s.Truncate(ctx, 15))},
	} {
		for _, err := range errs {
			require.Equal(t, &messages.StateError{Layer: 1, Nearest: nearest}, err)
		}
	}

	require.NoError(t, errorOf(s.CopyTo(ctx, empty.Sequence, 0, messages.End)))
	empty.model = s.model
	require.Equal(t, s.add(1), empty.add(1))
}

func TestAdmissionSumsTheStateOfAllSequences(t *testing.T) {
	r := start(t, 64, hybrid, func(c *actors.Config) { c.MaxStateBlocks = 3 })
	r.fill(0).add(1)
	r.fill(2)
	a, b := r.openPrompt(messages.Prompt{}), r.openPrompt(messages.Prompt{})
	_, err := r.tryBegin(a.with(5), b.with(6))
	require.EqualError(t, err, "the state blocks are at their cap: "+
		"the batch needs 1.5 KiB of state, 3×16 + 2×8×9, and 768 B of 2.3 KiB can be had")

	a.add(count(0, 100)...)
	room, err := r.Room(t.Context())
	require.NoError(t, err)
	require.Zero(t, room)
	state := r.stats().Groups[1]
	require.LessOrEqual(t, state.Held+state.Evictable, 3, "checkpoints count too")
}

func TestCheckpointsNeverMakeARequestFail(t *testing.T) {
	r := start(t, 25+2, hybrid)
	require.Equal(t, 100, r.Capacity())
	for range 2 {
		s := r.fill(count(0, 90)...)
		for token := range 10 {
			s.add(int32(token))
		}
		s.Close()
	}
}

func TestCapacityInBlocksAndTheResolvedConfig(t *testing.T) {
	r := start(t, 0, hybrid, func(c *actors.Config) {
		c.Blocks = 10
		c.MaxStateBlocks = 6
		c.CheckpointInterval = 0
		c.Kernels = 1
	})
	require.Equal(t, "3 layers, a budget of 12 KiB, blocks of 4 tokens in f16, checkpoints every 32 tokens, "+
		"at most 6 state blocks, 2 workers, go kernels", r.Config().String())

	s := r.fill(count(0, 6)...)
	room, err := s.Room(t.Context())
	require.NoError(t, err)
	require.Equal(t, (16-2)*blockSize-6, room)
	s.add(count(0, room)...)
	require.ErrorAs(t, errorOf(r.tryBegin(s.with(0))), new(*messages.ShortageError))
}

func TestRoomCountsTheStateThatAPinHolds(t *testing.T) {
	r := start(t, 64, hybrid, func(c *actors.Config) { c.MaxStateBlocks = 2 })
	s := r.fill(0, 1)
	require.NoError(t, errorOf(s.Pin(t.Context())))
	s.add(2)
	room, err := s.Room(t.Context())
	require.NoError(t, err)
	require.Zero(t, room)
}

func TestResumePointsOutliveTheIntervalsCheckpoints(t *testing.T) {
	c := chat{start(t, 1024, hybrid, func(c *actors.Config) { c.MaxStateBlocks = 12 }), rand.New(rand.NewPCG(2, 2))}
	for range 12 {
		c.send(c.text(40), 0)
	}
	prompt, shared := c.text(125), c.text(101)
	c.send(prompt, 70)
	reused, _ := c.send(prompt, 0)
	require.Equal(t, 124, reused)
	for i := range 5 {
		reused, _ = c.send(slices.Concat(shared, c.text(150)), 0)
		require.True(t, i < 2 || reused == 101, "prompt %d reused %d", i, reused)
	}
}

func TestEveryCheckpointAskedForIsKeptIfThereIsRoom(t *testing.T) {
	r := start(t, 512, hybrid)
	tokens := count(0, 100)
	counts := []int{}
	for n := 3; n < 100; n += 3 {
		counts = append(counts, n)
	}
	s, err := r.Resume(t.Context(), messages.Prompt{Tokens: count(0, 99)})
	require.NoError(t, err)
	in := (&tracked{s, r, naive.Open(messages.Prompt{}, 0)}).with(tokens...)
	step, err := r.Begin(t.Context(), []actors.Input{{Sequence: s, Tokens: tokens, Checkpoints: counts}})
	require.NoError(t, err)
	r.attend(step, in)
	require.NoError(t, step.Commit())
	for _, n := range append(counts, 98) { // also one before the end of a resumed prompt
		require.Equal(t, n, r.reuse(append(count(0, n), -1)...))
	}
}

func TestStateIsSavedAndDumped(t *testing.T) {
	s := start(t, 64, hybrid).run(messages.Prompt{Tokens: count(0, 6), Label: "A"})
	if *writeFormats {
		require.NoError(t, os.WriteFile("testdata/hybrid-v1.kv", s.save(), 0o600))
	}
	file, err := os.ReadFile("testdata/hybrid-v1.kv")
	require.NoError(t, err)
	require.Equal(t, blocksOf(t, file), blocksOf(t, s.save()))

	r := start(t, 64, hybrid)
	restored := r.restore(bytes.NewReader(file), s.model)
	dump, err := r.Dump(t.Context())
	require.NoError(t, err)
	require.Contains(t, dump.BySequence(), "sequence A: 6 tokens, state in block 2\n")
	require.Contains(t, dump.ByBlock(), "block 2 of group 1\n  state after 6 tokens  A (cached)\n")
	require.Equal(t, s.add(9), restored.add(9))
}

// chat is a user of a runtime whose pool is full of older prompts.
type chat struct {
	*rig
	rng *rand.Rand
}

func (c chat) text(n int) []int32 { return count(c.rng.IntN(1<<30), n) }

// send prefills a prompt in chunks, decodes, and returns the tokens reused and all that were computed.
func (c chat) send(prompt []int32, generate int) (reused int, computed []int32) {
	s := c.openPrompt(messages.Prompt{Tokens: prompt})
	defer s.Close()
	for chunk := range slices.Chunk(prompt[s.Reused():], 64) {
		s.add(chunk...)
	}
	answer := c.text(generate)
	for _, token := range answer {
		s.add(token)
	}
	return s.Reused(), slices.Concat(prompt, answer)
}

func TestNothingIsComputedTwice(t *testing.T) {
	small := []messages.Layer{{Heads: 1, KeyDim: 2}}
	window := messages.Layer{Heads: 1, KeyDim: 2, Window: 12}
	for name, layers := range map[string][]messages.Layer{
		"window":      {small[0], window, window, window},
		"small state": {small[0], {State: []messages.Tensor{{Shape: []int{16}}}}},
		"large state": {small[0], recurrent, recurrent},
		"state alone": {recurrent},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			configure := func(c *actors.Config) {
				c.Layers = layers
				c.CheckpointInterval = 16
			}
			// Four chats of 200 with their last states fill half of it.
			budget := max(8*start(t, 64, configure).Bytes(200), 40*blockBytes)
			c := chat{start(t, 0, configure, func(c *actors.Config) { c.Memory = budget }), rand.New(rand.NewPCG(1, 1))}
			for c.stats().Free > budget/20 {
				c.send(c.text(100), 0)
			}
			reused := func(prompt ...[]int32) int {
				n, _ := c.send(slices.Concat(prompt...), 0)
				return n
			}

			prompt := c.text(125)
			c.send(prompt, 50)
			require.Equal(t, 124, reused(prompt))

			_, computed := c.send(c.text(150), 10)
			require.GreaterOrEqual(t, reused(computed[:147], c.text(20)), 144)

			shared := c.text(101)
			reused(shared, c.text(40))
			require.GreaterOrEqual(t, reused(shared, c.text(40)), 96)
			for range 3 {
				require.Equal(t, 101, reused(shared, c.text(40)))
			}

			chats := [][]int32{c.text(170), c.text(170), c.text(170), c.text(170)}
			for turn := range 4 {
				for i, history := range chats {
					var n int
					n, chats[i] = c.send(slices.Concat(history, c.text(3)), 3)
					require.Equal(t, min(turn, 1)*len(history), n, "turn %d of chat %d", turn, i)
				}
			}

			pinned := c.fill(c.text(128)...)
			pin, err := pinned.Pin(t.Context())
			require.NoError(t, err)
			prefix, err := pinned.Suspend(t.Context())
			require.NoError(t, err)
			for range 40 {
				c.send(c.text(100), 0)
			}
			require.Equal(t, 128, reused(prefix.Tokens, c.text(10)))
			pin.Unpin()
			pin.Unpin()
			require.Zero(t, c.stats().Held)

			for _, n := range []int{15, 16, 17} {
				phrase := slices.Repeat([]int32{int32(n), 1, 2}, 6)[:n]
				reused(phrase)
				require.Equal(t, n-1, reused(phrase))
			}

			leave(t, messages.Prompt{Tokens: prompt}, configure, inFolder(dir))
			c.rig = start(t, 64, configure, inFolder(dir))
			require.Equal(t, 125, reused(prompt, c.text(8)))
			require.Equal(t, 124, reused(prompt))
		})
	}
}

func TestUnwrittenStateIsNotCommitted(t *testing.T) {
	r := start(t, 64, func(c *actors.Config) {
		c.Layers = []messages.Layer{recurrent}
		c.CheckpointInterval = 4
	})
	step := r.begin(r.openPrompt(messages.Prompt{}).with(count(0, 6)...))
	require.NoError(t, step.Recur(0, 1, func(_, _ int, state *messages.State) {
		clear(state.Kept[0].Tensors[0]) // The checkpoint's second tensor is forgotten.
		for _, tensor := range state.Kept[1].Tensors {
			clear(tensor)
		}
	}))
	require.EqualError(t, step.Commit(),
		"cannot commit: layer 0 has not written all of tensor 1 of input 0's state after 4 tokens")
	require.Zero(t, r.stats().Held+r.stats().Evictable)
}
