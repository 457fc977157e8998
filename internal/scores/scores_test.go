package scores_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/scores"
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
		var accumulator scores.Accumulator
		accumulator.Add(eviction.Scoring{Pool: width}, raw, 1)
		got, _ := accumulator.Read(eviction.Scoring{Pool: width}, 13)
		require.Equal(t, want, got)
	}
}

func TestSumsFollowTheirTokens(t *testing.T) {
	var accumulator scores.Accumulator
	var rule eviction.Scoring
	accumulator.Add(rule, []float32{1, 2, 3, 4, 5, 6}, 3)
	clone := accumulator.Clone()
	accumulator.Remove([]int{1}, 2)
	accumulator.Add(rule, []float32{10, 20, 30, 40, 50}, 1)
	sums, queries := accumulator.Read(rule, 6)
	require.Equal(t, []float64{11, 22, 35, 46, 50, 0}, sums)
	require.Equal(t, []int{4, 4, 3, 2, 1, 0}, queries)

	clone.Cut(3)
	clone.Add(rule, []float32{0, 0, 0, 1}, 1)
	sums, _ = clone.Read(rule, 4)
	require.Equal(t, []float64{1, 2, 3, 1}, sums)
}

func TestHistoryIsPooledAfterItsMean(t *testing.T) {
	var accumulator scores.Accumulator
	rule := eviction.Scoring{Pool: 2, History: 2}
	for _, step := range [][]float32{{99}, {4, 0}, {0, 2, 6}} {
		accumulator.Add(rule, step, 1)
	}
	means, _ := accumulator.Read(rule, 3)
	require.Equal(t, []float64{2, 3, 3}, means)

	accumulator.Remove([]int{0}, 1)
	accumulator.Add(rule, []float32{1, 0, 0}, 1)
	means, _ = accumulator.Read(rule, 3)
	require.Equal(t, []float64{1, 0, 0}, means, "eviction clears the history")
}
