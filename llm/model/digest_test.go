package model_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/weights"
)

func digest(t *testing.T, dir string) string {
	m, err := model.Load(t.Context(), dir, asm.Auto)
	require.NoError(t, err)
	defer func() {
		require.NoError(t, m.Close())
		require.Empty(t, m.Digest())
	}()
	return m.Digest()
}

func TestDigestDoesNotDependOnTheFolder(t *testing.T) {
	original := digest(t, "../testdata/llama")
	require.Len(t, original, 16)
	require.Equal(t, original, digest(t, copied(t, "llama")))
}

func TestDigestDependsOnTheConfig(t *testing.T) {
	with := func(epsilon float64) string { return digest(t, edited(t, "llama", set{"rms_norm_eps": epsilon})) }
	require.NotEqual(t, with(0.01), with(0.02))
}

func TestDigestNoticesOneBitInAnyTensor(t *testing.T) {
	for _, name := range []string{"llama", "gpt2", "qwen3.5-moe"} {
		original, dir := filepath.Join("../testdata", name), copied(t, name)
		checkpoint, err := weights.Open(original)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, checkpoint.Close()) })
		file, err := os.ReadFile(filepath.Join(original, "model.safetensors"))
		require.NoError(t, err)

		for _, tensorName := range checkpoint.Names() {
			tensor, err := checkpoint.Tensor(tensorName)
			require.NoError(t, err)
			size := tensor.Type.Size()
			for _, n := range tensor.Shape {
				size *= n
			}
			start := make([]byte, min(size, 32)) // random, so found only once in the file
			require.NoError(t, tensor.Read(start, 0))
			tuned := bytes.Clone(file)
			tuned[bytes.Index(file, start)] ^= 1
			require.NoError(t, os.WriteFile(filepath.Join(dir, "model.safetensors"), tuned, 0o600))
			require.NotEqual(t, digest(t, original), digest(t, dir), tensorName)
		}
	}
}
