package llm_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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
func opticks(b testing.TB, m *llm.Model, n int) []int32 {
	root, err := exec.CommandContext(b.Context(), "go", "env", "GOROOT").Output()
	require.NoError(b, err)
	testdata := filepath.Join(strings.TrimSpace(string(root)), "src", "testdata")
	book, err := os.ReadFile(filepath.Join(testdata, "Isaac.Newton-Opticks.txt"))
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

// pacedAnswer starts an endless answer under a budget of 512, and returns a function that
// lets it take a number of steps and times them.
func pacedAnswer(b *testing.B) (_ *llm.Model, advance func(steps int) time.Duration) {
	policy, err := eviction.Preset("snapkv", 32)
	require.NoError(b, err)
	policy.Max, policy.Rotate = 512, true
	m, gate := openDefault(b, llm.Config{Eviction: policy}), make(chan struct{})
	b.Cleanup(func() { close(gate) })
	m.BeforeStep(func() { <-gate })
	request := llm.Request{Tokens: opticks(b, m, 100), IgnoreEOS: true}
	go func() {
		for range m.Stream(b.Context(), request) { //nolint:revive // Only its pace counts.
		}
	}()
	return m, func(steps int) time.Duration {
		start := time.Now()
		for range steps {
			gate <- struct{}{}
		}
		return time.Since(start)
	}
}

// BenchmarkLongAnswer compares the tenth thousand of an answer's tokens with the second. For
// speed it takes turns with another answer, as the machine drifts in the minutes between.
func BenchmarkLongAnswer(b *testing.B) {
	const thousand, turn = 1000, 100
	for b.Loop() {
		_, young := pacedAnswer(b)
		m, old := pacedAnswer(b)
		memory := func(when string) {
			stats, err := m.Stats(b.Context())
			require.NoError(b, err)
			var heap runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&heap)
			b.ReportMetric(float64(stats.Held)/(1<<20), "MiB-cache-"+when)
			b.ReportMetric(float64(heap.HeapAlloc)/(1<<20), "MiB-heap-"+when)
		}
		young(thousand)
		old(thousand)
		memory("early")
		old(8 * thousand)
		var early, late time.Duration
		for range thousand / turn {
			early, late = early+young(turn), late+old(turn)
		}
		memory("late")
		b.ReportMetric(early.Seconds()*1e3/thousand, "ms/token-early")
		b.ReportMetric(late.Seconds()*1e3/thousand, "ms/token-late")
	}
}
