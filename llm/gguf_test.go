package llm_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf/gguftest"
)

// ggufWith returns a copy of a tiny model's GGUF file with other keys.
func ggufWith(t *testing.T, name string, changes map[string]any) string {
	g, err := gguftest.Read("testdata/" + name + "/model.gguf")
	require.NoError(t, err)
	g.Set(changes)
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, g.Write(path))
	return path
}

func TestAGGUFFileAnswersAsItsFolderDoes(t *testing.T) {
	request := llm.Request{Messages: []llm.Message{{Role: "user", Content: "the page"}}, MaxTokens: 12}
	want := generateAll(t, open(t, llm.Config{Model: "testdata/llama", KVType: asm.F32}), request)[0]
	loaded := false
	config := llm.Config{
		Model:        "testdata/llama/model.gguf",
		KVType:       asm.F32,
		LoadProgress: func(done, total int64) { loaded = done == total },
	}
	require.Equal(t, want.Text, generateAll(t, open(t, config), request)[0].Text)
	require.NotEmpty(t, want.Text)
	require.True(t, loaded)
}

func TestAGGUFFileEndsAtItsEndToken(t *testing.T) {
	for _, name := range []string{"llama", "qwen3"} { // with a tokenizer, and without
		want, err := fixture.Read("testdata/" + name + "/expected.json")
		require.NoError(t, err)
		path := ggufWith(t, name, map[string]any{"tokenizer.ggml.eos_token_id": int(want.Greedy[2])})
		m := open(t, llm.Config{Model: path})
		got := generateAll(t, m, llm.Request{Tokens: want.Prompt, MaxTokens: 10})[0]
		require.Len(t, got.Tokens, slices.Index(want.Greedy, want.Greedy[2])+1, name)
	}
}

func TestFilesAreRefusedBeforeAnyMatrixIsRead(t *testing.T) {
	for message, path := range map[string]string{
		`tokenizer.ggml.model "rwkv"`:    ggufWith(t, "llama", map[string]any{"tokenizer.ggml.model": "rwkv"}),
		`general.sampling.temp is "hot"`: ggufWith(t, "llama", map[string]any{"general.sampling.temp": "hot"}),
		"WordLevel": edited(t, "tokenizer.json", map[string]any{
			"model": map[string]any{"type": "WordLevel"},
		}),
		// The architecture is the better reason.
		`general.architecture is "rwkv7"`: ggufWith(t, "llama", map[string]any{
			"tokenizer.ggml.model": "rwkv", "general.architecture": "rwkv7",
		}),
	} {
		var read int64
		_, err := llm.Open(t.Context(), llm.Config{Model: path, LoadProgress: func(done, _ int64) { read = done }})
		require.ErrorContains(t, err, message)
		require.Zero(t, read, message)
	}
}

func TestSettingsAreRefusedBeforeAnyMatrixIsRead(t *testing.T) {
	for message, config := range map[string]llm.Config{
		"a context of 513 tokens": {MaxContext: 513},
		"is too small":            {CacheMemory: 100},
		"no room to shift":        {ContextShift: true, KeepTokens: 511},
	} {
		var read int64
		config.Model, config.LoadProgress = "testdata/llama", func(done, _ int64) { read = done }
		_, err := llm.Open(t.Context(), config)
		require.ErrorContains(t, err, message)
		require.Zero(t, read, message)
	}
}

func TestAMissingFileIsNotSoughtOnTheHub(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	for name, message := range map[string]string{
		"small.gguf":            "there is no file or folder small.gguf",
		"models/small.GGUF":     "there is no file or folder models/small.GGUF",
		"owner/repo:small.gguf": "HF_HUB_OFFLINE",
		"owner/small.gguf@main": "HF_HUB_OFFLINE",
	} {
		_, err := llm.Open(t.Context(), llm.Config{Model: name})
		require.ErrorContains(t, err, message)
	}

	if err := os.Symlink("gone", "link"); err != nil {
		t.Skip("links cannot be made here:", err)
	}
	_, err := llm.Open(t.Context(), llm.Config{Model: "link"})
	require.EqualError(t, err, "link is a link to something that is missing")
}
