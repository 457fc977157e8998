package eviction_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/scores"
)

// candidates returns blocks of the given size, whose tokens were each scored by one query.
func candidates(size int, scores ...float64) eviction.Zone {
	z := eviction.Zone{Held: len(scores) / size}
	for block := range slices.Chunk(scores, size) {
		z.Blocks = append(z.Blocks, eviction.Block{Scores: block, Queries: slices.Repeat([]int{1}, size)})
	}
	return z
}

func diverse(z eviction.Zone, rows ...[]float32) eviction.Zone {
	z.Diversity = func(n int) [][]float32 { return rows[:n] }
	return z
}

func blocks(policy eviction.Policy, z eviction.Zone, count, spare int) (lost []int) {
	for _, v := range policy.Victims(eviction.Choice{Zones: []eviction.Zone{z}, Count: count, Spare: spare}) {
		lost = append(lost, v.Block)
	}
	return lost
}

func loser(policy eviction.Policy, sequences ...eviction.Zone) int {
	return policy.Victims(eviction.Choice{Zones: sequences, Count: 1})[0].Zone
}

// Blocks of 2, with a start and a recent block, a pool of 2 and every query scored.
func TestWorkedExample(t *testing.T) {
	var accumulator scores.Accumulator
	rule := eviction.Scoring{Queries: eviction.AllQueries, Pool: 2}
	accumulator.Add(rule, []float32{9, 9, 2, 1, 3, 2, 1, 2, 1, 1}, 10)
	sums, queries := accumulator.Read(rule, 10)
	require.Equal(t, []float64{2, 3, 3, 2, 2, 2, 1, 1}, sums[2:])
	require.Equal(t, []int{8, 7, 6, 5, 4, 3, 2, 1}, queries[2:])

	z := candidates(2, sums[2:8]...)
	for i := range z.Blocks {
		z.Blocks[i].Queries = queries[2+2*i:][:2]
	}
	require.Equal(t, []int{2}, blocks(eviction.Sum{}, z, 1, 0), "of 5, 5 and 4")
	require.Equal(t, []int{0, 2}, blocks(eviction.Sum{}, z, 2, 0), "the earlier on a tie")
	require.Equal(t, []int{0}, blocks(eviction.NormSum{}, z, 1, 0), "of 0.68, 0.9 and 1.17")
}

func TestRKVFillsTheBudgetWithWhatIsDiverse(t *testing.T) {
	// Against the rest alone, block 3 is the most diverse. Against all, it would be block 2.
	z := diverse(candidates(1, 1, 10, 2, 3),
		[]float32{0, 0, -0.5, -0.1},
		[]float32{0, 0, 0, -0.9},
		[]float32{-0.5, 0, 0, 0},
		[]float32{-0.1, -0.9, 0, 0},
	)
	require.Equal(t, []int{0, 2}, blocks(eviction.RKV{Mass: 0.6}, z, 2, 0))
	require.Equal(t, []int{0}, blocks(eviction.RKV{Mass: 0.6}, z, 1, 0))
	z.Diversity = nil // The gate fills the budget, so nothing is measured.
	require.Equal(t, []int{0, 2, 3}, blocks(eviction.RKV{Mass: 1}, z, 3, 0))
}

func TestKVCrushSparesByDistance(t *testing.T) {
	// The upper half is the 5s and 9s, so the marked blocks 0 to 3 spell 00, 01, 10 and 00, and the others 11 and 11.
	z := candidates(2, 1, 1, 1, 5, 5, 1, 2, 2, 9, 9, 9, 9)
	for anchor, want := range map[eviction.Anchor][]int{
		eviction.AnchorZeros:       {2, 3}, // sorted 0 3 1 2, of which ranks 0 and 2 are spared
		eviction.AnchorOnes:        {2, 3}, // 1 2 0 3
		eviction.AnchorAlternating: {0, 2}, // 1 0 3 2
		eviction.AnchorMean:        {2, 3}, // 3 of 6 is no majority, so as for zeros
	} {
		require.Equal(t, want, blocks(eviction.KVCrush{Of: eviction.Sum{}, Anchor: anchor}, z, 4, 2), anchor)
	}
	one := func(p eviction.KVCrush) []int { p.Of = eviction.Sum{}; return blocks(p, z, 4, 1) }
	require.Equal(t, []int{0, 2, 3}, one(eviction.KVCrush{Anchor: eviction.AnchorOnes}))
	require.Equal(t, []int{1, 2, 3}, one(eviction.KVCrush{Anchor: eviction.AnchorMean}))
	require.Equal(t, []int{0}, blocks(eviction.KVCrush{Of: eviction.Sum{}, Anchor: eviction.AnchorOnes}, z, 1, 2),
		"too few are marked")

	outcomes := map[string]bool{}
	for seed := range uint64(20) {
		random := eviction.KVCrush{Anchor: eviction.AnchorRandom, Seed: seed}
		require.Equal(t, one(random), one(random))
		outcomes[fmt.Sprint(one(random))] = true
	}
	require.Len(t, outcomes, 3)
}

