package llm_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf/gguftest"
)

// sure makes a random model sure enough of a few tokens that it guesses several ahead.
func sure(r llm.Request) llm.Request {
	r.LogitBias = map[int32]float64{5: 12, 9: 11.5, 20: 11}
	return r
}

func drawn(r llm.Request, seed uint64) llm.Request {
	r.Sampling, r.Seed = &llm.Sampling{Temperature: 0.9, TopP: 0.95}, &seed
	return r
}

func TestAModelThatDraftsForItselfIsAlwaysRight(t *testing.T) {
	eachKind(t, func(t *testing.T, dir string) {
		cold := openCold(t, dir)
		request := ask(text(1, 20), 120)
		for _, request := range []llm.Request{request, sure(request), drawn(sure(request), 1)} {
			m := open(t, llm.Config{Model: dir, DraftModel: dir, BlockSize: 8})
			result := generate(t, m, request)
			requireCold(t, cold, request, result)
			c := m.Counters()
			require.Equal(t, c.DraftedTokens, c.AcceptedTokens)
			require.Equal(t, 120-c.AcceptedTokens, c.Steps)
			require.LessOrEqual(t, c.Steps, int64(41), "two drafts a step")
			if request.LogitBias != nil && request.Seed == nil {
				require.Less(t, c.Steps, int64(40), "and more where they are likely")
			}

			// The prefix cache has the draft model's keys, values and state too.
			next := ask(slices.Concat(request.Tokens, ids(result)), 20)
			followUp := generate(t, m, next)
			requireCold(t, cold, next, followUp)
			require.GreaterOrEqual(t, followUp.Usage.CachedTokens, 138)
			require.Equal(t, m.Counters().DraftedTokens, m.Counters().AcceptedTokens)
		}
	}, "llama", "gemma4")
}

func TestADraftModelChangesNoAnswerWithEverythingAtOnce(t *testing.T) {
	for _, pair := range [][2]string{{"llama", "qwen3-next"}, {"qwen3-next", "gemma3"}, {"qwen3", "gpt2"}} {
		dir := "testdata/" + pair[0]
		cold := openCold(t, dir)
		var requests []llm.Request
		for i, prompt := range [][]int32{text(2, 5), text(3, 1), text(4, 60), text(4, 70)} {
			requests = append(requests, sure(ask(prompt, 60)), seeded(sure(ask(prompt, 40)), i))
		}
		requests[3].Samples = 2
		requests[4].LogitBias = nil

		config := llm.Config{
			Model: dir, DraftModel: "testdata/" + pair[1], Workers: 3, BlockSize: 8, MaxBatchTokens: 23,
			CheckpointInterval: 16, MaxContext: 512,
		}
		config.CacheMemory = 2 * open(t, config).Runtime().Bytes(130)
		m := open(t, config)
		for i, results := range together(t, m, requests...) {
			requireCold(t, cold, requests[i], results...)
		}
		c := m.Counters()
		require.Positive(t, c.Preemptions)
		require.Positive(t, c.AcceptedTokens)
		require.Less(t, c.AcceptedTokens, c.DraftedTokens)
	}
}

// padded returns a tiny model whose vocabulary has more tokens, which repeat its first ones.
func padded(t *testing.T, more int) string {
	g, err := gguftest.Read("testdata/qwen3/model.gguf")
	require.NoError(t, err)
	for _, name := range []string{"token_embd.weight", "output.weight"} {
		table := g.Take(name)
		table.Data = slices.Concat(table.Data, table.Data[:len(table.Data)/table.Shape[0]*more])
		table.Shape[0] += more
		g.Tensors = append(g.Tensors, table)
	}
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, g.Write(path))
	return path
}

func TestADraftModelMayHaveOtherPadding(t *testing.T) {
	plain, longer := "testdata/qwen3", padded(t, 2)
	for _, pair := range [][2]string{{plain, longer}, {longer, plain}} {
		m := open(t, llm.Config{Model: pair[0], DraftModel: pair[1]})
		last := int32(m.Vocabulary() - 1)
		request := drawn(sure(ask(append(text(1, 9), last), 40)), 1)
		request.LogitBias[last] = 11
		requireCold(t, openCold(t, pair[0]), request, generate(t, m, request))
		require.Positive(t, m.Counters().AcceptedTokens)
	}
}

func TestADraftModelHasSavedCacheOfItsOwn(t *testing.T) {
	folder, request := t.TempDir(), ask(text(1, 70), 10)
	cached := func(draft string) int {
		m := open(t, llm.Config{Model: "testdata/llama", DraftModel: draft, CacheDir: folder})
		defer func() { require.NoError(t, m.Close()) }()
		return generate(t, m, request).Usage.CachedTokens
	}
	require.Zero(t, cached("testdata/llama"))
	require.Equal(t, 69, cached("testdata/llama"))
	require.Zero(t, cached(copyOf(t, "llama", "config.json", map[string]any{"rms_norm_eps": 0.5})))
}

