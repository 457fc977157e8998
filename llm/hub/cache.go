package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/quire/quire/llm/internal/modelfile"
)

const (
	partialSuffix    = ".incomplete"
	maxRefSize       = 1024
	lockPollInterval = 50 * time.Millisecond
)

// cacheTag tells backup programs to skip the folder. Its content is fixed by the Cache Directory Tagging standard.
const cacheTagFile, cacheTag = "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n"

// These are replaced by tests, to imitate file systems that have no links or no locks.
var (
	symlink = os.Symlink
	tryLock = (*flock.Flock).TryLockContext
)

// A cache is one repository's share of huggingface_hub's cache:
//
//	models--owner--repo/blobs/<hash>               a file's content
//	models--owner--repo/snapshots/<commit>/<file>  a link to its blob
//	models--owner--repo/.no_exist/<commit>/<file>  marks a file that the commit lacks
//	models--owner--repo/trees/<commit>.json        lists a commit's files; only Python writes it
//	models--owner--repo/refs/<revision>            holds a branch's or tag's commit
//	.locks/models--owner--repo/<hash>.lock         held while a blob is written
type cache struct {
	root       string
	dir        string
	locks      string
	noSymlinks bool
}

func newCache(root, repo string) cache {
	folder := "models--" + strings.ReplaceAll(repo, "/", "--")
	return cache{root: root, dir: filepath.Join(root, folder), locks: filepath.Join(root, ".locks", folder)}
}

func (c cache) blob(hash string) string { return filepath.Join(c.dir, "blobs", hash) }

func (c cache) ref(revision string) string { return filepath.Join(c.dir, "refs", revision) }

func (c cache) snapshot(commit string) snapshot {
	return snapshot{
		cache:     c,
		dir:       filepath.Join(c.dir, "snapshots", commit),
		absentDir: filepath.Join(c.dir, ".no_exist", commit),
		treeFile:  filepath.Join(c.dir, "trees", commit+".json"),
	}
}

// commitOf returns the commit that a revision stood for when last fetched.
func (c cache) commitOf(revision string) (string, bool) {
	if commitPattern.MatchString(revision) {
		return revision, true
	}
	data, err := modelfile.ReadText(c.ref(revision), maxRefSize)
	commit := strings.TrimSpace(string(data))
	return commit, err == nil && commitPattern.MatchString(commit)
}

// publish points a revision to a commit's snapshot. It writes nothing if the revision already
// points there, so a read-only cache works.
func (c cache) publish(revision, commit string) error {
	// Python rejects a ref without a snapshot, even an empty one.
	if err := os.MkdirAll(c.snapshot(commit).dir, 0o777); err != nil {
		return err
	}
	if current, _ := c.commitOf(revision); current == commit {
		return nil
	}
	return c.write(c.ref(revision), strings.NewReader(commit))
}

// lock waits for an exclusive lock on a blob, and returns the partial file to download it into. On
// a file system without locks that file is private to the caller, so no later run resumes it.
func (c cache) lock(ctx context.Context, hash string) (partial string, unlock func(), err error) {
	if err := os.MkdirAll(c.locks, 0o777); err != nil {
		return "", nil, err
	}
	if tag := filepath.Join(c.root, cacheTagFile); !isFile(tag) {
		_ = os.WriteFile(tag, []byte(cacheTag), 0o666) // The cache works without the tag.
	}
	lock := flock.New(filepath.Join(c.locks, hash+".lock"), flock.SetPermissions(0o664))
	switch _, err := tryLock(lock, ctx, lockPollInterval); {
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
		private := c.blob(hash) + "." + rand.Text() + partialSuffix
		return private, func() { _ = os.Remove(private) }, nil
	case err != nil:
		return "", nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	default:
		return c.blob(hash) + partialSuffix, func() { _ = lock.Unlock() }, nil
	}
}

// write writes a file atomically.
func (c cache) write(path string, content io.Reader) error {
	blobs := c.blob("")
	if err := errors.Join(os.MkdirAll(blobs, 0o777), makeParent(path)); err != nil {
		return err
	}
	temp, err := os.CreateTemp(blobs, "*"+partialSuffix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_ = temp.Chmod(0o644) // Some file systems have no modes.
	_, err = io.Copy(temp, content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// A snapshot is what the cache knows of one commit's files.
type snapshot struct {
	cache     cache
	dir       string
	absentDir string
	treeFile  string
}

func (s snapshot) has(file string) bool { return isFile(filepath.Join(s.dir, file)) }

func (s snapshot) knownAbsent(file string) bool { return isFile(filepath.Join(s.absentDir, file)) }

// mayBeGGUFOnly reports whether the snapshot has a GGUF file and no sign of safetensors weights in its commit. One sign
// is that only one of the single file and the shard index is marked absent. Other programs mark neither.
func (s snapshot) mayBeGGUFOnly() bool {
	if s.has(weightsFile) || s.has(indexFile) || s.knownAbsent(weightsFile) != s.knownAbsent(indexFile) {
		return false
	}
	return slices.ContainsFunc(s.files(), isGGUF)
}

// files lists the snapshot's files as slash-separated paths, skipping what cannot be read.
func (s snapshot) files() (files []string) {
	_ = fs.WalkDir(os.DirFS(s.dir), ".", func(file string, _ fs.DirEntry, _ error) error {
		if s.has(file) {
			files = append(files, file)
		}
		return nil
	})
	return files
}

// recordAbsent marks files as missing from the commit, which saves later calls a request per file.
// Failures are ignored, so that a read-only cache works.
func (s snapshot) recordAbsent(files []string) {
	for _, file := range files {
		marker := filepath.Join(s.absentDir, file)
		if err := makeParent(marker); err == nil {
			_ = os.WriteFile(marker, nil, 0o666)
		}
	}
}

// link gives a blob a name in the snapshot. Where symbolic links fail it moves
// the blob there, or copies it if other snapshots may share it.
func (s snapshot) link(file, blob string, shared bool) error {
	path := filepath.Join(s.dir, file)
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if err := makeParent(path); err != nil {
		return err
	}
	if s.has(file) {
		return nil // The link was dangling, and its blob is back.
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !s.cache.noSymlinks {
		if err := symlink(target, path); err == nil {
			return nil
		}
	}
	if !shared {
		return os.Rename(blob, path)
	}
	content, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return s.cache.write(path, content)
}

func makeParent(path string) error { return os.MkdirAll(filepath.Dir(path), 0o777) }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == size
}
