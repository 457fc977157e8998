package actors_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/messages"
)

// In these tests a token's id decides the attention that it gets. It is 1000·w + a:
// every query weighs it w in layer 0 and 1/w in layer 1, and its key points at a degrees.

func block(weight, degrees int) []int32 {
	return slices.Repeat([]int32{int32(1000*weight + degrees)}, blockSize)
}

func startWeighted(t *testing.T, layers, blocks int, policy eviction.Config) *rig {
	return start(t, 0, func(c *actors.Config) {
		c.Layers = slices.Repeat([]messages.Layer{{Heads: 1, KeyDim: 3, Scale: 1}}, layers)
		c.Type = asm.F32
		c.Blocks = blocks
		c.Eviction = policy
	})
}

func (r *rig) attendWeighted(step *actors.Step, tokens []int32) {
	const lever = 1e4 // so that the weight has no say in the key's direction
	for layer := range r.layers {
		var query, key []float32
		for _, id := range tokens {
			sin, cos := math.Sincos(float64(id%1000) * math.Pi / 180)
			query = append(query, lever*float32(1-2*layer), 0, 0)
			key = append(key, float32(math.Log(float64(id/1000))/lever), float32(cos), float32(sin))
		}
		keys := messages.Rows{Data: key}
		output := messages.Rows{Data: slices.Clone(key)}
		require.NoError(r.t, step.Attend(layer, messages.Rows{Data: query}, keys, keys, output))
	}
}

// appendWeighted returns the losses of a step.
func (s *tracked) appendWeighted(tokens ...int32) []messages.Loss {
	step := s.r.begin(s.with(tokens...))
	s.r.attendWeighted(step, tokens)
	require.NoError(s.r.t, step.Commit())
	return step.Losses()
}

func (r *rig) openWeighted(blocks ...[]int32) (*tracked, []messages.Loss) {
	tokens := slices.Concat(blocks...)
	s := r.openPrompt(messages.Prompt{Tokens: tokens})
	return s, s.appendWeighted(tokens[s.Reused():]...)
}

// lostBlocks returns, by group, the blocks of an unedited sequence that it has lost.
func (s *tracked) lostBlocks() (lost [][]int) {
	description, err := s.Describe(s.r.t.Context())
	require.NoError(s.r.t, err)
	for _, group := range description.Groups {
		lost = append(lost, blocksAt(group.Evicted))
	}
	return lost
}

func blocksAt(positions []messages.Range) (blocks []int) {
	for _, r := range positions {
		for position := r.From; position < r.To; position += blockSize {
			blocks = append(blocks, position/blockSize)
		}
	}
	return blocks
}

func preset(t *testing.T, name string) eviction.Config {
	policy, err := eviction.Preset(name, blockSize)
	require.NoError(t, err)
	return policy
}

// Three sequences share block 0, which is therefore passed over, and fill the pool:
//
//	      its own blocks           share of the first    gated at 0.75
//	A     4, 1, 1                  4/7.25                the first, so it is exempt
//	B     1 at 0°, 8 at 90°        1/10.25               the second, unlike the first
//	C     2 at 90°, 8 at 90°       2/11.25               the second, just like the first
func TestVictimsUnderPressure(t *testing.T) {
	for name, want := range map[string]int{"fifo": 0, "score": 1, "adaptive-rkv": 2} {
		t.Run(name, func(t *testing.T) {
			policy := preset(t, name)
			if name != "fifo" {
				policy.Scoring.Queries = 1
			}
			if name == "adaptive-rkv" {
				policy.Policy = eviction.AdaptiveRKV{Mass: 0.75}
			}
			r := startWeighted(t, 1, 11, policy)
			prefix := block(1, 0)
			last := []int32{1000}
			a, _ := r.openWeighted(prefix, block(4, 0), block(1, 0), block(1, 0), last)
			b, _ := r.openWeighted(prefix, block(1, 0), block(8, 90), last)
			c, _ := r.openWeighted(prefix, block(2, 90), block(8, 90), last)
			all := []*tracked{a, b, c}
			require.Zero(t, r.stats().Free+r.stats().Evictable)

			_, losses := r.openWeighted([]int32{7000})
			secondBlock := [][]messages.Range{{{From: 4, To: 8}}}
			require.Equal(t, []messages.Loss{{Sequence: all[want].PID(), Tokens: 4, Positions: secondBlock}}, losses)
			for i, s := range all {
				require.Equal(t, i == want, s.lostBlocks()[0] != nil)
			}
			require.EqualValues(t, 1, r.stats().Groups[0].Lost)
		})
	}
}

