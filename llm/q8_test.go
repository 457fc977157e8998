package llm_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
)

// distance is the mean difference between two lists of log-probabilities.
func distance(a, b []float64) (mean float64) {
	for i := range a {
		mean += math.Abs(a[i]-b[i]) / float64(len(a))
	}
	return mean
}

func TestQ8GivesTheSameBitsHoweverServed(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := open(t, llm.Config{Model: dir, KVType: asm.Q8, NoPrefixCache: true, Workers: 1})
		requests := []llm.Request{
			ask(text(1, 270), 20), ask(text(1, 45), 70), seeded(ask(text(2, 21), 40), 1), ask(text(3, 13), 20),
		}
		requests[2].Samples, requests[3].Beams = 2, 3
		m := open(t, llm.Config{
			Model: dir, KVType: asm.Q8, Workers: 3, BlockSize: 8,
			MaxBatchTokens: 23, Speculate: 3, CheckpointInterval: 16,
		})
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
		}
		again := generate(t, m, requests[0])
		require.Positive(t, again.Usage.CachedTokens)
		requireCold(t, cold, requests[0], again)
		require.NotEqual(t, answer(generate(t, openCold(t, dir), requests[0])), answer(again), "f16 rounds otherwise")
	}, "llama")
}

func TestQ8ShiftsAsFloatsDo(t *testing.T) {
	// The odds of every token, just after the first shift.
	afterShift := func(kvType asm.Type, context int) []float64 {
		m := open(t, llm.Config{
			Model:        "testdata/llama",
			KVType:       kvType,
			BlockSize:    8,
			MaxContext:   context,
			ContextShift: true,
			KeepTokens:   5,
		})
		request := ask(text(1, 63), 2)
		request.TopLogProbs = m.Vocabulary()
		result, odds := generate(t, m, request), make([]float64, m.Vocabulary())
		require.Equal(t, context == 64, result.Usage.DroppedTokens > 0)
		for _, candidate := range result.Tokens[1].Top {
			odds[candidate.ID] = candidate.LogProb
		}
		return odds
	}
	want := afterShift(asm.F32, 64)
	require.Less(t, distance(want, afterShift(asm.Q8, 64)), distance(want, afterShift(asm.F32, 128))/10)
}

func TestQ8EvictsAndRotatesAsFloatsDo(t *testing.T) {
	tokens := text(2, 200)
	scores := func(kvType asm.Type, rotate bool) []float64 {
		config := evicting(t, "testdata/llama", "rkv")
		config.KVType, config.Eviction.Rotate = kvType, rotate
		return score(t, open(t, config), tokens, 10)[50:]
	}
	want := scores(asm.F32, true)
	require.Less(t, distance(want, scores(asm.Q8, true)), distance(want, scores(asm.F32, false))/5)
}

func TestQ8IsSparseAsFloatsAre(t *testing.T) {
	odds := func(kvType asm.Type, prefill eviction.Prefill) []float64 {
		m := open(t, llm.Config{Model: "testdata/llama", KVType: kvType, SparsePrefill: prefill})
		return score(t, m, text(9, 220), 200)
	}
	sparse := eviction.Prefill{Method: eviction.XAttention, Threshold: 0.3, Block: 8, Stride: 2}
	want := odds(asm.F32, sparse)
	require.Less(t, distance(want, odds(asm.Q8, sparse)), distance(want, odds(asm.F32, eviction.Prefill{}))/5)
}

func TestQ8InTheCacheFolder(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		folder, request := t.TempDir(), ask(text(1, 70), 10)
		run := func(kvType asm.Type) llm.Result {
			m := open(t, llm.Config{Model: dir, KVType: kvType, CacheDir: folder})
			defer func() { require.NoError(t, m.Close()) }()
			return generate(t, m, request)
		}
		cold, other, warm := run(asm.Q8), run(asm.F16), run(asm.Q8)
		require.Zero(t, other.Usage.CachedTokens)
		require.Equal(t, 69, warm.Usage.CachedTokens)
		require.Equal(t, answer(cold), answer(warm))
	})
}

func TestQ8KeepsTheDefaultModelsPerplexity(t *testing.T) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		t.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
	perplexity := func(kvType asm.Type) float64 {
		m := open(t, llm.Config{KVType: kvType})
		logProbs := score(t, m, opticks(t, m, 512), 1)
		return math.Exp(distance(logProbs, slices.Repeat([]float64{0}, len(logProbs))))
	}
	want, got := perplexity(asm.F16), perplexity(asm.Q8)
	require.NotEqual(t, want, got)
	require.InEpsilon(t, want, got, 0.01)
}
