package hub

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	firstPart  = "BF16/tiny-BF16-00001-of-00002.gguf"
	secondPart = "BF16/tiny-BF16-00002-of-00002.gguf"
)

// named returns files that hold their own names.
func named(names ...string) files {
	content := files{}
	for _, name := range names {
		content[name] = name
	}
	return content
}

func ggufFiles() files {
	return named("README.md", "tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf", "mmproj-Q8_0.gguf", firstPart, secondPart)
}

// requireFetchesFile fetches the model with a suffix to its name, and checks what the returned file holds.
func (h *fakeHub) requireFetchesFile(suffix, want string) (path string) {
	h.t.Helper()
	path, err := Fetch(h.t.Context(), modelName+suffix, Options{})
	require.NoError(h.t, err)
	content, err := os.ReadFile(path)
	require.NoError(h.t, err)
	require.Equal(h.t, want, string(content))
	return path
}

func (h *fakeHub) assertRefuses(suffix, want string) {
	h.t.Helper()
	_, err := Fetch(h.t.Context(), modelName+suffix, Options{})
	assert.ErrorContains(h.t, err, want)
}

func TestTagsChooseFiles(t *testing.T) {
	published := []string{
		"m-F16.gguf", "m-BF16.gguf", "mmproj-m-F16.gguf", "mtp-m-F16.gguf",
		"imatrix.gguf", "m.q4_k.GGUF", "m-Q4_K_M.gguf",
		"m-UD-Q4_K_M.gguf", "m-UD-Q2_K_XL.gguf", "m_q4_0.gguf", "m-F16-Q6_K.gguf",
		"m-IQ4_XS-imatrix.gguf", "Q5_0/m.gguf",
		"big/m-Q8_0.gguf", "small/m-Q8_0.gguf", "m-Q5_1-00002-of-00002.gguf",
	}
	for tag, want := range map[string]string{
		"": "m-Q4_K_M.gguf", "q4_k_m": "m-Q4_K_M.gguf", "UD-Q4_K_M": "m-UD-Q4_K_M.gguf", "Q2_K_XL": "m-UD-Q2_K_XL.gguf",
		"F16": "m-F16.gguf", "Q4_K": "m.q4_k.GGUF", "Q4_0": "m_q4_0.gguf",
		"Q6_K": "m-F16-Q6_K.gguf", "Q5_0": "Q5_0/m.gguf",
		"IQ4_XS": "m-IQ4_XS-imatrix.gguf", "M-bf16.gguf": "m-BF16.gguf", "m.gguf": "Q5_0/m.gguf",
		"small/m-Q8_0.gguf": "small/m-Q8_0.gguf",
	} {
		got, err := chooseVariant(published, tag)
		assert.NoError(t, err, tag)
		assert.Equal(t, []string{want}, got, tag)
	}
	for tag, want := range map[string]string{
		"Q8_0": "several GGUF models have the tag Q8_0: use one of big/m-Q8_0.gguf, small/m-Q8_0.gguf",
		"Q5_1": "m-Q5_1-00001-of-00002.gguf is missing",
		"Q4": "no GGUF model has the tag Q4: there are Q5_0, big/m-Q8_0.gguf, BF16, Q6_K, F16, IQ4_XS, Q4_K_M, Q5_1, " +
			"UD-Q2_K_XL, UD-Q4_K_M, Q4_K, Q4_0, small/m-Q8_0.gguf",
	} {
		_, err := chooseVariant(published, tag)
		assert.EqualError(t, err, want)
	}
}

func TestFetchTakesOnlyTheTaggedFiles(t *testing.T) {
	h := newFakeHub(t, ggufFiles())
	h.requireFetchesFile(":q8_0", "tiny-Q8_0.gguf")
	h.requireFetchesFile(":BF16", firstPart)
	h.requireFetchesFile(":"+secondPart, firstPart)
	assert.Equal(t, named("tiny-Q8_0.gguf", firstPart, secondPart), readFolder(t, h.cache.snapshot(firstCommit).dir))

	h.takeCalls()
	h.requireFetchesFile(":BF16", firstPart)
	assert.Len(t, h.takeCalls(), 1)

	h.assertRefuses(":Q2_K", "there are BF16, Q4_K_M, Q8_0")
	_, err := Fetch(t.Context(), modelName+":Q8_0", Options{Files: []string{"README.md"}})
	assert.ErrorContains(t, err, "exclude each other")
}

func TestTagWithRevision(t *testing.T) {
	h := newFakeHub(t, ggufFiles())
	h.push("refs/pr/1", secondCommit, files{"tiny-Q8_0.gguf": "newer"})
	h.requireFetchesFile(":Q8_0@refs/pr/1", "newer")
	h.requireFetchesFile("@refs/pr/1:Q8_0", "newer")
	h.requireFetchesFile(":Q8_0@"+firstCommit, "tiny-Q8_0.gguf")
	h.assertRefuses(":Q8_0@v9", "no revision v9")
}

