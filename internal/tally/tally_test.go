package tally_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/tally"
)

func TestPoolLooksForward(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for width := 1; width < 20; width++ {
		raw, want := make([]float32, 13), make([]float64, 13)
		for i := range raw {
			raw[i] = rng.Float32()
		}
		for i := range raw {
			want[i] = float64(slices.Max(raw[i:min(i+width, len(raw))]))
		}
		var scores tally.Tally
		scores.Add(eviction.Scoring{Pool: width}, raw, 1)
		got, _ := scores.Read(eviction.Scoring{Pool: width}, 13)
		require.Equal(t, want, got)
	}
}

func TestSumsFollowTheirTokens(t *testing.T) {
	var scores tally.Tally
	var rule eviction.Scoring
	scores.Add(rule, []float32{1, 2, 3, 4, 5, 6}, 3)
	twin := scores.Clone()
	scores.Remove([]int{1}, 2)
	scores.Add(rule, []float32{10, 20, 30, 40, 50}, 1)
	sums, queries := scores.Read(rule, 6)
	require.Equal(t, []float64{11, 22, 35, 46, 50, 0}, sums)
	require.Equal(t, []int{4, 4, 3, 2, 1, 0}, queries)

	twin.Cut(3)
	twin.Add(rule, []float32{0, 0, 0, 1}, 1)
	sums, _ = twin.Read(rule, 4)
	require.Equal(t, []float64{1, 2, 3, 1}, sums)
}

func TestHistoryIsPooledAfterItsMean(t *testing.T) {
	var scores tally.Tally
	rule := eviction.Scoring{Pool: 2, History: 2}
	for _, step := range [][]float32{{99}, {4, 0}, {0, 2, 6}} {
		scores.Add(rule, step, 1)
	}
	means, _ := scores.Read(rule, 3)
	require.Equal(t, []float64{2, 3, 3}, means)

	scores.Remove([]int{0}, 1)
	scores.Add(rule, []float32{1, 0, 0}, 1)
	means, _ = scores.Read(rule, 3)
	require.Equal(t, []float64{1, 0, 0}, means, "eviction clears the history")
}
