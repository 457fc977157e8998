package actors_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func TestHitsReachTheExactDivergence(t *testing.T) {
	r := start(t, 64)
	r.fill(count(0, 14)...).Close()
	r.fill(0, 1, 2, 3, 4, 50, 51, 52, 53).Close()
	for same := range 15 {
		require.Equal(t, same, r.reuse(append(count(0, same), 99, 99)...))
	}
	require.Equal(t, 7, r.reuse(0, 1, 2, 3, 4, 50, 51, 6, 7))
	require.Equal(t, 0, r.reuse(4, 5, 6, 7, 8), "a block matches only after its own ancestors")
}

func TestTheLastTokenIsNeverReused(t *testing.T) {
	r := start(t, 64)
	r.fill(count(0, 12)...).Close()
	for n := 1; n <= 12; n++ {
		require.Equal(t, n-1, r.reuse(count(0, n)...))
	}
}

func TestRunningSequencesPublish(t *testing.T) {
	r := start(t, 64)
	s := r.openPrompt(messages.Prompt{Tokens: count(0, 10)})
	s.add(count(0, 7)...)
	require.Equal(t, 4, r.reuse(count(0, 20)...), "full blocks")

	step := r.begin(s.with(7, 8, 9))
	r.attend(step, s.with(7, 8, 9))
	require.Equal(t, 4, r.reuse(count(0, 20)...), "nothing before the commit")
	step.Abort()

	s.add(7, 8, 9)
	require.Equal(t, 10, r.reuse(count(0, 20)...), "the prompt's end")
	s.add(10)
	require.Equal(t, 10, r.reuse(count(0, 20)...))
	s.add(11, 12)
	s.Close()
	require.Equal(t, 13, r.reuse(count(0, 20)...), "all, at close")
}

func TestPublishedSlotsNeverChange(t *testing.T) {
	r := start(t, 64)
	s := r.fill(count(0, 8)...)
	s.truncate(5)
	s.add(70, 71, 72)
	require.Equal(t, 8, r.reuse(count(0, 9)...))
	require.Equal(t, 8, r.reuse(0, 1, 2, 3, 4, 70, 71, 72, 0))
}

func TestSaltsAndKeysEnterTheMatch(t *testing.T) {
	r := start(t, 256)
	image, adapter := messages.Key{From: 5, To: 9, Key: "cat.png"}, messages.Key{To: math.MaxInt, Key: "lora"}
	for _, c := range []struct {
		salt   string
		keys   []messages.Key
		reused int
	}{
		{"", nil, 0},
		{"alice", nil, 0},
		{"alice", nil, 11},
		{"", []messages.Key{image}, 5},
		{"", []messages.Key{image}, 11},
		{"", []messages.Key{{From: 5, To: 9, Key: "dog.png"}}, 5},
		{"", []messages.Key{{From: 5, To: 7, Key: "cat.png"}}, 7},
		{"", []messages.Key{{From: 5, To: 9, Key: "cat"}, {From: 5, To: 9, Key: ".png"}}, 5},
		{"", []messages.Key{adapter}, 0},
		{"", []messages.Key{{To: messages.End, Key: "lora"}}, 11},
		{"", []messages.Key{adapter, image}, 5},
	} {
		s := r.run(messages.Prompt{Tokens: count(0, 12), Salt: c.salt, Keys: c.keys})
		require.Equal(t, c.reused, s.Reused(), "salt %q, keys %v", c.salt, c.keys)
		s.Close()
	}
	_, err := r.Open(t.Context(), messages.Prompt{Keys: []messages.Key{{From: 3, To: 2}}})
	require.ErrorContains(t, err, "key 0 of the prompt covers [3, 2)")
}

