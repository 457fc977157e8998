package model_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/allocs"
	"github.com/quire/quire/llm/internal/weights"
	"github.com/quire/quire/llm/model"
)

func digest(t *testing.T, dir string) string {
	m, err := model.Load(t.Context(), dir, asm.Auto, nil)
	require.NoError(t, err)
	require.NoError(t, m.Close())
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

// Saved caches are filed under these, so a change here orphans them.
func TestDigestsStayTheSame(t *testing.T) {
	got := map[string]string{}
	for _, path := range []string{
		"llama", "llama/model.gguf", "gpt2", "qwen3-next", "qwen3.5-moe/model.gguf",
		"llama-yarn", "llama-yarn/model.gguf",
	} {
		got[path] = digest(t, "../testdata/"+path)
	}
	require.Equal(t, map[string]string{
		"llama": "231e60b3951c4c50", "llama/model.gguf": "1aa7c4dc215f06e1", "gpt2": "cbbb3e4bff099aee",
		"qwen3-next": "2d1ec25809a7e30a", "qwen3.5-moe/model.gguf": "48d1f110098102d8",
		"llama-yarn": "48bfe3e028ffe126", "llama-yarn/model.gguf": "80c3609ad41dc864",
	}, got)
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	clean, dir := testFile(t, "llama", "config.json"), filepath.Join(t.TempDir(), "my model")
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/llama")))
	require.NoError(t, os.Remove(filepath.Join(dir, "model.gguf")))
	path := filepath.Join(dir, "config.json")
	windowsText := append([]byte("\uFEFF"), bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))...)
	require.NoError(t, os.WriteFile(path, windowsText, 0o600))
	require.Equal(t, digest(t, "../testdata/llama"), digest(t, dir))

	refused := func(want string) {
		var err error
		require.Less(t, allocs.Bytes(func() { _, err = model.Describe(dir) }), uint64(1<<20))
		require.ErrorContains(t, err, want)
	}
	for text, want := range map[string]string{
		"{\n\"a\": 1,\n}":         "config.json is not a JSON object: line 3",
		"\xFF\xFE{\x00}\x00":      "saved as UTF-16",
		"{\x00}\x00":              "saved as UTF-16",
		"version https://git-lfs": "the file is a Git LFS pointer",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		refused(want)
	}
	require.NoError(t, os.Truncate(path, 4<<20+1))
	refused("config.json: the file has 4194305 bytes, past the limit")

	require.NoError(t, os.Rename(path, filepath.Join(dir, "Config.json")))
	if _, err := os.Stat(path); err != nil { // The file system tells the cases apart.
		refused("missing, but Config.json is there")
	}
}