func TestBareNameOfAGGUFRepository(t *testing.T) {
	for want, content := range map[string]files{
		"tiny-Q4_K_M.gguf": ggufFiles(),
		"only.gguf":        named("only.gguf", "mmproj-F16.gguf", configFile),
	} {
		t.Run(want, func(t *testing.T) {
			h := newFakeHub(t, content)
			h.requireFetchesFile("", want)
			h.takeCalls()
			h.requireFetchesFile("", want)
			assert.Len(t, h.takeCalls(), 1)
			h.Close()
			h.requireFetchesFile("", want)
		})
	}
	newFakeHub(t, named("a-F16.gguf", "a-Q8_0.gguf")).assertRefuses("", "add a colon and one of F16, Q8_0")
}

func TestBareNameOnAMirrorWithBare404s(t *testing.T) {
	h := newFakeHub(t, ggufFiles())
	h.setOverride(func(c call, w http.ResponseWriter, _ *http.Request) bool {
		if c.file == configFile {
			w.WriteHeader(http.StatusNotFound)
		}
		return c.file == configFile
	})
	h.requireFetchesFile("", "tiny-Q4_K_M.gguf")
}

func TestBareNamePrefersSafetensors(t *testing.T) {
	both := modelFiles()
	both["tiny-Q4_K_M.gguf"] = "quantized"
	h := newFakeHub(t, both)
	h.requireFetchesFile(":Q4_K_M", "quantized")
	t.Setenv("HF_HUB_OFFLINE", "1")
	h.assertRefuses("", "config.json is missing")
	t.Setenv("HF_HUB_OFFLINE", "")
	h.requireFetches(both)
}

func TestBareNameFindsAGGUFFileThatPythonCached(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	writeFile(t, h.cache.ref("main"), firstCommit)
	writeFile(t, filepath.Join(h.cache.snapshot(firstCommit).dir, "tiny-Q8_0.gguf"), "quantized")
	t.Setenv("HF_HUB_OFFLINE", "1")
	h.requireFetchesFile("", "quantized")

	t.Setenv("HF_HUB_OFFLINE", "")
	dir, err := h.fetch()
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(dir, weightsFile), "the hub knows of safetensors weights")
}

func TestTagsWithoutNetwork(t *testing.T) {
	for cause, disconnect := range map[string]func(*fakeHub){
		"HF_HUB_OFFLINE is set":  func(h *fakeHub) { h.t.Setenv("HF_HUB_OFFLINE", "1") },
		"cannot reach 127.0.0.1": func(h *fakeHub) { h.Close() },
	} {
		t.Run(cause, func(t *testing.T) {
			h := newFakeHub(t, ggufFiles())
			h.requireFetchesFile(":Q8_0", "tiny-Q8_0.gguf")
			path := h.requireFetchesFile(":BF16", firstPart)
			disconnect(h)
			h.requireFetchesFile(":q8_0", "tiny-Q8_0.gguf")
			h.requireFetchesFile(":BF16", firstPart)
			h.assertRefuses(":Q4_K_M", cause)
			h.assertRefuses(":Q4_K_M", "no GGUF model has the tag Q4_K_M: there are BF16, Q8_0")

			removeAll(t, filepath.Join(filepath.Dir(path), filepath.Base(secondPart)))
			h.assertRefuses(":BF16", secondPart+" is missing")
		})
	}
}

func TestNewCommitKeepsUnchangedTagsOffline(t *testing.T) {
	h := newFakeHub(t, ggufFiles())
	h.requireFetchesFile(":Q8_0", "tiny-Q8_0.gguf")
	h.requireFetchesFile(":BF16", firstPart)
	newer := ggufFiles()
	newer["tiny-Q8_0.gguf"] = "newer"
	h.push("main", secondCommit, newer)
	h.takeCalls()
	h.requireFetchesFile(":Q4_K_M", "tiny-Q4_K_M.gguf")
	assert.Len(t, h.takeTransfers(), 1)

	h.Close()
	assert.Contains(t, h.requireFetchesFile(":BF16", firstPart), secondCommit)
	h.assertRefuses(":Q8_0", "there are BF16, Q4_K_M")
}

func TestFaultyListings(t *testing.T) {
	for body, want := range map[string]string{
		`<html>`:                          "does not answer like a hub",
		`{"sha": "../x"}`:                 "does not answer like a hub",
		`{"sha": "` + secondCommit + `"}`: "answered for commit",
		`{"sha": "` + firstCommit + `", "siblings": [{"rfilename": "../x-Q8_0.gguf"}]}`: "there is no GGUF model",
		`{"sha": "` + firstCommit + `", "siblings": [{"rfilename": "x-Q8_0.gguf"}]}`:    "x-Q8_0.gguf is missing",
	} {
		h := newFakeHub(t, ggufFiles())
		h.setOverride(func(c call, w http.ResponseWriter, _ *http.Request) bool {
			if c.file == "" {
				_, _ = io.WriteString(w, body)
			}
			return c.file == ""
		})
		h.assertRefuses(":Q8_0@"+firstCommit, want)
	}
}