func TestDraftModelsThatAreRefused(t *testing.T) {
	long := copyOf(t, "llama", "config.json", map[string]any{"max_position_embeddings": 2048})
	evicting := eviction.Config{Policy: eviction.Sum{}}
	for message, config := range map[string]llm.Config{
		"the draft model: there is no file":         {DraftModel: "testdata/no/such/model"},
		"is for embedding, not for generation":      {DraftModel: retrievalData + "bert"},
		"has no use for a draft model":              {Model: retrievalData + "bert", DraftModel: long},
		"it has 321 tokens and the model 301":       {DraftModel: padded(t, 20)},
		"has positions for only 512 tokens":         {DraftModel: "testdata/gpt2"},
		"layers all have full attention with RoPE":  {DraftModel: "testdata/gemma3", ContextShift: true},
		"eviction does not go with speculation":     {DraftModel: long, Eviction: evicting},
		"DraftQuantize needs a DraftModel":          {DraftQuantize: "q8_0"},
		"it has 301 tokens and the model 301, and ": {Model: "testdata/gpt2", DraftModel: withOtherTokens(t)},
	} {
		if config.Model == "" {
			config.Model = long
		}
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, message)
		if config.DraftModel != "" && config.Eviction.Policy == nil { // Those two are faults of the configuration.
			require.Equal(t, err.Error(), inspect(t, config).Refusal)
		}
	}

	m := open(t, llm.Config{Model: long, DraftModel: "testdata/qwen3"})
	request := ask(text(1, 510), 10)
	requireCold(t, openCold(t, long), request, generate(t, m, request))
}

func TestOpenCanBeCancelledWhileEitherModelLoads(t *testing.T) {
	for cancelled := range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		loaded := 0
		config := llm.Config{Model: "testdata/llama", DraftModel: "testdata/qwen3"}
		config.LoadProgress = func(done, total int64) {
			if loaded == cancelled {
				cancel()
			}
			if done == total {
				loaded++
			}
		}
		_, err := llm.Open(ctx, config)
		require.ErrorIs(t, err, context.Canceled)
		cancel()
	}
}

func TestADraftModelIsDownloadedOnlyOnceBothModelsPass(t *testing.T) {
	h := serveFolder(t, "testdata/llama")
	for message, config := range map[string]llm.Config{
		"there is no file":        {Model: "testdata/no/such/model"},
		"another vocabulary":      {Model: padded(t, 20)},
		"a context of 513 tokens": {Model: "testdata/llama", MaxContext: 513},
	} {
		config.DraftModel = hubName
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, message)
		h.assertNoWeights(t)
	}

	config := llm.Config{Model: "testdata/llama", DraftModel: hubName}
	require.Empty(t, inspect(t, config).Refusal)
	h.assertNoWeights(t)
	m := open(t, config)
	generate(t, m, ask(text(1, 5), 10))
	require.Positive(t, m.Counters().AcceptedTokens)
}

func TestInspectionCountsTheDraftModel(t *testing.T) {
	target, draft := inspect(t, llm.Config{Model: "testdata/llama"}), inspect(t, llm.Config{Model: "testdata/qwen3"})
	both := inspect(t, llm.Config{Model: "testdata/llama", DraftModel: "testdata/qwen3"})
	require.Nil(t, target.Draft)
	require.Equal(t, &llm.DraftCost{WeightBytes: draft.WeightBytes, Layers: draft.Layers}, both.Draft)
	require.Equal(t, target.WeightBytes, both.WeightBytes)
	require.Equal(t, target.Cache.TokenBytes+draft.Cache.TokenBytes, both.Cache.TokenBytes)
}

// withOtherTokens returns a tiny model whose tokenizer has swapped the ids of small and capital letters.
func withOtherTokens(t *testing.T) string {
	dir := copyOf(t, "gpt2", "config.json", nil)
	var file struct{ Model map[string]any }
	data, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	vocabulary, _ := file.Model["vocab"].(map[string]any)
	for letter := 'a'; letter <= 'z'; letter++ {
		lower, upper := string(letter), strings.ToUpper(string(letter))
		vocabulary[lower], vocabulary[upper] = vocabulary[upper], vocabulary[lower]
	}
	require.NoError(t, fixture.Edit(dir, "tokenizer.json", map[string]any{"model": file.Model}))
	return dir
}
