package llm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/model"
)

func inspect(t *testing.T, config llm.Config) *llm.Inspection {
	config.LoadProgress = func(int64, int64) { t.Error("weights were loaded") }
	in, err := llm.Inspect(t.Context(), config)
	require.NoError(t, err)
	return in
}

func TestInspectionAgreesWithAnOpenModel(t *testing.T) {
	for _, config := range []llm.Config{
		{Model: "testdata/llama/model.gguf"},
		{Model: "testdata/gpt2", KVType: asm.F32, CacheMemory: 100_000},
		{Model: "testdata/gemma3/model.gguf", BlockSize: 8, MaxContext: 700, CacheMemory: 1 << 20},
		{Model: "testdata/gemma3", KeepWindows: true, CacheBlocks: 100},
		{Model: "testdata/qwen3-next/model.gguf", KVType: asm.Q8, BlockSize: 16, CacheMemory: 1 << 20},
	} {
		in, m := inspect(t, config), open(t, config)
		require.Empty(t, in.Refusal)
		cache := in.Cache
		require.Equal(t, m.Vocabulary(), in.Vocabulary)
		require.Equal(t, m.ContextLength(), cache.Longest)
		require.Equal(t, m.Config().CacheMemory, cache.Budget)
		require.Equal(t, m.Config().KVType.String(), cache.KVType)
		require.Equal(t, m.CacheBytes(cache.SequenceTokens), cache.SequenceBytes)
		require.Equal(t, m.CacheBytes(256), cache.FixedBytes+256*cache.TokenBytes)
		require.Equal(t, m.CacheBytes(512), cache.FixedBytes+512*cache.TokenBytes)
		require.Equal(t, cache.Sequences == 0, m.ContextLength() < cache.SequenceTokens)

		loaded, err := model.Load(t.Context(), config.Model, asm.Auto, nil)
		require.NoError(t, err)
		require.Equal(t, loaded.WeightBytes, in.WeightBytes)
		require.NoError(t, loaded.Close())
	}
}

func TestAsManySequencesFitAsInspectionSays(t *testing.T) {
	config := llm.Config{Model: "testdata/llama/model.gguf", MaxContext: 64, CacheMemory: 50_000}
	cache, m := inspect(t, config).Cache, open(t, config)
	require.Greater(t, cache.Sequences, int64(1))
	for i := range int(cache.Sequences) + 1 {
		generateAll(t, m, ask(text(i, 63), 1))
		stats, err := m.Stats(t.Context())
		require.NoError(t, err)
		allKept := stats.Evictable+stats.Held == int64(i+1)*cache.SequenceBytes
		require.Equal(t, i < int(cache.Sequences), allKept, "sequence %d", i)
	}
}

func TestInspectionListsLayersAndTypes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	in := inspect(t, llm.Config{Model: "testdata/gemma3", CacheDir: dir})
	require.Equal(t, []llm.LayerKind{
		{Kind: "window", Shape: "64 tokens, 3 query and 1 KV heads of size 18", Layers: []int{0, 2, 3}},
		{Kind: "full", Shape: "3 query and 1 KV heads of size 18", Layers: []int{1}},
	}, in.Layers)
	require.NoDirExists(t, dir)

	path := ggufWith(t, "lfm2", nil)
	in = inspect(t, llm.Config{Model: filepath.Dir(path)})
	require.Equal(t, path, in.Path)
	require.Equal(t, llm.LayerKind{Kind: "state", Shape: "convolution [2 42]", Layers: []int{0, 2}}, in.Layers[0])
	require.Equal(t, []llm.TensorType{{Type: "F32", Tensors: 47, Bytes: 310520}}, in.Types)
}

func TestInspectionOfWhatCannotRun(t *testing.T) {
	for _, config := range []llm.Config{
		{Model: ggufWith(t, "llama", map[string]any{"llama.expert_count": 8})},
		{Model: ggufWith(t, "llama", map[string]any{"tokenizer.ggml.model": "rwkv"})},
		{Model: "testdata/llama/model.gguf", CacheMemory: 100},
	} {
		in := inspect(t, config)
		_, err := llm.Open(t.Context(), config)
		require.EqualError(t, err, in.Refusal)
		require.Equal(t, "llama", in.Architecture)
		require.Equal(t, "0.03", in.Header["llama.attention.layer_norm_rms_epsilon"])
		require.NotEmpty(t, in.Types)
		require.Nil(t, in.Cache)
	}
	in := inspect(t, llm.Config{Model: edited(t, "config.json", map[string]any{"model_type": "mamba"})})
	require.Equal(t, "mamba", in.Architecture)
	require.Contains(t, in.Refusal, `model_type is "mamba"`)

	cut := ggufWith(t, "llama", nil)
	require.NoError(t, os.Truncate(cut, 100_000))
	_, err := llm.Inspect(t.Context(), llm.Config{Model: cut})
	require.ErrorContains(t, err, "download it again")
}
