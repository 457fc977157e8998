package page_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server/internal/page"
)

func openModel(t testing.TB, config llm.Config) *llm.Model {
	t.Helper()
	config.Model, config.Workers = "../../../testdata/llama", 1
	model, err := llm.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func snapshotJSON(t testing.TB, model *llm.Model, visible func(string) bool) []byte {
	t.Helper()
	blocks, err := model.BlockMap(t.Context(), page.LastTokens)
	require.NoError(t, err)
	text, err := json.Marshal(page.Snapshot(model, blocks, model.Counters(), visible))
	require.NoError(t, err)
	return text
}

func everyone(string) bool { return true }

func TestASnapshotSaysNothingOfCachedTokens(t *testing.T) {
	var snapshots []string
	for _, first := range []int32{10, 20} {
		model := openModel(t, llm.Config{CacheBlocks: 8, BlockSize: 4})
		_, err := model.Generate(t.Context(), llm.Request{Tokens: []int32{first, first, first, first, first}, MaxTokens: 1})
		require.NoError(t, err)
		snapshots = append(snapshots, string(snapshotJSON(t, model, everyone)))
	}
	require.Contains(t, snapshots[0], `"blocks":"BAAAAQ=="`, "2 blocks of group 0, with no holder and no owner")
	require.Equal(t, snapshots[0], snapshots[1])
}

// BenchmarkFullPool compares the ways to look at 100,000 cached blocks.
func BenchmarkFullPool(b *testing.B) {
	const blocks, blocksPerPrompt = 100_000, 50
	model := openModel(b, llm.Config{CacheBlocks: blocks, BlockSize: 4})
	for i := range blocks / blocksPerPrompt {
		prompt := make([]int32, 4*blocksPerPrompt)
		prompt[0], prompt[1] = int32(i%256), int32(i/256)
		_, err := model.Generate(b.Context(), llm.Request{Tokens: prompt, MaxTokens: 1})
		require.NoError(b, err)
	}
	stats, err := model.Stats(b.Context())
	require.NoError(b, err)
	require.Equal(b, blocks, stats.Groups[0].Evictable)

	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(len(snapshotJSON(b, model, everyone))), "JSON-bytes")
		}
	})
	b.Run("dump", func(b *testing.B) {
		for b.Loop() {
			_, err := model.Dump(b.Context())
			require.NoError(b, err)
		}
	})
}