// Of eight blocks the first and the last are safe, and two others stay. The victims were
// worked out in NumPy, from the policies' definitions and with their usual pool of 7.
func TestVictimsUnderABudget(t *testing.T) {
	prompt := [][]int32{
		block(1, 0), block(1, 10), block(2, 120), block(5, 0), block(11, 40), block(3, 100), block(12, 70), block(1, 0),
	}
	for name, want := range map[string][][]int{
		"window":   {{1, 2, 3, 4}, {1, 2, 3, 4}},
		"sum":      {{1, 4, 5, 6}, {3, 4, 5, 6}},
		"norm-sum": {{1, 2, 5, 6}, {3, 4, 5, 6}},
		"snapkv":   {{1, 2, 3, 6}, {2, 3, 4, 5}},
		"rkv":      {{1, 3, 4, 6}, {2, 4, 5, 6}},
		"kvcrush":  {{1, 2}, {4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			policy := preset(t, name)
			policy.Start, policy.Recent, policy.Max = 4, 4, 16
			switch name {
			case "rkv":
				policy.Policy = eviction.RKV{Mass: 0.2}
			case "kvcrush":
				policy.Policy = eviction.KVCrush{Of: eviction.NormSum{}, Anchor: eviction.AnchorOnes}
			}
			r := startWeighted(t, 2, 32, policy)
			tokens := slices.Concat(prompt...)

			// Three sequences share the first three blocks, and two of them go on.
			first := r.openPrompt(messages.Prompt{Tokens: tokens})
			require.Empty(t, first.appendWeighted(tokens[:12]...))
			twin, idle := first.fork(), first.fork()
			for _, s := range []*tracked{first, twin} {
				require.Equal(t, [][]int{nil, nil}, s.lostBlocks())
				losses := s.appendWeighted(tokens[12:]...)
				require.Len(t, losses, 1)
				require.Equal(t, want, [][]int{blocksAt(losses[0].Positions[0]), blocksAt(losses[0].Positions[1])})
				require.Equal(t, want, s.lostBlocks())
			}
			require.Equal(t, [][]int{nil, nil}, idle.lostBlocks())
		})
	}
}

func TestScoresAndDiversityOfAStep(t *testing.T) {
	r, system := startInSystem(t, func(c *actors.Config) {
		c.Layers = []messages.Layer{{Heads: 1, KeyDim: 3, Scale: 1}}
		c.Type = asm.F32
	})
	s, _ := r.openWeighted(block(1, 0), block(3, 60))
	require.NoError(t, errorOf(s.Remove(t.Context(), 1, 2)))
	tokens := []int32{5000, 5000, 10000}
	step, err := r.Begin(t.Context(), []actors.Input{{Sequence: s.Sequence, Tokens: tokens, Scored: 2}})
	require.NoError(t, err)
	require.ErrorContains(t, errorOf(step.Scores(0, 0)), "layer 0 has not been attended")
	r.attendWeighted(step, tokens)

	scores, err := step.Scores(0, 0)
	require.NoError(t, err)
	require.Equal(t, []int{0, 2, 3, 4, 5, 6, 7, 8, 9, 10}, scores.Positions)
	const both = 1.0/25 + 1.0/35 // the two queries' totals
	weights := []float32{both, both, both, 3 * both, 3 * both, 3 * both, 3 * both, 5 * both, 5 * both, 10.0 / 35}
	require.InDeltaSlice(t, weights, scores.Weights, 1e-5)

	// A key of block 0 has a mean of (2 + 4·0.5)/8, right at its cosine to block 1, so only row 1 is clear of ties.
	rows, err := step.Diversity(0, 0, 0, 8)
	require.NoError(t, err)
	require.InDeltaSlice(t, []float32{0, 0, 0, 0, -3, -3, -3, -3}, rows[1], 1e-5)
	require.ErrorContains(t, errorOf(step.Diversity(0, 0, 4, 8)), "is not whole blocks of 4 among the 11 held")
	require.ErrorContains(t, errorOf(step.Scores(0, 1)), "there is no input 1")
	step.Abort()

	c := newClient(t, system)
	ones := messages.Rows{Data: []float32{0, 1, 1}}
	batch := []messages.Input{{Sequence: s.PID(), Tokens: tokens[:1], Scored: 1}}
	began := ask[messages.Began](c, r.PID(), &messages.Begin{Batch: batch})
	query, output := messages.Rows{Data: make([]float32, 3)}, messages.Rows{Data: make([]float32, 3)}
	ask[messages.Done](c, began.Step, &messages.Attend{Query: query, Key: ones, Value: ones, Output: output})
	byMessage := ask[messages.Scores](c, began.Step, &messages.GetScores{})
	require.Equal(t, slices.Repeat([]float32{0.125}, 8), byMessage.Weights)
	require.Equal(t, rows, ask[messages.Diversity](c, began.Step, &messages.GetDiversity{Size: 8}).Rows)
	ask[messages.Done](c, began.Step, &messages.Commit{})
}

