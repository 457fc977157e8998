package hub

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func removeAll(t *testing.T, path string) {
	t.Helper()
	require.NoError(t, os.RemoveAll(path))
}

func skipWithoutSymlinks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("symbolic links need a privilege")
	}
}

func TestLayoutIsPythons(t *testing.T) {
	skipWithoutSymlinks(t)
	h := newFakeHub(t, modelFiles())
	dir := h.requireFetches(modelFiles())

	const tokenizerHash = "9e26dfeeb6e641a33dae4961196235bdb965b21b" // printf {} | git hash-object --stdin
	repo := filepath.Join(h.cache.root, "models--acme--tiny")
	assert.Equal(t, filepath.Join(repo, "snapshots", firstCommit), dir)
	target, err := os.Readlink(filepath.Join(dir, "tokenizer.json"))
	require.NoError(t, err)
	assert.Equal(t, "../../blobs/"+tokenizerHash, target)
	assert.Len(t, readFolder(t, filepath.Join(repo, "blobs")), len(modelFiles()))
	assert.Equal(t, files{"main": firstCommit}, readFolder(t, filepath.Join(repo, "refs")))
	assert.FileExists(t, filepath.Join(h.cache.root, "CACHEDIR.TAG"))
	assert.FileExists(t, filepath.Join(repo, ".no_exist", firstCommit, "chat_template.jinja"))
	assert.FileExists(t, filepath.Join(h.cache.root, ".locks", "models--acme--tiny", tokenizerHash+".lock"))
}

func TestOfflineCopyNeedsNoAbsenceMarkers(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	removeAll(t, filepath.Join(h.cache.dir, ".no_exist"))
	h.Close()
	h.requireFetches(modelFiles())
}

func TestCommitsShareBlobs(t *testing.T) {
	skipWithoutSymlinks(t)
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	newer := files{configFile: "{ }", weightsFile: weights}
	h.push("main", secondCommit, newer)
	h.requireFetches(newer)
	assert.Len(t, h.takeTransfers(), 1)
}

func TestLostBlobIsFetchedAgain(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	removeAll(t, h.cache.blob(lfsHash(weights)))
	h.requireFetches(modelFiles())
}

func TestWithoutSymlinks(t *testing.T) {
	symlink = func(string, string) error { return errors.ErrUnsupported }
	t.Cleanup(func() { symlink = os.Symlink })
	h := newFakeHub(t, modelFiles())
	writeFile(t, h.cache.blob(lfsHash(weights)), weights)

	h.requireFetches(modelFiles())
	assert.Equal(t, files{lfsHash(weights): weights}, readFolder(t, h.cache.blob("")),
		"new blobs move, older ones stay")
}

func TestSymlinksCanBeDisabled(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
	info, err := os.Lstat(filepath.Join(h.requireFetches(modelFiles()), weightsFile))
	require.NoError(t, err)
	assert.True(t, info.Mode().IsRegular())
}

func TestWithoutLocks(t *testing.T) {
	t.Cleanup(func() { tryLock = (*flock.Flock).TryLockContext })
	for _, refusal := range []error{syscall.ENOSYS, syscall.ENOLCK} {
		tryLock = func(*flock.Flock, context.Context, time.Duration) (bool, error) { return false, refusal }
		h := newFakeHub(t, modelFiles())
		another := h.cache.blob(lfsHash(weights)) + partialSuffix
		writeFile(t, another, weights[:10])
		h.requireFetches(modelFiles())
		assert.FileExists(t, another, "another process may be writing it")
	}
}

func TestACompleteSnapshotNeedsNoWritableRef(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("modes do not bind root, nor Windows")
	}
	h := newFakeHub(t, modelFiles())
	h.requireFetches(modelFiles())
	h.push("v1", firstCommit, modelFiles())
	require.NoError(t, os.Chmod(h.cache.ref(""), 0o555))
	t.Cleanup(func() { require.NoError(t, os.Chmod(h.cache.ref(""), 0o755)) })
	_, err := Fetch(t.Context(), modelName+"@v1", Options{})
	assert.NoError(t, err)
}

// File locks belong to an open file, so goroutines contend as processes do.
func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	var fetches sync.WaitGroup
	for range 4 {
		fetches.Go(func() {
			_, err := h.fetch()
			assert.NoError(t, err)
		})
	}
	fetches.Wait()
	h.requireFetches(modelFiles())
	assert.Len(t, h.takeTransfers(), 1)
}

func TestCancelWhileAnotherHoldsTheLock(t *testing.T) {
	h := newFakeHub(t, modelFiles())
	_, unlock, err := h.cache.lock(t.Context(), lfsHash(weights))
	require.NoError(t, err)
	defer unlock()

	ctx, cancel := context.WithTimeout(t.Context(), 4*lockPollInterval)
	defer cancel()
	_, err = Fetch(ctx, modelName, Options{})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, h.takeTransfers())
}

func TestNamesFromTheServerAreChecked(t *testing.T) {
	for want, headers := range map[string]map[string]string{
		`the commit is "../../x"`: {"X-Repo-Commit": "../../x"},
		`the commit is ""`:        {"X-Repo-Commit": ""},
		`its ETag is "../../x"`:   {"ETag": "../../x"},
		`"-1" as the file's size`: {"X-Linked-Size": "-1"},
	} {
		t.Run(want, func(t *testing.T) {
			h := newFakeHub(t, modelFiles())
			h.setOverride(func(_ call, w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("X-Repo-Commit", firstCommit)
				w.Header().Set("ETag", lfsHash(weights))
				for key, value := range headers {
					w.Header().Set(key, value)
				}
				return true
			})
			_, err := h.fetch()
			assert.ErrorContains(t, err, want)
			assert.NoDirExists(t, h.cache.root)
		})
	}
}
