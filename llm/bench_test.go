package llm_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func needRealModels(b *testing.B) {
	if os.Getenv("QUIRE_REAL_MODELS") != "1" {
		b.Skip("set QUIRE_REAL_MODELS=1 to download real models")
	}
}

// BenchmarkReuseFromDisk compares the default model's time to its first token
// after 2,048, each time newly opened: computed, then from the cache folder.
func BenchmarkReuseFromDisk(b *testing.B) {
	needRealModels(b)
	request := llm.Request{MaxTokens: 1}
	for i := range int32(2048) {
		request.Tokens = append(request.Tokens, 1000+7*i)
	}
	firstToken := func(dir string, cached int) time.Duration {
		m, err := llm.Open(b.Context(), llm.Config{CacheDir: dir})
		require.NoError(b, err)
		defer func() { require.NoError(b, m.Close()) }()
		result, err := m.Generate(b.Context(), request)
		require.NoError(b, err)
		require.Equal(b, cached, result.Usage.CachedTokens)
		return result.Usage.FirstToken
	}

	var computed, saving, reused time.Duration
	for b.Loop() {
		dir := b.TempDir()
		computed += firstToken("", 0)
		saving += firstToken(dir, 0)
		reused += firstToken(dir, 2047)
	}
	for unit, total := range map[string]time.Duration{
		"ms-computed": computed, "ms-while-saving": saving, "ms-from-disk": reused,
	} {
		b.ReportMetric(total.Seconds()*1e3/float64(b.N), unit)
	}
	b.ReportMetric(float64(computed)/float64(reused), "times-faster")
}

// BenchmarkDraftModel has SmolLM2-360M answer with and without SmolLM2-135M drafting, in turn.
func BenchmarkDraftModel(b *testing.B) {
	needRealModels(b)
	prompts := []string{
		"Write a Python function that merges two sorted lists.", "Explain why the sky is blue.",
		"Tell a short story about a lighthouse keeper.",
	}
	for _, c := range []struct{ target, draft string }{{"", ""}, {"", "q8_0"}, {"q8_0", "q8_0"}} {
		config := llm.Config{Model: "HuggingFaceTB/SmolLM2-360M-Instruct", Quantize: c.target}
		plain, err := llm.Open(b.Context(), config)
		require.NoError(b, err)
		config.DraftModel, config.DraftQuantize = llm.DefaultModel, c.draft
		drafted, err := llm.Open(b.Context(), config)
		require.NoError(b, err)
		for _, temperature := range []float64{0, 0.7} {
			name := fmt.Sprintf("target=%s/draft=%s/temperature=%v", c.target, c.draft, temperature)
			b.Run(name, func(b *testing.B) {
				request := llm.Request{MaxTokens: 64, Seed: new(uint64)}
				request.Sampling = &llm.Sampling{Temperature: temperature}
				compareAnswers(b, plain, drafted, request, prompts)
			})
		}
		require.NoError(b, errors.Join(plain.Close(), drafted.Close()))
	}
}

func compareAnswers(b *testing.B, plain, drafted *llm.Model, request llm.Request, prompts []string) {
	var seconds [2]float64
	tokens, before := 0, drafted.Counters()
	for b.Loop() {
		for _, prompt := range prompts {
			request.Messages = []llm.Message{{Role: "user", Content: prompt}}
			var answers [2]llm.Result
			for i, m := range []*llm.Model{plain, drafted} {
				start := time.Now()
				var err error
				answers[i], err = m.Generate(b.Context(), request)
				require.NoError(b, err)
				seconds[i] += (time.Since(start) - answers[i].Usage.FirstToken).Seconds()
			}
			require.Equal(b, answers[0].Text, answers[1].Text)
			tokens += len(answers[0].Tokens) - 1
		}
	}
	after := drafted.Counters()
	b.ReportMetric(float64(tokens)/seconds[0], "plain-tokens/s")
	b.ReportMetric(seconds[0]/seconds[1], "times-faster")
	accepted, drafts := after.AcceptedTokens-before.AcceptedTokens, after.DraftedTokens-before.DraftedTokens
	b.ReportMetric(float64(accepted)/float64(drafts), "accepted")
}
