package hub

import (
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIsName(t *testing.T) {
	for _, name := range []string{
		"gpt2", "a/b", "Qwen/Qwen2.5-0.5B", "a/b@v1.0", "a/b@refs/pr/1", "a/b@" + firstCommit,
		"a/b:Q4_K_M", "a/b:q8_0@v1", "a/b@refs/pr/1:F16", "a/b:x/y.gguf",
	} {
		assert.True(t, IsName(name), name)
	}
	for _, name := range []string{
		"", ".", "./a", "../a", "/a", "a/", "a/b/c", "~/a", `C:\a`, "a b", "a--b", "a..b", "a/b\n",
		"a/b@", "a/b@../c", "a/b@/c", "@main", "https://a/b", strings.Repeat("a", 97),
		"a/b:", "a/b:@v1", "a/b:x:y", "a/b:x@v1:y", "a/b:../x.gguf", "C:model.gguf",
	} {
		assert.False(t, IsName(name), name)
	}
}

func TestFetchTakesOnlyWhatAModelNeeds(t *testing.T) {
	published := modelFiles()
	published["README.md"] = "hello"
	published["pytorch_model.bin"] = "pickle"
	newFakeHub(t, published).requireFetches(modelFiles())
}

func TestFetchTiktokenOnlyInPlaceOfTokenizerJSON(t *testing.T) {
	published := modelFiles()
	published["tiktoken.model"] = "ranks"
	newFakeHub(t, published).requireFetches(modelFiles())
	delete(published, "tokenizer.json")
	newFakeHub(t, published).requireFetches(published)
}

func TestFetchShards(t *testing.T) {
	sharded := files{
		configFile: "{}",
		indexFile: "\uFEFF" + `{"weight_map": {"a": "1.safetensors", "b": "x/#2.safetensors",
			"c": "1.safetensors"}}`,
		"1.safetensors":    "one",
		"x/#2.safetensors": "two",
	}
	newFakeHub(t, sharded).requireFetches(sharded)
}

func TestIncompleteModels(t *testing.T) {
	withShard := func(name string) files {
		return files{configFile: "{}", indexFile: `{"weight_map": {"a": "` + name + `"}}`}
	}
	for want, content := range map[string]files{
		"config.json is missing":        {weightsFile: weights},
		"no safetensors weights":        {configFile: "{}", "pytorch_model.bin": "pickle"},
		"1.safetensors is missing":      withShard("1.safetensors"),
		`shard "../../x" is not a path`: withShard("../../x"),
		`shard "/x" is not a path`:      withShard("/x"),
		`shard "..\\x" is not a path`:   withShard(`..\\x`),
		"index.json: not a valid index": {configFile: "{}", indexFile: "{"},
	} {
		t.Run(want, func(t *testing.T) {
			h := newFakeHub(t, content)
			_, err := h.fetch()
			assert.ErrorContains(t, err, want)
			assert.NoFileExists(t, h.cache.ref("main"))
		})
	}
}

func TestOnly(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	dir, err := Fetch(t.Context(), modelName, Options{Files: []string{"absent.txt", "tokenizer.json"}})
	require.NoError(t, err)
	assert.Equal(t, files{"tokenizer.json": "{}"}, readFolder(t, dir))

	dir, err = Fetch(t.Context(), modelName, Options{Files: []string{}})
	require.NoError(t, err)
	assert.Equal(t, files{"tokenizer.json": "{}"}, readFolder(t, dir), "an empty selection is not the model")

	_, err = Fetch(t.Context(), modelName, Options{Files: []string{"../x"}})
	assert.ErrorContains(t, err, `"../x" is not a path`)

	h.Close()
	_, err = Fetch(t.Context(), modelName, Options{Files: []string{"tokenizer.json"}})
	assert.NoError(t, err)
	_, err = Fetch(t.Context(), modelName, Options{Files: []string{configFile}})
	assert.ErrorContains(t, err, "there is no copy")
}

func TestMirrorWithBare404s(t *testing.T) {
	h := newFakeHub(t, files{"a.txt": "a"})
	h.setOverride(func(c call, w http.ResponseWriter, _ *http.Request) bool {
		if c.file != "a.txt" {
			w.WriteHeader(http.StatusNotFound)
		}
		return c.file != "a.txt"
	})
	dir, err := Fetch(t.Context(), modelName, Options{Files: []string{"b.txt", "a.txt"}})
	require.NoError(t, err)
	assert.Equal(t, files{"a.txt": "a"}, readFolder(t, dir))

	_, err = Fetch(t.Context(), "acme/other", Options{})
	assert.ErrorContains(t, err, "no such model")
}

func TestWarmStartCostsOneRequest(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	h.takeCalls()
	h.requireFetches(modelFiles())
	assert.Len(t, h.takeCalls(), 1)
}

func TestACachedCommitCostsNoRequest(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	requests := func(opts Options) int {
		_, err := Fetch(t.Context(), modelName+"@"+firstCommit, opts)
		require.NoError(t, err)
		return len(h.takeCalls())
	}
	requests(Options{Files: []string{configFile, weightsFile}})
	assert.Positive(t, requests(Options{}), "the tokenizer is still missing")
	assert.Zero(t, requests(Options{}))
}

func TestTheTemplateForToolsIsFetched(t *testing.T) {
	published := modelFiles()
	published["additional_chat_templates/tool_use.jinja"] = "{{ tools }}"
	newFakeHub(t, published).requireFetches(published)
}

func TestRevisions(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.push("refs/pr/1", secondCommit, modelFiles())
	for revision, want := range map[string]string{"refs/pr/1": secondCommit, firstCommit: firstCommit} {
		dir, err := Fetch(t.Context(), modelName+"@"+revision, Options{})
		require.NoError(t, err)
		assert.Equal(t, want, filepath.Base(dir))
	}
	assert.Equal(t, files{"refs/pr/1": secondCommit}, readFolder(t, h.cache.ref("")))

	_, err := Fetch(t.Context(), modelName+"@v9", Options{})
	assert.ErrorContains(t, err, "no revision v9")
}

func TestFilesComeFromOneCommit(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.setOverride(func(c call, _ http.ResponseWriter, _ *http.Request) bool {
		if c.method == http.MethodGet {
			h.push("main", secondCommit, files{configFile: "{}", weightsFile: "newer"})
		}
		return false
	})
	h.requireFetches(modelFiles())
}

func TestFailedUpdateKeepsOlderCopy(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	h.push("main", secondCommit, files{configFile: "{}", weightsFile: "newer"})
	h.serveWeights(maxAttempts, answerStatus(http.StatusBadGateway))
	_, err := h.fetch()
	require.ErrorContains(t, err, "502")

	h.Close()
	h.requireFetches(modelFiles())
}

func TestWithoutNetwork(t *testing.T) {
	for cause, disconnect := range map[string]func(*fakeHub){
		"HF_HUB_OFFLINE is set":  func(h *fakeHub) { h.t.Setenv("HF_HUB_OFFLINE", "True") },
		"cannot reach 127.0.0.1": func(h *fakeHub) { h.Close() },
		"HF_HUB_ETAG_TIMEOUT": func(h *fakeHub) {
			h.t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.01")
			h.setOverride(func(_ call, _ http.ResponseWriter, r *http.Request) bool {
				<-r.Context().Done()
				return true
			})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			dir := h.requireFetches(modelFiles())
			h.push("main", secondCommit, files{configFile: "{}", weightsFile: "out of reach"})
			disconnect(h)
			h.requireFetches(modelFiles())

			removeAll(t, filepath.Join(dir, weightsFile))
			_, err := h.fetch()
			assert.ErrorContains(t, err, "is incomplete")

			removeAll(t, h.cache.dir)
			_, err = h.fetch()
			assert.ErrorContains(t, err, "fetch acme/tiny: ")
			assert.ErrorContains(t, err, cause)
			assert.ErrorContains(t, err, "there is no copy in "+h.cache.root)
		})
	}
}

func TestFetchTheModulesOfSentenceTransformers(t *testing.T) {
	needed := modelFiles()
	maps.Copy(needed, files{
		"modules.json": `[{"path": "", "type": "sentence_transformers.models.Transformer"},
			{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
			{"path": "2_Dense", "type": "sentence_transformers.base.modules.dense.Dense"},
			{"path": "3_Normalize", "type": "sentence_transformers.models.Normalize"}]`,
		"config_sentence_transformers.json": "{ }", "sentence_roberta_config.json": "{  }",
		"1_Pooling/config.json": "{   }", "2_Dense/config.json": "{    }", "2_Dense/model.safetensors": "dense",
	})
	published := maps.Clone(needed)
	published["2_Dense/pytorch_model.bin"], published["onnx/model.onnx"] = "pickle", "graph"
	newFakeHub(t, published).requireFetches(needed)

	published["modules.json"] = `[{"path": ""}, {"path": "../x"}]`
	_, err := newFakeHub(t, published).fetch()
	assert.ErrorContains(t, err, "lies outside the folder")
}
