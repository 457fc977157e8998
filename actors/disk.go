package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/quire/quire/internal/folder"
	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	defaultCacheDirSize = 8 << 30
	// lastSaves is how long Close goes on saving.
	lastSaves = 5 * time.Second
	// retrySaves is the pause after a save has failed, unless more is published meanwhile.
	retrySaves = 2 * time.Second
)

// diskCache keeps a copy of the prefix cache in a folder. A goroutine saves
// blocks as they are published, and Open brings back those that memory has lost.
type diskCache struct {
	rt      *Runtime
	folder  *folder.Folder
	offered chan struct{} // wakes the goroutine
	buffers [][]byte      // by group

	// writer holds a value while somebody changes the folder. A block is borrowed and saved
	// in one turn, so that a purge leaves none on its way to the disk.
	writer chan struct{}

	ctx       context.Context // ends when the runtime closes
	cancel    context.CancelFunc
	finish    func()
	finishing chan struct{}
	finished  chan struct{}
}

func openDiskCache(rt *Runtime, config *Config) (*diskCache, error) {
	switch {
	case config.NoPrefixCache:
		return nil, errors.New("a cache folder needs the prefix cache")
	case config.Identity == "":
		return nil, errors.New("a cache folder needs an Identity, so that models are kept apart")
	case config.CacheDirSize < 0:
		return nil, fmt.Errorf("the cache folder's size is %d, but cannot be negative", config.CacheDirSize)
	}
	log := logqueue.Wrap(config.Logger)
	f, err := folder.Open(folder.Config{
		Path: config.CacheDir, Limit: config.CacheDirSize,
		// Tiers differ by rounding, and what is reused must have the bits of a cold run.
		Identity: fmt.Sprintf("%s with %s kernels", config.Identity, rt.kernels.Tier()),
		Layout:   rt.layout, Plan: rt.plan, Logger: slog.New(log),
	})
	if err != nil {
		return nil, err
	}
	d := &diskCache{
		rt: rt, folder: f, offered: make(chan struct{}, 1), buffers: make([][]byte, len(rt.plan.All())),
		writer: make(chan struct{}, 1), finishing: make(chan struct{}), finished: make(chan struct{}),
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.finish = sync.OnceFunc(func() {
		close(d.finishing)
		select {
		case <-d.finished:
		case <-time.After(lastSaves): // The runtime closes, which ends the saving.
		}
		log.Flush()
	})
	return d, nil
}

func (d *diskCache) run() {
	defer close(d.finished)
	d.write(func() { d.folder.Survey(d.ctx) })
	var retry <-chan time.Time
	for last := false; !last; {
		select {
		case <-d.offered:
		case <-retry:
		case <-d.finishing:
			last = true
		case <-d.ctx.Done():
			return
		}
		retry = nil
		if failed := d.saveWaiting(last); failed {
			retry = time.After(retrySaves)
		}
	}
	d.write(func() { d.folder.Survey(d.ctx) }) // It counts what other processes have added.
}

// write runs a change to the folder in its turn.
func (d *diskCache) write(change func()) {
	d.writer <- struct{}{}
	defer func() { <-d.writer }()
	change()
}

// saveWaiting saves what the pool has to offer. At a failure it stops and leaves the rest for
// later. In the last round it goes on, but back for no more parents, which would only fail again.
func (d *diskCache) saveWaiting(last bool) (failed bool) {
	orphan := false
	for more := true; more && (last || !failed); {
		d.write(func() {
			d.folder.FlushUses()
			lent := d.borrow(orphan && !failed)
			more = lent != nil
			if !more {
				return
			}
			var wanted bool
			wanted, orphan = d.folder.Wants(lent)
			if wanted {
				saved := d.folder.Save(d.ctx, lent)
				failed = failed || !saved
			}
		})
	}
	if failed && !last {
		d.rt.pool.send(&private.Borrow{Nothing: true, Retry: true})
	}
	return failed
}

// borrow returns a copy of the next place's blocks, or nil. It does no I/O, since
// steps that are short of memory wait for it. Orphan is as in private.Borrow.
func (d *diskCache) borrow(orphan bool) *private.Lent {
	rt := d.rt
	rt.borrowing.Lock()
	defer rt.borrowing.Unlock()
	lent, err := await[private.Lent](rt.pool, rt.pool.send(&private.Borrow{Orphan: orphan}))
	if err != nil || len(lent.Symbols) == 0 {
		return nil
	}
	defer rt.pool.send(&private.Borrow{Nothing: true})
	for g, memory := range lent.Memory {
		if memory == nil {
			continue
		}
		d.buffers[g], err = rt.copyOut(d.buffers[g], g, memory, []private.Run{{Count: len(lent.Symbols)}})
		if err != nil {
			return nil
		}
		lent.Memory[g] = d.buffers[g]
	}
	return lent
}

// Purge is Forget for the prefixes under one salt, and removes them from the cache folder too.
// What sequences and pins hold stays in memory, and may be saved again.
func (rt *Runtime) Purge(ctx context.Context, salt string) error {
	return rt.purge(ctx, &messages.Purge{Salt: salt})
}

// PurgeAll is Purge for every salt. The files of other models stay.
func (rt *Runtime) PurgeAll(ctx context.Context) error {
	return rt.purge(ctx, &messages.Purge{All: true})
}

func (rt *Runtime) purge(ctx context.Context, m *messages.Purge) error {
	_, err := call[messages.Done](ctx, rt.pool, m)
	if err != nil || rt.disk == nil {
		return err
	}
	return rt.disk.purge(ctx, m)
}

func (d *diskCache) purge(ctx context.Context, m *messages.Purge) error {
	ctx, cancel := d.whileOpen(ctx)
	defer cancel()
	select {
	case d.writer <- struct{}{}:
	case <-ctx.Done():
		return d.rt.alive(ctx)
	}
	done := make(chan error, 1)
	go func() { // The disk may hang.
		defer func() { <-d.writer }()
		done <- d.folder.Purge(ctx, m)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return d.rt.alive(ctx)
	}
}

// whileOpen returns a context that also ends when the runtime closes.
func (d *diskCache) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(d.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// FolderStats returns the cache folder's figures, which are zero without one.
func (rt *Runtime) FolderStats() messages.FolderStats {
	if rt.disk == nil {
		return messages.FolderStats{}
	}
	return rt.disk.folder.Stats()
}
