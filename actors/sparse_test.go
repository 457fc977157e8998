package actors_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

func startSparse(t *testing.T, prefill eviction.Prefill) *rig {
	return start(t, 0, func(c *actors.Config) {
		c.Layers = []messages.Layer{{Heads: 1, KeyDim: 3, Scale: 1}, {Heads: 1, KeyDim: 3, Scale: 1, Window: 100}}
		c.Type = asm.F32
		c.Blocks = 64
		c.SparsePrefill = prefill
	})
}

// attendedBlocks appends tokens, and returns the blocks that the last of them gave weight to in the full layer.
func (s *tracked) attendedBlocks(tokens []int32) (seen []int) {
	t := s.r.t
	step, err := s.r.Begin(t.Context(), []actors.Input{{Sequence: s.Sequence, Tokens: tokens, Scored: 1}})
	require.NoError(t, err)
	s.r.attendWeighted(step, tokens)
	full, err := step.Scores(0, 0)
	require.NoError(t, err)
	for i, weight := range full.Weights {
		if weight > 0 {
			seen = append(seen, full.Positions[i]/blockSize)
		}
	}
	window, err := step.Scores(1, 0)
	require.NoError(t, err)
	require.Len(t, window.Weights, slices.Max(step.Positions())+1)
	require.NotContains(t, window.Weights, float32(0), "a window stays dense")
	require.NoError(t, step.Commit())
	return slices.Compact(seen)
}

func TestTriShapeSeesTheStartAndWhatIsRecent(t *testing.T) {
	r := startSparse(t, eviction.Prefill{Method: eviction.TriShape, Start: 4, Recent: 8, Tail: 6})
	tokens := slices.Repeat([]int32{1000}, 41)
	s := r.openPrompt(messages.Prompt{Tokens: tokens})
	require.Equal(t, []int{0, 1, 2, 3}, s.attendedBlocks(tokens[:15]))
	require.Equal(t, []int{0, 1, 2, 3, 4, 5}, s.attendedBlocks(tokens[:7]), "the start and the recent tokens meet")
	require.Equal(t, []int{0, 3, 4, 5, 6}, s.attendedBlocks(tokens[:6]))
	require.Equal(t, []int{0, 5, 6, 7, 8}, s.attendedBlocks(tokens[:7]), "just the tail is to come")
	require.Len(t, s.attendedBlocks(tokens[:1]), 9, "less than the tail is to come")
	require.Len(t, s.attendedBlocks(tokens[:5]), 11)
	s.Close()

	require.EqualValues(t, 13, r.stats().SparseTokens)
	reused := r.openPrompt(messages.Prompt{Tokens: tokens}).Reused()
	require.Equal(t, 22, reused, "only what came before the first sparse chunk")
}

func TestXAttentionKeepsTheHeavyBlocks(t *testing.T) {
	r := startSparse(t, eviction.Prefill{Method: eviction.XAttention, Threshold: 0.8, Block: 4, Stride: 2, Tail: 3})
	cached := block(1, 0)
	tokens := slices.Concat(cached, block(1, 0), block(1, 0), block(30, 0), block(2, 0), block(20, 0), block(1, 0))
	open := func(prompt messages.Prompt) *tracked {
		s := r.openPrompt(prompt)
		s.attendedBlocks(cached)
		return s
	}
	s := open(messages.Prompt{Tokens: tokens})
	require.Equal(t, []int{0, 1, 3, 5, 6}, s.attendedBlocks(tokens[4:]),
		"the cached, the first, the heaviest and its own")
	require.Len(t, s.attendedBlocks(cached[:1]), 8, "decode is dense")
	s.Close()
	require.Equal(t, 4, r.openPrompt(messages.Prompt{Tokens: tokens}).Reused())

	longer := open(messages.Prompt{Tokens: append(tokens, 1000), Salt: "a"})
	require.Len(t, longer.attendedBlocks(tokens[4:]), 7, "less than the tail is to come")
	require.Len(t, open(messages.Prompt{Tokens: tokens, Salt: "b", Exact: true}).attendedBlocks(tokens[4:]), 7)
}
