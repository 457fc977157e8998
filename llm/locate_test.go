package llm_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf/gguftest"
)

const hubName = "acme/tiny"

// A folderHub serves a folder as the hub's model acme/tiny.
type folderHub struct {
	cache     string
	downloads atomic.Int64 // requests for weights that name no last byte
}

func serveFolder(t *testing.T, dir string) *folderHub {
	h, commit, mux := &folderHub{cache: t.TempDir()}, strings.Repeat("1", 40), http.NewServeMux()
	mux.HandleFunc("/api/models/acme/tiny/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		entries, _ := os.ReadDir(dir)
		var siblings []map[string]string
		for _, entry := range entries {
			siblings = append(siblings, map[string]string{"rfilename": entry.Name()})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings})
	})
	mux.HandleFunc("/acme/tiny/resolve/{revision}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		content, err := os.ReadFile(filepath.Join(dir, r.PathValue("file")))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		bounded := strings.TrimRight(r.Header.Get("Range"), "0123456789") != r.Header.Get("Range")
		if r.Method == http.MethodGet && isWeights(r.URL.Path) && !bounded {
			h.downloads.Add(1)
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": h.cache, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
	} {
		t.Setenv(name, value)
	}
	return h
}

func isWeights(name string) bool {
	return strings.HasSuffix(name, ".safetensors") || strings.HasSuffix(name, ".gguf")
}

func (h *folderHub) assertNoWeights(t *testing.T) {
	t.Helper()
	assert.Zero(t, h.downloads.Load())
	require.NoError(t, filepath.WalkDir(h.cache, func(path string, _ fs.DirEntry, err error) error {
		assert.False(t, isWeights(path) && !strings.Contains(path, ".no_exist"), path)
		return err
	}))
}

func TestAModelThatCannotRunIsNotDownloaded(t *testing.T) {
	type keys = map[string]any
	withGGUF := func(changes keys) string { return filepath.Dir(ggufWith(t, "llama", changes)) }
	wordLevel := keys{"model": keys{"type": "WordLevel"}}
	for message, c := range map[string]struct {
		dir    string
		config llm.Config
	}{
		`config.json: model_type is "mamba"`:         {dir: edited(t, "config.json", keys{"model_type": "mamba"})},
		`has shape [301 42]`:                         {dir: edited(t, "config.json", keys{"hidden_size": 40})},
		`WordLevel`:                                  {dir: edited(t, "tokenizer.json", wordLevel)},
		`acme/tiny: general.architecture is "rwkv7"`: {dir: withGGUF(keys{"general.architecture": "rwkv7"})},
		`tokenizer.ggml.model "rwkv"`:                {dir: withGGUF(keys{"tokenizer.ggml.model": "rwkv"})},
		`a context of 513 tokens`:                    {"testdata/llama", llm.Config{MaxContext: 513}},
	} {
		h := serveFolder(t, c.dir)
		c.config.Model = hubName
		_, err := llm.Open(t.Context(), c.config)
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), h.cache)
		assert.Equal(t, err.Error(), inspect(t, c.config).Refusal)
		h.assertNoWeights(t)
	}
}

func TestLocateDownloadsNoWeightsThatCannotLoad(t *testing.T) {
	h := serveFolder(t, edited(t, "config.json", map[string]any{"hidden_act": "relu"}))
	_, err := llm.Locate(t.Context(), hubName, nil)
	require.ErrorContains(t, err, `hidden_act is "relu"`)
	h.assertNoWeights(t)
}

func TestInspectionFromHeadersEqualsThatOfTheFiles(t *testing.T) {
	configs, err := filepath.Glob("testdata/*/config.json")
	require.NoError(t, err)
	require.NotEmpty(t, configs)
	for _, config := range configs {
		dir := filepath.Dir(config)
		h := serveFolder(t, dir)
		converted := filepath.Join(dir, "model.gguf")
		for name, path := range map[string]string{hubName: dir, hubName + ":model.gguf": converted} {
			want := inspect(t, llm.Config{Model: path})
			require.Empty(t, want.Refusal)
			want.Path = name
			assert.Equal(t, want, inspect(t, llm.Config{Model: name}), path)
		}
		h.assertNoWeights(t)
	}
}

func TestAModelThatPassesIsDownloadedAndAnswers(t *testing.T) {
	whole, err := gguftest.Read("testdata/llama-linear/model.gguf")
	require.NoError(t, err)
	split := t.TempDir()
	for i, tensors := range slices.Collect(slices.Chunk(whole.Tensors, len(whole.Tensors)/2+1)) {
		part := fixture.GGUF{Metadata: whole.Metadata, Tensors: tensors}
		part.Set(map[string]any{"split.no": i, "split.count": 2, "split.tensors.count": len(whole.Tensors)})
		require.NoError(t, part.Write(filepath.Join(split, fmt.Sprintf("tiny-%05d-of-00002.gguf", i+1))))
	}
	want, err := fixture.Read("testdata/llama-linear/expected.json")
	require.NoError(t, err)

	for dir, files := range map[string]int64{"testdata/llama-linear": 3, split: 2} {
		h := serveFolder(t, dir)
		m := open(t, llm.Config{Model: hubName})
		assert.Equal(t, want.Greedy[0], generateAll(t, m, ask(want.Prompt, 1))[0].Tokens[0].ID)
		assert.Equal(t, files, h.downloads.Load())

		// With one file lost, the check reads the other headers from the cache.
		cached, err := filepath.Glob(filepath.Join(h.cache, "*", "snapshots", "*", "*-00002-of-*"))
		require.NoError(t, err)
		require.NoError(t, os.Remove(cached[0]))
		open(t, llm.Config{Model: hubName})
	}
}
