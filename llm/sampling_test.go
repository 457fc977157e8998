package llm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

func TestSamplingDrawsFromTheFilteredDistribution(t *testing.T) {
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0.05, 0.25, 0.2} {
		logits = append(logits, float32(math.Log(p)+7))
	}
	kernels, err := asm.Select(asm.Auto)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		Sampling
		odds []float64
	}{
		"greedy":           {Sampling{TopK: 3}, []float64{0, 1, 0, 0, 0}},
		"plain":            {Sampling{Temperature: 1}, []float64{10, 40, 5, 25, 20}},
		"cold":             {Sampling{Temperature: 0.5}, []float64{100, 1600, 25, 625, 400}},
		"top-k":            {Sampling{Temperature: 1, TopK: 2}, []float64{0, 40, 0, 25, 0}},
		"top-p":            {Sampling{Temperature: 1, TopP: 0.7}, []float64{0, 40, 0, 25, 20}},
		"tiny top-p":       {Sampling{Temperature: 1, TopP: 1e-40}, []float64{0, 1, 0, 0, 0}},
		"top-k then top-p": {Sampling{Temperature: 1, TopK: 3, TopP: 0.7}, []float64{0, 40, 0, 25, 0}},
		"min-p":            {Sampling{Temperature: 1, MinP: 0.2}, []float64{10, 40, 0, 25, 20}},
		"min-p of 1":       {Sampling{Temperature: 1, MinP: 1}, []float64{0, 1, 0, 0, 0}},
	} {
		const draws = 20_000
		s, seen, total := sampler{kernels: kernels}, make([]float64, len(logits)), 0.0
		for seed := range uint64(draws) {
			how := &choice{Sampling: c.Sampling, seed: seed / 8, logProbs: true}
			token, err := s.sample(how, logits, nil, make([]int32, seed%8))
			require.NoError(t, err)
			require.InDelta(t, logits[token.ID]-7, token.LogProb, 1e-6, "log-probabilities are the model's own")
			seen[token.ID]++
		}
		for _, odds := range c.odds {
			total += odds
		}
		for id, odds := range c.odds {
			p := odds / total
			require.InDelta(t, p, seen[id]/draws, 4*math.Sqrt(p*(1-p)/draws), "%s, token %d", name, id)
		}
	}
}

func TestAFlatDistributionSurvivesTheTiniestTopP(t *testing.T) {
	c := &choice{Sampling: Sampling{Temperature: 1, TopP: 1e-300}}
	token, err := new(sampler).sample(c, make([]float32, 49), nil, nil)
	require.NoError(t, err)
	require.Zero(t, token.ID)
}

func TestHugeLogitsAtTheLowestTemperature(t *testing.T) {
	c := &choice{Sampling: Sampling{Temperature: coldest}}
	token, err := new(sampler).sample(c, []float32{-1e37, 1e37, 0}, nil, nil)
	require.NoError(t, err)
	require.EqualValues(t, 1, token.ID)
}

func TestPenalties(t *testing.T) {
	c := &choice{Sampling: Sampling{RepetitionPenalty: 2, PresencePenalty: 0.5, FrequencyPenalty: 0.25}}
	got := new(sampler).penalize(c, []float32{4, -4, 4, 4, 4}, []int32{0, 1, 1}, []int32{2, 3, 3})
	require.Equal(t, []float32{2, -8, 1.25, 1, 4}, got)
}

func TestPenaltiesKeptFromTokenToTokenAreThoseCountedAfresh(t *testing.T) {
	penalties := Sampling{RepetitionPenalty: 2, PresencePenalty: 0.5, FrequencyPenalty: 0.25}
	logits, prompt, answer := []float32{1, -2, 3, 4}, []int32{1}, []int32{2, 2, 1, 0, 2}
	kept := &choice{Sampling: penalties, seen: new(seen)}
	for _, n := range []int{0, 1, 1, 2, 5} {
		want := new(sampler).penalize(&choice{Sampling: penalties}, logits, prompt, answer[:n])
		require.Equal(t, want, new(sampler).penalize(kept, logits, prompt, answer[:n]))
	}
}

func TestBestAgreesWithSorting(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		values, all := make([]float32, 1+rng.IntN(200)), []ranked{}
		for id := range values {
			values[id] = float32(rng.IntN(30))
			all = append(all, ranked{int32(id), values[id]})
		}
		slices.SortStableFunc(all, func(a, b ranked) int { return int(b.value - a.value) })
		k := 1 + rng.IntN(len(values))
		require.Equal(t, all[:k], new(sampler).best(values, k))
	}
}

func TestDrafts(t *testing.T) {
	for name, c := range map[string]struct {
		tokens, want []int32
		wanted       int
	}{
		"nothing alike":           {[]int32{1, 2, 3, 1}, nil, 9},
		"the latest match":        {[]int32{1, 2, 3, 1, 2, 4, 5, 6, 1, 2}, []int32{4, 5, 6}, 9},
		"the longest match":       {[]int32{7, 1, 2, 3, 1, 2, 4, 7, 1, 2}, []int32{3, 1, 2}, 9},
		"a loop":                  {[]int32{1, 2, 1, 2}, []int32{1, 2, 1}, 9},
		"up to the answer's end":  {[]int32{1, 2, 1, 2}, []int32{1}, 2},
		"up to the context's end": {make([]int32, 18), []int32{0}, 9},
	} {
		drafts, _ := drafter{most: 3, context: 20}.draft(nil, c.tokens, new(guide), c.wanted)
		require.Equal(t, c.want, drafts, name)
	}
}

func TestTheDefaultBudgetRespectsTheLimit(t *testing.T) {
	require.EqualValues(t, 128<<20, budgetWithin(512<<20, 256<<20))
	require.EqualValues(t, 4<<30, budgetWithin(1<<40, 256<<20))
}