func TestPressurePoliciesFallBack(t *testing.T) {
	unscored := func(blocks int) eviction.Zone {
		return eviction.Zone{Held: blocks, Blocks: []eviction.Block{{Scores: []float64{0}, Queries: []int{0}}}}
	}
	rkv := eviction.AdaptiveRKV{Mass: 0.5}
	require.Equal(t, 1, loser(eviction.FIFO{}, unscored(2), unscored(3), unscored(3)), "the older on a tie")
	require.Equal(t, 1, loser(eviction.Score{}, unscored(2), unscored(3)), "no scores")
	require.Equal(t, 1, loser(eviction.Score{}, unscored(9), candidates(1, 5)), "no score is not a low one")
	require.Equal(t, 1, loser(rkv, unscored(2), unscored(3)))
	require.Equal(t, 1, loser(rkv, candidates(1, 9, 1), candidates(1, 8, 1)), "all are exempt")
	rkv.Skip = 1
	require.Equal(t, 1, loser(rkv, candidates(1, 1), candidates(1, 9, 1), candidates(1, 1, 9)), "the first with a gate")
}

func TestPresetsSuitEveryBlockSize(t *testing.T) {
	for size := 4; size <= 256; size *= 2 {
		for _, name := range eviction.Presets() {
			c, err := eviction.Preset(name, size)
			require.NoError(t, err)
			require.NoError(t, c.Check(size))
		}
		for _, name := range []string{"TRI_SHAPE", "XAttention"} {
			p, err := eviction.PrefillPreset(name, size)
			require.NoError(t, err)
			require.NoError(t, p.Check(size))
		}
	}
	c, err := eviction.Preset("NORM_SUM", 32)
	require.NoError(t, err)
	require.Equal(t, "eviction by norm-sum beyond 672 tokens (start 32, recent 128)", c.String())
}

func TestBadSettingsAreNamed(t *testing.T) {
	for message, spoil := range map[string]func(*eviction.Config){
		"no policy": func(c *eviction.Config) { c.Policy = nil },
		"start is 5 tokens, but must be a multiple": func(c *eviction.Config) { c.Start = 5 },
		"recent is -32 tokens":                      func(c *eviction.Config) { c.Recent = -32 },
		"max is 160, but must be above":             func(c *eviction.Config) { c.Max = 160 },
		"norm-sum: it needs a max":                  func(c *eviction.Config) { c.Max = 0 },
		"rotation and spare blocks need a budget":   func(c *eviction.Config) { c.Max, c.Rotate = 0, true },
		"it needs scores":                           func(c *eviction.Config) { c.Scoring.Queries = 0 },
		"pool (-1)":                                 func(c *eviction.Config) { c.Scoring.Pool = -1 },
		"fifo: it acts under pressure":              func(c *eviction.Config) { c.Policy = eviction.FIFO{} },

		"the mass is NaN":      func(c *eviction.Config) { c.Policy = eviction.RKV{Mass: math.NaN()} },
		"does not go with rkv": func(c *eviction.Config) { c.Policy = eviction.KVCrush{Of: eviction.RKV{}} },
		`unknown anchor ""`:    func(c *eviction.Config) { c.Policy = eviction.KVCrush{Of: eviction.Sum{}} },
	} {
		c, err := eviction.Preset("snapkv", 32)
		require.NoError(t, err)
		spoil(&c)
		require.ErrorContains(t, c.Check(32), message)
	}
	for message, p := range map[string]eviction.Prefill{
		`unknown sparse prefill ""`: {Tail: 1},
		"recent is 33 tokens":       {Method: eviction.TriShape, Recent: 33},
		"takes no threshold":        {Method: eviction.TriShape, Stride: 1},
		"the threshold is 2":        {Method: eviction.XAttention, Threshold: 2},
		"of the stride of 3":        {Method: eviction.XAttention, Threshold: 0.5, Block: 64, Stride: 3},
	} {
		require.ErrorContains(t, p.Check(32), message)
	}
}
