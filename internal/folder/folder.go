// Package folder keeps published blocks in files, one for each node of the
// prefix index, named by a digest of all that leads to it.
//
// Files are written under another name and renamed, and are checked as they are
// read. So a crash, a full disk or a second process costs cached work at most,
// and every fault after Open is logged and counts as a miss. So does a slow read.
package folder

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

const (
	suffix      = ".kv"
	partPattern = "quire-*.part"
)

// Config says where blocks go, and whose they are.
type Config struct {
	Path     string
	Limit    int64 // bytes, for the files of all models together
	Identity string
	Layout   archive.Layout
	Plan     *kind.Plan
	Logger   *slog.Logger
}

// Folder is a cache folder. Survey, Wants, Save, FlushUses and Purge change it, and are for one
// goroutine at a time. Lookups may run beside them.
type Folder struct {
	Config
	prefix string // of this model's files
	index  *index

	// usable is closed once lookups need not wait for the first survey: it is done, or will take long.
	usable     chan struct{}
	markUsable func()
	surveyed   atomic.Bool

	failing    bool // the last save failed, and that was logged
	createPart func() (*os.File, error)
	hungReads  atomic.Int32

	bytes, hitTokens, savedBytes, readFailures, writeFailures atomic.Int64
}

// Open creates the folder if need be. It reads no file: call Survey for that.
func Open(config Config) (*Folder, error) {
	if err := makeReadable(config.Path); err != nil {
		return nil, fmt.Errorf("the cache folder: %w", err)
	}
	whose, err := json.Marshal(archive.Header{Identity: []byte(config.Identity), Layout: config.Layout})
	if err != nil {
		return nil, err
	}
	f := &Folder{
		Config: config, prefix: fmt.Sprintf("%.8x-", sha256.Sum256(whose)), index: newIndex(),
		usable:     make(chan struct{}),
		createPart: func() (*os.File, error) { return os.CreateTemp(config.Path, partPattern) }, // private to the user
	}
	f.markUsable = sync.OnceFunc(func() { close(f.usable) })
	return f, nil
}

func makeReadable(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return dir.Close()
}

// Stats returns the folder's figures.
func (f *Folder) Stats() messages.FolderStats {
	return messages.FolderStats{
		Bytes: f.bytes.Load(), HitTokens: f.hitTokens.Load(), SavedBytes: f.savedBytes.Load(),
		ReadFailures: f.readFailures.Load(), WriteFailures: f.writeFailures.Load(),
	}
}

// CountHit counts tokens that were read back into memory.
func (f *Folder) CountHit(tokens int) { f.hitTokens.Add(int64(tokens)) }

func (f *Folder) name(digest [32]byte) string { return fmt.Sprintf("%s%x%s", f.prefix, digest, suffix) }

func (f *Folder) path(digest [32]byte) string { return filepath.Join(f.Path, f.name(digest)) }
