package model_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/llm/model"
)

var fuzzed = []string{
	"llama-yarn", "gpt2", "gemma3-nested", "lfm2", "qwen3-window", "qwen3-next", "qwen3.5-moe",
	"qwen3-moe", "lfm2-moe", "gpt-oss", "gemma2", "gemma4", "gemma4-moe", "granite-moe", "deepseek-v3",
}

func testFile(t testing.TB, name, file string) []byte {
	data, err := os.ReadFile(filepath.Join("../testdata", name, file))
	require.NoError(t, err)
	return data
}

// requireLoadsAsDescribed checks that Describe is cheap whatever a tiny model claims, and agrees with Load.
func requireLoadsAsDescribed(t *testing.T, path string) {
	var info model.Info
	var err error
	require.Less(t, allocs.Bytes(func() { info, err = model.Describe(path) }), uint64(32<<20))
	if err != nil {
		return
	}
	m, err := model.Load(t.Context(), path, asm.Auto, nil)
	require.NoError(t, err)
	require.NoError(t, m.Close())
	require.NotEmpty(t, info.Layers)
	require.Len(t, m.Layers, len(info.Layers))
	require.Equal(t, info.WeightBytes, m.WeightBytes)
}

func FuzzConfig(f *testing.F) {
	dirs := make([]string, len(fuzzed))
	for i, name := range fuzzed {
		dirs[i] = f.TempDir()
		weights := testFile(f, name, "model.safetensors")
		require.NoError(f, os.WriteFile(filepath.Join(dirs[i], "model.safetensors"), weights, 0o600))
		f.Add(uint8(i), testFile(f, name, "config.json"))
	}
	f.Add(uint8(0), []byte(`{"model_type":"llama","hidden_size":8,"intermediate_size":8,`+
		`"num_attention_heads":1,"head_dim":16777216}`))
	f.Fuzz(func(t *testing.T, which uint8, config []byte) {
		dir := dirs[int(which)%len(dirs)]
		require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
		requireLoadsAsDescribed(t, dir)
	})
}

// FuzzGGUF overwrites the start of a file, so that no effort goes into its weights.
func FuzzGGUF(f *testing.F) {
	files := make([][]byte, len(fuzzed))
	for i, name := range fuzzed {
		files[i] = testFile(f, name, "model.gguf")
		f.Add(uint8(i), uint16(200), []byte{})
	}
	path := filepath.Join(f.TempDir(), "model.gguf")
	f.Fuzz(func(t *testing.T, which uint8, at uint16, patch []byte) {
		file := append([]byte{}, files[int(which)%len(files)]...)
		copy(file[at%(16<<10):], patch)
		require.NoError(t, os.WriteFile(path, file, 0o600))
		requireLoadsAsDescribed(t, path)
	})
}
