package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const modelName = "acme/tiny"

var (
	firstCommit  = strings.Repeat("1", 40)
	secondCommit = strings.Repeat("2", 40)
	weights      = strings.Repeat("0123456789", 1000)
)

func TestMain(m *testing.M) {
	after = atOnce
	goleak.VerifyTestMain(m)
}

// files maps names to contents.
type files map[string]string

func modelFiles() files {
	return files{configFile: `{"layers": 2}`, "tokenizer.json": "{}", weightsFile: weights}
}

// A call is a request as the fake hub saw it.
type call struct {
	method, revision, file, byteRange, authorization string

	storage bool
}

// An override may answer a call instead of the fake hub.
type override func(c call, w http.ResponseWriter, r *http.Request) (answered bool)

// A fakeHub answers as huggingface.co does: it redirects to its own cache for
// small files, and to a storage server for weights.
type fakeHub struct {
	*httptest.Server
	t     *testing.T
	cache cache

	mu       sync.Mutex
	refs     map[string]string
	commits  map[string]files
	calls    []call
	override override
}

// newFakeHub serves the files as main, and points the environment at itself
// and at an empty cache.
func newFakeHub(t *testing.T, content files) *fakeHub {
	h := &fakeHub{t: t, refs: map[string]string{}, commits: map[string]files{}}
	h.push("main", firstCommit, content)
	storage := httptest.NewServer(h.route(h.serveContent, true))
	t.Cleanup(storage.Close)
	mux := http.NewServeMux()
	mux.Handle("/"+modelName+"/resolve/", h.route(func(c call, w http.ResponseWriter, r *http.Request) {
		h.resolve(c, w, r, storage.URL)
	}, false))
	mux.Handle("/api/models/"+modelName+"/revision/", h.route(h.list, false))
	mux.HandleFunc("/cached/{revision}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		h.serveContent(call{revision: r.PathValue("revision"), file: r.PathValue("file")}, w, r)
	})
	h.Server = httptest.NewServer(mux)
	t.Cleanup(h.Close)

	home := isolateEnvironment(t)
	t.Setenv("HF_ENDPOINT", h.URL)
	h.cache = newCache(filepath.Join(home, ".cache", "huggingface", "hub"), modelName)
	return h
}

var hubVariable = regexp.MustCompile(`(?i)^(HF_|HUGGING|TRANSFORMERS_|XDG_CACHE_HOME$)|_PROXY$`)

func isolateEnvironment(t *testing.T) (home string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if hubVariable.MatchString(name) {
			t.Setenv(name, "")
		}
	}
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	return home
}

func (h *fakeHub) route(serve func(call, http.ResponseWriter, *http.Request), storage bool) http.Handler {
	mux := http.NewServeMux()
	handle := func(w http.ResponseWriter, r *http.Request) {
		c := call{
			r.Method, r.PathValue("revision"), r.PathValue("file"),
			r.Header.Get("Range"), r.Header.Get("Authorization"), storage,
		}
		h.mu.Lock()
		h.calls = append(h.calls, c)
		override := h.override
		h.mu.Unlock()
		if override == nil || !override(c, w, r) {
			serve(c, w, r)
		}
	}
	mux.HandleFunc("/"+modelName+"/resolve/{revision}/{file...}", handle)
	mux.HandleFunc("/api/models/"+modelName+"/revision/{revision}", handle)
	return mux
}

// list answers the call that names no file.
func (h *fakeHub) list(c call, w http.ResponseWriter, _ *http.Request) {
	commit, content := h.lookUp(c.revision)
	if content == nil {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	var siblings []map[string]string
	for file := range content {
		siblings = append(siblings, map[string]string{"rfilename": file})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"id": modelName, "sha": commit, "siblings": siblings})
}

func (h *fakeHub) resolve(c call, w http.ResponseWriter, r *http.Request, storageURL string) {
	commit, content := h.lookUp(c.revision)
	if content == nil {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	w.Header().Set("X-Repo-Commit", commit)
	data, ok := content[c.file]
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound")
	case strings.HasSuffix(c.file, ".safetensors"), strings.HasSuffix(c.file, ".gguf"):
		w.Header().Set("X-Linked-Etag", strconv.Quote(lfsHash(data)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(data)))
		http.Redirect(w, r, storageURL+r.URL.EscapedPath(), http.StatusFound)
	default:
		http.Redirect(w, r, "/cached/"+commit+"/"+c.file, http.StatusTemporaryRedirect)
	}
}

func (h *fakeHub) serveContent(c call, w http.ResponseWriter, r *http.Request) {
	_, content := h.lookUp(c.revision)
	data := content[c.file]
	w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader([]byte(data)))
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func lfsHash(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

func (h *fakeHub) lookUp(revision string) (commit string, content files) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if commit, ok := h.refs[revision]; ok {
		revision = commit
	}
	return revision, h.commits[revision]
}

func (h *fakeHub) push(ref, commit string, content files) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refs[ref] = commit
	h.commits[commit] = content
}

func (h *fakeHub) setOverride(o override) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.override = o
}

// serveWeights replaces the storage server's next answers.
func (h *fakeHub) serveWeights(times int, serve http.HandlerFunc) {
	h.setOverride(func(c call, w http.ResponseWriter, r *http.Request) bool {
		h.mu.Lock()
		answer := c.storage && times > 0
		if answer {
			times--
		}
		h.mu.Unlock()
		if answer {
			serve(w, r)
		}
		return answer
	})
}

// takeCalls returns the calls since it was last called.
func (h *fakeHub) takeCalls() []call {
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := h.calls
	h.calls = nil
	return calls
}

// takeTransfers is takeCalls reduced to the ranges asked of the storage server.
func (h *fakeHub) takeTransfers() []string {
	var ranges []string
	for _, c := range h.takeCalls() {
		if c.storage {
			ranges = append(ranges, c.byteRange)
		}
	}
	return ranges
}

func (h *fakeHub) fetch() (string, error) { return Fetch(h.t.Context(), modelName, Options{}) }

// requireFetches fetches the model, and checks that the folder holds exactly the given files.
func (h *fakeHub) requireFetches(want files) (dir string) {
	h.t.Helper()
	dir, err := h.fetch()
	require.NoError(h.t, err)
	require.Equal(h.t, want, readFolder(h.t, dir))
	return dir
}

func readFolder(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	folder := os.DirFS(dir)
	require.NoError(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		found[name] = string(data)
		return err
	}))
	return found
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, makeParent(path))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
}
