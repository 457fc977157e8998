package llm_test

import (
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