// watcher is a policy that notes what it is shown of each sequence's first slots, and takes the first block.
type watcher struct {
	scores  []float64
	queries []int
}

func (w *watcher) Victims(c eviction.Choice) []eviction.Victim {
	w.scores, w.queries = nil, nil
	for _, b := range c.Zones[0].Blocks {
		w.scores = append(w.scores, b.Scores[0])
		w.queries = append(w.queries, b.Queries[0])
	}
	return []eviction.Victim{{}}
}

// Each step scores one query, which gives a token its weight over the total of those held.
func TestScoresLastUntilTheirTokensChange(t *testing.T) {
	var w watcher
	policy := eviction.Config{Policy: &w, Max: 12, Scoring: eviction.Scoring{Queries: 1}}
	r := startWeighted(t, 1, 32, policy)
	s, _ := r.openWeighted(block(1, 0), block(2, 0), block(3, 0), block(4, 0))
	require.InDeltaSlice(t, []float64{1. / 40, 2. / 40, 3. / 40}, w.scores, 1e-5)

	s.appendWeighted(block(1, 0)...)
	require.InDeltaSlice(t, []float64{4. / 40, 6. / 40, 8. / 40}, w.scores, 1e-5, "they carry over an eviction")

	step := r.begin(s.with(9000, 9000))
	r.attendWeighted(step, []int32{9000, 9000})
	require.NoError(t, step.CommitFirst([]int{1}))
	require.NoError(t, errorOf(s.Remove(t.Context(), 13, 14)))
	s.appendWeighted(1000, 1000, 1000)
	require.InDeltaSlice(t, []float64{6./40 + 3./40, 8./40 + 4./40, 1. / 40}, w.scores, 1e-5,
		"but not from an edit on, nor from a partial commit")
	require.Equal(t, []int{3, 3, 1}, w.queries)
}

func TestPressureSumsTheScoresOfAllGroups(t *testing.T) {
	var w watcher
	r := start(t, 0, func(c *actors.Config) {
		c.Layers = []messages.Layer{
			{Heads: 2, KVHeads: 1, KeyDim: 3},
			{Heads: 2, KVHeads: 1, KeyDim: 3},
			{Heads: 4, KVHeads: 2, KeyDim: 3},
		}
		c.Blocks = 2
		c.Eviction = eviction.Config{Policy: &w, Scoring: eviction.Scoring{Queries: 1}}
	})
	s := r.openPrompt(messages.Prompt{})
	step := r.begin(s.with(count(0, 8)...))
	for layer, l := range r.layers {
		zeros := func(heads int) messages.Rows { return messages.Rows{Data: make([]float32, 8*3*heads)} }
		require.NoError(t, step.Attend(layer, zeros(l.Heads), zeros(l.Heads/2), zeros(l.Heads/2), zeros(l.Heads)))
	}
	require.NoError(t, step.Commit())
	r.begin(s.with(1)).Abort()
	require.Equal(t, []float64{1}, w.scores, "an eighth from each of 8 heads")
}

func TestTriShapeStepsAreNotScored(t *testing.T) {
	var w watcher
	r := start(t, 0, func(c *actors.Config) {
		c.Layers = []messages.Layer{{Heads: 1, KeyDim: 3}}
		c.Blocks = 8
		c.Eviction = eviction.Config{Policy: &w, Max: 12, Scoring: eviction.Scoring{Queries: eviction.AllQueries}}
		c.SparsePrefill = eviction.Prefill{Method: eviction.TriShape, Start: 4, Tail: 1}
	})
	s := r.openPrompt(messages.Prompt{Tokens: make([]int32, 16)})
	for _, n := range []int{8, 6, 2} {
		s.appendWeighted(slices.Repeat([]int32{1000}, n)...)
	}
	require.Equal(t, []int{8 + 2, 4 + 2, 2}, w.queries)
}
