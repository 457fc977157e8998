package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/quire/quire/internal/folder"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	defaultCacheDirSize = 8 << 30
	// lastSaves is how long Close goes on saving.
	lastSaves = 5 * time.Second
)

// diskCache keeps a copy of the prefix cache in a folder. A goroutine saves
// blocks as they are published, and Open brings back those that memory has lost.
type diskCache struct {
	rt      *Runtime
	folder  *folder.Folder
	offered chan struct{}
	buffers [][]byte // by group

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
	f, err := folder.Open(folder.Config{
		Path: config.CacheDir, Limit: config.CacheDirSize,
		// Tiers differ by rounding, and what is reused must have the bits of a cold run.
		Identity: fmt.Sprintf("%s with %s kernels", config.Identity, rt.kernels.Tier()),
		Layout:   rt.layout, Plan: rt.plan, Logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		return nil, err
	}
	d := &diskCache{
		rt: rt, folder: f, offered: make(chan struct{}, 1), buffers: make([][]byte, len(rt.plan.All())),
		finishing: make(chan struct{}), finished: make(chan struct{}),
	}
	d.finish = sync.OnceFunc(func() {
		close(d.finishing)
		select {
		case <-d.finished:
		case <-time.After(lastSaves): // The runtime closes, which ends the saving.
		}
	})
	return d, nil
}

func (d *diskCache) run() {
	defer close(d.finished)
	for last := false; !last; {
		select {
		case <-d.offered:
		case <-d.finishing:
			last = true
		case <-d.rt.closing:
			return
		}
		d.saveWaiting()
	}
	d.folder.Close()
}

// saveWaiting saves what the pool has to offer. Once a save has failed it goes
// back for no more parents, which would only fail again.
func (d *diskCache) saveWaiting() {
	failed, orphan := false, false
	for lent := d.borrow(false); lent != nil; lent = d.borrow(orphan && !failed) {
		var wanted bool
		if wanted, orphan = d.folder.Wants(lent); wanted && !d.folder.Save(lent) {
			failed = true
		}
	}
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
		if d.buffers[g], err = rt.copyOut(d.buffers[g], g, memory, []private.Run{{Count: len(lent.Symbols)}}); err != nil {
			return nil
		}
		lent.Memory[g] = d.buffers[g]
	}
	return lent
}

// find returns how far a prompt can be resumed if the folder adds to the tokens
// in memory, the files for the places from the one in which those end, and the
// checkpoint's file.
func (d *diskCache) find(prompt messages.Prompt, inMemory int) (length int, files []*folder.File, checkpoint *folder.File) {
	first := inMemory / d.rt.plan.BlockSize
	prompt.Tokens = prompt.Tokens[:d.rt.plan.Reusable(len(prompt.Tokens))]
	if length = len(prompt.Tokens); len(d.rt.plan.Groups) > 0 {
		length, files = d.folder.Find(prompt, first)
	}
	length, _ = d.rt.plan.Resumable(length,
		func(group, place int) int {
			if place < first || files[place-first].Has(group) {
				return d.rt.plan.BlockSize
			}
			return 0
		},
		func(tokens int) (length int) {
			checkpoint, length = d.folder.LastCheckpoint(prompt, tokens)
			return length
		})
	return length, files, checkpoint
}

func (d *diskCache) explain(prompt messages.Prompt, reuse *messages.Reuse) {
	if length, _, _ := d.find(prompt, reuse.Tokens); length > reuse.Tokens {
		*reuse = messages.Reuse{Tokens: length, OnDisk: length - reuse.Tokens, Matched: max(length, reuse.Matched), Reason: messages.Exhausted}
		if length == d.rt.plan.Reusable(len(prompt.Tokens)) {
			reuse.Reason = messages.LastToken
		}
	}
}

// load brings what the folder has of a prompt into the prefix cache. Whatever
// goes wrong is a miss.
func (d *diskCache) load(ctx context.Context, prompt messages.Prompt) {
	rt, holder, blockSize := d.rt, private.NewHolder(), d.rt.plan.BlockSize
	matched, err := call[private.Matched](ctx, rt.pool, &private.Match{Holder: holder, Prompt: prompt, Errand: true})
	if err != nil {
		return
	}
	defer rt.endLease(holder)
	d.folder.Touch(prompt, matched.Length)
	length, files, checkpoint := d.find(prompt, matched.Length)
	if length <= matched.Length {
		return
	}

	first := matched.Length / blockSize
	tables := make([]private.Table, len(matched.Tables))
	for g, held := range matched.Tables {
		rt.pool.send(&private.Return{Holder: holder, Blocks: held.IDs[first:]}) // A file replaces a partial block.
		for place := first; place < rt.plan.Blocks(length); place++ {
			if needed, _ := rt.plan.Needs(g, length); place < needed {
				tables[g].Append(private.NoBlock, nil)
			} else {
				tables[g].Append(0, nil)
			}
		}
	}
	var state private.Table
	rt.pool.send(&private.Return{Holder: holder, Blocks: matched.State.IDs, Worth: private.Landmark})
	if rt.withRoom(ctx, true, func() error { return rt.allocate(holder, tables, &state, true) }) != nil {
		return
	}
	read := func(file *folder.File, memory [][]byte) bool {
		return ctx.Err() == nil && rt.touch(func() error { return d.folder.Load(file, memory) }) == nil
	}
	for i, file := range files[:min(rt.plan.Blocks(length)-first, len(files))] {
		memory := make([][]byte, len(tables))
		for g, table := range tables {
			memory[g] = table.Memory[i]
		}
		if !read(file, memory) {
			length, checkpoint = (first+i)*blockSize, nil
			break
		}
	}
	rt.publish(holder, first, prompt.Tokens[first*blockSize:length], tables)
	if checkpoint != nil && read(checkpoint, append(make([][]byte, len(tables)), state.Memory...)) {
		rt.mark(holder, prompt.Tokens[:length], state)
	}
}
