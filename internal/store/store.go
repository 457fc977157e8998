// Package store keeps published blocks in a Storage: one file for each node of the prefix index, named by
// a digest of all that leads to it. It knows no actor.
//
// Files are checked as they are read, and every fault is logged and counts as a miss. So does a slow read.
// A crash, a full disk or a second process therefore costs cached work at most.
package store

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages"
)

// Config says where blocks go, and whose they are.
type Config struct {
	Storage  Storage
	Limit    int64 // bytes, for the files of all models together
	Identity string
	Kernels  asm.Tier
	Plan     *layout.Plan
	Logger   *slog.Logger
}

// Store is the saved blocks of one model. Survey, Wants, Save, FlushUses and Purge change it, and are for
// one goroutine at a time. Lookups may run beside them.
type Store struct {
	Config
	header archive.Header // without a block
	prefix string         // of the names of this runtime's files
	index  *index

	// usable is closed once lookups need not wait for the first survey: it is done, or will take long.
	usable     chan struct{}
	markUsable func()
	surveyed   atomic.Bool

	failing bool   // the last save failed, and that was logged
	buffer  []byte // for the file that is being saved

	bytes, hitTokens, savedBytes, readFailures, writeFailures atomic.Int64
}

// New returns a store that has read nothing yet: call Survey for that.
func New(config Config) (*Store, error) {
	// Tiers differ by rounding, and what is reused must have the bits of a cold run.
	header := archive.NewHeader(fmt.Sprintf("%s with %s kernels", config.Identity, config.Kernels), config.Plan)
	whose, err := json.Marshal(archive.Header{Identity: header.Identity, Layout: header.Layout})
	if err != nil {
		return nil, err
	}
	s := &Store{
		Config: config, header: header, prefix: fmt.Sprintf("%.8x-", sha256.Sum256(whose)), index: newIndex(),
		usable: make(chan struct{}),
	}
	s.markUsable = sync.OnceFunc(func() { close(s.usable) })
	return s, nil
}

// Stats returns the store's figures.
func (s *Store) Stats() messages.FolderStats {
	return messages.FolderStats{
		Bytes: s.bytes.Load(), HitTokens: s.hitTokens.Load(), SavedBytes: s.savedBytes.Load(),
		ReadFailures: s.readFailures.Load(), WriteFailures: s.writeFailures.Load(),
	}
}

// KnowsAny reports whether any of this runtime's files has been found.
func (s *Store) KnowsAny() bool { return len(s.index.all()) > 0 }

// CountHit counts tokens that were read back into memory.
func (s *Store) CountHit(tokens int) { s.hitTokens.Add(int64(tokens)) }

func (s *Store) name(digest [32]byte) string { return fmt.Sprintf("%s%x.kv", s.prefix, digest) }
