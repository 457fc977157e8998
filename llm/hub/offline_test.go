package hub

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func embedderFiles(modelType string) files {
	return files{
		configFile: `{"model_type": "` + modelType + `"}`, "tokenizer.json": "{}", weightsFile: weights,
		"modules.json":                      `[{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}]`,
		"config_sentence_transformers.json": "{ }", "sentence_bert_config.json": "{  }",
		"1_Pooling/config.json": "{   }", tokenizerConfigFile: "{    }", templateFile: "template",
	}
}

// cacheWithout leaves a copy as another program would that neither fetched some files nor marked any absent.
func cacheWithout(t *testing.T, published files, unfetched ...string) *fakeHub {
	h := newFakeHub(t, published)
	dir := h.requireFetches(published)
	removeAll(t, filepath.Join(h.cache.dir, ".no_exist"))
	for _, file := range unfetched {
		removeAll(t, filepath.Join(dir, file))
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	return h
}

// writeTree lists a commit's files as Python's snapshot_download does.
func writeTree(h *fakeHub, published files) {
	entries := map[string]any{}
	for file, content := range published {
		entries[file] = map[string]int{"size": len(content)}
	}
	text, err := json.Marshal(map[string]any{"format_version": 1, "files": entries})
	require.NoError(h.t, err)
	writeFile(h.t, filepath.Join(h.cache.dir, "trees", firstCommit+".json"), string(text))
}

func TestAnEmbedderIsRefusedWithoutAFileThatItMayHave(t *testing.T) {
	for file, modelType := range map[string]string{
		"modules.json": "bert", "config_sentence_transformers.json": "qwen3", "sentence_bert_config.json": "roberta",
		tokenizerConfigFile: "xlm-roberta", templateFile: "qwen3",
	} {
		t.Run(file, func(t *testing.T) {
			published := embedderFiles(modelType)
			h := cacheWithout(t, published, file)
			_, err := h.fetch()
			require.ErrorContains(t, err, "never fetched "+file)

			writeTree(h, published)
			t.Setenv("HF_HUB_OFFLINE", "0")
			h.setOverride(func(_ call, w http.ResponseWriter, _ *http.Request) bool {
				w.WriteHeader(http.StatusBadGateway)
				return true
			})
			_, err = h.fetch()
			require.ErrorContains(t, err, "never fetched "+file+", which")

			h.setOverride(nil)
			h.requireFetches(published)
		})
	}
}

func TestADecoderIsAnEmbedderIfItsModulesAreListed(t *testing.T) {
	h := cacheWithout(t, embedderFiles("qwen3"), "modules.json")
	writeTree(h, embedderFiles("qwen3"))
	_, err := h.fetch()
	require.ErrorContains(t, err, "never fetched modules.json")
}

func TestAnEncoderOpensOfflineIfItsFilesAreKnown(t *testing.T) {
	cacheWithout(t, embedderFiles("bert")).requireFetches(embedderFiles("bert"))

	t.Setenv("HF_HUB_OFFLINE", "0")
	bare := files{configFile: `{"model_type": "bert"}`, "tokenizer.json": "{}", weightsFile: weights}
	h := newFakeHub(t, bare)
	h.requireFetches(bare)
	h.Close()
	h.requireFetches(bare)

	removeAll(t, filepath.Join(h.cache.dir, ".no_exist"))
	_, err := h.fetch()
	require.ErrorContains(t, err, "never fetched")
	writeTree(h, bare)
	h.requireFetches(bare)
}

func TestAChatModelOpensOfflineWithAWarning(t *testing.T) {
	published := files{
		configFile: `{"model_type": "qwen3"}`, "tokenizer.json": "{}", weightsFile: weights,
		generationFile: "{ }", templateFile: "template",
	}
	h := cacheWithout(t, published, generationFile, templateFile)
	logged := func() string {
		var log strings.Builder
		_, err := Fetch(t.Context(), modelName, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.NoError(t, err)
		return log.String()
	}
	assert.Contains(t, logged(), "files=[generation_config.json]")
	writeTree(h, published)
	assert.Contains(t, logged(), `files="[generation_config.json chat_template.jinja]"`)

	t.Setenv("HF_HUB_OFFLINE", "0")
	assert.Empty(t, logged())
}
