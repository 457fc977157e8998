package llm_test

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
)

// leftToPlainRuns reports whether a sweep skips a model under the race detector, which
// slows arithmetic tenfold. The two that remain have every kind of layer between them.
func leftToPlainRuns(name string) bool {
	return race.Enabled && name != "gemma3" && name != "qwen3-next"
}

// eachKind runs a test on a window model and on both kinds of hybrid, and on the
// other models named, each with a context of 2,048.
func eachKind(t *testing.T, test func(t *testing.T, dir string), others ...string) {
	for _, name := range append(others, "gemma3", "lfm2", "qwen3-next") {
		if leftToPlainRuns(name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, copyOf(t, name, "config.json", map[string]any{"max_position_embeddings": 2048}))
		})
	}
}

// copyOf returns a copy of a tiny model with other settings in one file.
func copyOf(t *testing.T, name, file string, changes map[string]any) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/"+name)))
	require.NoError(t, fixture.Edit(dir, file, changes))
	return dir
}

// text returns random tokens. Texts with different seeds start differently.
func text(seed, length int) []int32 {
	rng, tokens := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, length)
	for i := range tokens {
		tokens[i] = 3 + rng.Int32N(250)
	}
	copy(tokens, []int32{int32(3 + seed%250), int32(3 + seed/250%250)})
	return tokens
}

// ask returns a greedy request whose answer shows any change in the logits.
func ask(prompt []int32, tokens int) llm.Request {
	return llm.Request{Tokens: prompt, MaxTokens: tokens, IgnoreEOS: true, TopLogProbs: 5}
}

func seeded(r llm.Request, seed int) llm.Request {
	r.Sampling, r.Seed = &llm.Sampling{Temperature: 0.7, TopK: 3, RepetitionPenalty: 1.05}, new(uint64(seed))
	return r
}

// openCold opens a model that computes every token of every request.
func openCold(t *testing.T, dir string) *llm.Model {
	return open(t, llm.Config{Model: dir, NoPrefixCache: true, Workers: 1})
}

func generateAll(t *testing.T, m *llm.Model, request llm.Request) []llm.Result {
	t.Helper()
	results, err := m.GenerateAll(t.Context(), request)
	require.NoError(t, err)
	return results
}

// together returns the results of requests that arrive at once.
func together(t *testing.T, m *llm.Model, requests ...llm.Request) (all [][]llm.Result) {
	t.Helper()
	_, waits, err := m.Submit(t.Context(), requests)
	require.NoError(t, err)
	for _, wait := range waits {
		results, err := wait()
		require.NoError(t, err)
		all = append(all, results)
	}
	requireIdle(t, m)
	return all
}

func requireCold(t *testing.T, cold *llm.Model, request llm.Request, got ...llm.Result) {
	t.Helper()
	want := generateAll(t, cold, request)
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, answer(want[i]), answer(got[i]))
	}
}
