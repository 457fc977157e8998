package llm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
)

func openDefault(b *testing.B, config llm.Config) *llm.Model {
	needRealModels(b)
	config.NoPrefixCache = true
	m, err := llm.Open(b.Context(), config)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, m.Close()) })
	return m
}

// opticks returns the first tokens of Newton's book, which comes with Go.
func opticks(b *testing.B, m *llm.Model, n int) []int32 {
	root, err := exec.CommandContext(b.Context(), "go", "env", "GOROOT").Output()
	require.NoError(b, err)
	book, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	require.NoError(b, err)
	tokens, err := m.Tokenizer().Encode(string(book[:10*n]))
	require.NoError(b, err)
	return tokens[:n]
}

// BenchmarkSparsePrefill takes turns at the default model's time to its first token,
// after a prompt that all but fills its context.
func BenchmarkSparsePrefill(b *testing.B) {
	models := map[string]*llm.Model{"dense": openDefault(b, llm.Config{})}
	for _, name := range []string{"tri-shape", "xattention"} {
		prefill, err := eviction.PrefillPreset(name, 32)
		require.NoError(b, err)
		models[name] = openDefault(b, llm.Config{SparsePrefill: prefill})
	}
	request, took := llm.Request{Tokens: opticks(b, models["dense"], 8191), MaxTokens: 1}, map[string]time.Duration{}
	for b.Loop() {
		for name, m := range models {
			result, err := m.Generate(b.Context(), request)
			require.NoError(b, err)
			took[name] += result.Usage.FirstToken
		}
	}
	for name, total := range took {
		b.ReportMetric(total.Seconds()/float64(b.N), "s-"+name)
	}
}

// BenchmarkLongAnswer generates 10,000 tokens under a budget of 512, and compares
// the second thousand with the last.
func BenchmarkLongAnswer(b *testing.B) {
	policy, err := eviction.Preset("snapkv", 32)
	require.NoError(b, err)
	policy.Max, policy.Rotate = 512, true
	m := openDefault(b, llm.Config{Eviction: policy})
	request := llm.Request{Tokens: opticks(b, m, 100), MaxTokens: 10_001, IgnoreEOS: true}
	for b.Loop() {
		var gaps []float64
		var last time.Duration
		for token, err := range m.Stream(b.Context(), request) {
			require.NoError(b, err)
			gaps, last = append(gaps, (token.Usage.Generation-last).Seconds()), token.Usage.Generation
			when, measured := map[int]string{2_000: "early", 10_000: "late"}[len(gaps)]
			if !measured {
				continue
			}
			stats, err := m.Stats(b.Context())
			require.NoError(b, err)
			var heap runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&heap)
			b.ReportMetric(1e3*slices.Sorted(slices.Values(gaps[len(gaps)-1000:]))[500], "ms/token-"+when)
			b.ReportMetric(float64(stats.Held)/(1<<20), "MiB-cache-"+when)
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "MiB-heap-"+when)
		}
	}
}
