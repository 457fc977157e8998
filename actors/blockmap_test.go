package actors_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

func (r *rig) blockMap(lastTokens int) *actors.BlockMap {
	r.t.Helper()
	m, err := r.BlockMap(r.t.Context(), lastTokens)
	require.NoError(r.t, err)
	return m
}

func TestBlockMap(t *testing.T) {
	r := start(t, 8)
	r.fill(90, 91).Close()
	a := r.run(messages.Prompt{Tokens: count(10, 6), Label: "alice"})
	b := r.fill(10, 11, 12, 13, 7)
	b.remove(2, 4)
	r.openPrompt(messages.Prompt{Label: "empty"})
	step := r.begin(a.with(1, 2, 3))

	require.Equal(t, &actors.BlockMap{
		BlockSize: blockSize, Stats: r.stats(),
		Blocks: []actors.MappedBlock{
			{Holders: 0, Owner: -1}, // cached
			{Holders: 2, Owner: 0},
			{Holders: 1, Owner: 0},
			{Holders: 1, Owner: 1},
			{Holders: 1, Owner: -1}, // new in the step
		},
		Sequences: []actors.MappedSequence{
			{Number: 2, Label: "alice", Length: 6, Highest: 5, Blocks: []int32{1, 2}, Last: []int32{14, 15}},
			{Number: 3, Label: "#3", Length: 3, Highest: 4, Blocks: []int32{1, 3}, Last: []int32{11, 7}},
			{Number: 4, Label: "empty", Lowest: -1, Highest: -1, Blocks: []int32{}},
		},
	}, r.blockMap(2))
	require.Equal(t, count(10, 6), r.blockMap(100).Sequences[0].Last)
	require.Empty(t, r.blockMap(-1).Sequences[0].Last)

	step.Abort()
	require.Equal(t, actors.MappedBlock{Group: -1, Owner: -1}, r.blockMap(0).Blocks[4])

	require.NoError(t, r.Close())
	require.ErrorIs(t, errorOf(r.BlockMap(t.Context(), 0)), messages.ErrClosed)
}

func TestBlockMapAgreesWithTheLedgerInEveryKindOfGroup(t *testing.T) {
	for name, layers := range map[string]func(*actors.Config){"state": hybrid, "window": windowed(5, false)} {
		r := start(t, 64, layers)
		s := r.fill(count(0, 21)...)
		s.add(1)
		r.step(s.fork().with(2), s.with(3))

		m := r.blockMap(0)
		entries := make([]int32, len(m.Blocks))
		for _, sequence := range m.Sequences {
			for _, id := range sequence.Blocks {
				entries[id]++
			}
		}
		held := make([]int, 2)
		for id, block := range m.Blocks {
			require.Equal(t, block.Holders, entries[id], "%s, block %d", name, id)
			if block.Owner >= 0 {
				held[block.Group]++
			}
		}
		require.Equal(t, []int{m.Stats.Groups[0].Held, m.Stats.Groups[1].Held}, held, name)
	}
}