func TestEvictionTakesOldTailsFirst(t *testing.T) {
	for needed, want := range [][2]int{{12, 12}, {12, 8}, {12, 4}, {12, 0}, {8, 0}, {4, 0}, {0, 0}} {
		r := start(t, 6)
		first, second := count(100, 13), count(200, 13)
		r.fill(first[:12]...).Close()
		r.fill(second[:12]...).Close()
		r.openPrompt(messages.Prompt{Tokens: first}).Close() // Now the second is the older.
		if needed > 0 {
			r.fill(count(300, needed*blockSize)...)
		}
		reused := [2]int{
			r.openPrompt(messages.Prompt{Tokens: first}).Reused(),
			r.openPrompt(messages.Prompt{Tokens: second}).Reused(),
		}
		require.Equal(t, want, reused, "after %d blocks were needed", needed)
		require.EqualValues(t, needed, r.stats().Groups[0].Evictions)
	}
}

func TestTwinsComputedSideBySideLeaveOneCopy(t *testing.T) {
	r := start(t, 64)
	a, b := r.openPrompt(messages.Prompt{}), r.openPrompt(messages.Prompt{})
	r.step(a.with(count(0, 8)...), b.with(count(0, 12)...))
	a.Close()
	r.requireBlocks(3, 0)
	b.Close()
	r.requireBlocks(0, 3)
	require.Equal(t, 12, r.reuse(count(0, 13)...))
}

func TestAHitNeverCostsRoomThatAColdRunWouldHave(t *testing.T) {
	r := start(t, 3)
	r.fill(count(0, 12)...).Close()
	again := r.fill(count(0, 12)...)
	require.Equal(t, 11, again.Reused())
	again.Close()

	other := r.fill(append(count(0, 9), 50, 51, 52)...)
	require.Equal(t, 9, other.Reused())
	other.Close()
	require.Equal(t, 9, r.reuse(count(0, 12)...), "the overwritten block left the index")
}

func TestOnlyThoseWhoStillSeeASlotForceACopy(t *testing.T) {
	r := start(t, 2)
	r.fill(0, 1, 2, 3).Close()
	gone := r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 2, 7}})
	x := r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 9}})
	y := r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 8}})
	gone.Close()
	r.step(x.with(9), y.with(8))
	y.Close()

	y = x.fork()
	x.truncate(2)
	y.truncate(2)
	r.step(x.with(5), y.with(6))
	x.check()
	y.check()
}

func TestNoPrefixCache(t *testing.T) {
	r := start(t, 8, withoutPrefixCache)
	r.fill(count(0, 12)...).Close()
	r.requireBlocks(0, 0)
	require.Zero(t, r.reuse(count(0, 12)...))
}

func TestLayersOfSeveralShapesShareOneBudget(t *testing.T) {
	r := start(t, 0, func(c *actors.Config) {
		c.Layers = append(slices.Clone(twoLayers), messages.Layer{Heads: 3, KVHeads: 1, KeyDim: 24, ValueDim: 5})
		c.Memory = 5 * (blockBytes + 320)
	})
	require.Equal(t, 5*blockSize, r.Capacity())
	for first := range 4 {
		r.fill(count(first, 15)...).Close()
		require.Equal(t, 15, r.reuse(count(first, 16)...))
	}
}

func TestAPinOutlastsAWriteBeyondItInItsBlock(t *testing.T) {
	r := start(t, 1)
	r.fill(0, 1, 2, 3).Close()
	pinned := r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 8}})
	pin, err := pinned.Pin(t.Context())
	require.NoError(t, err)
	defer pin.Unpin()
	pinned.Close()

	writer := r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 9}})
	r.begin(writer.with(9)).Abort() // With no room for a copy, it has taken the last two slots.
	require.Equal(t, 2, r.openPrompt(messages.Prompt{Tokens: []int32{0, 1, 2, 3}}).Reused())
}

func TestKeysThatWouldTieUpThePoolAreRefused(t *testing.T) {
	r := start(t, 4)
	everywhere := messages.Key{From: 9, To: 1 << 40, Key: "adapter"}
	r.openPrompt(messages.Prompt{Keys: slices.Repeat([]messages.Key{everywhere}, 64)})
	prompt := messages.Prompt{Keys: slices.Repeat([]messages.Key{everywhere}, 65)}
	require.EqualError(t, errorOf(r.Open(t.Context(), prompt)), "token 9 has more extra keys than the limit of 64")
	require.ErrorContains(t, errorOf(r.Explain(t.Context(), prompt)), "more extra keys")
}
