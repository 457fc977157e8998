package offload

import (
	"context"
	"sync"
	"time"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/store"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	// finishTimeout is how long Finish goes on saving.
	finishTimeout = 5 * time.Second
	// retryPause follows a save that has failed, unless more is published meanwhile.
	retryPause = 2 * time.Second
)

// Prefixes keeps a copy of the prefix cache in a store. Run writes blocks back as they are published,
// and Load brings back those that memory has lost.
type Prefixes struct {
	rt      *core.Runtime
	store   *store.Store
	wake    chan struct{}
	buffers [][]byte // by group

	// writing holds a value while somebody changes the store. A block is copied and saved
	// under it, so that a purge leaves none on its way to the disk.
	writing chan struct{}

	ctx        context.Context // ends when the runtime closes
	stop       context.CancelFunc
	finishOnce sync.Once
	finishing  chan struct{}
	finished   chan struct{}
}

// NewPrefixes returns the copy of a runtime's prefix cache. Call Run once the runtime's actors have started.
func NewPrefixes(rt *core.Runtime, s *store.Store) *Prefixes {
	p := &Prefixes{
		rt: rt, store: s, wake: make(chan struct{}, 1), buffers: make([][]byte, len(rt.Plan.All())),
		writing: make(chan struct{}, 1), finishing: make(chan struct{}), finished: make(chan struct{}),
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// Published returns the channel for the pool to signal when it has blocks to write back.
func (p *Prefixes) Published() chan<- struct{} { return p.wake }

// Stats returns the store's figures.
func (p *Prefixes) Stats() messages.FolderStats { return p.store.Stats() }

// Watch is Store.Watch.
func (p *Prefixes) Watch(watch func(messages.PrefixEvent)) { p.store.Watch(watch) }

// Finish saves what is left, for up to finishTimeout.
func (p *Prefixes) Finish() {
	p.finishOnce.Do(func() {
		close(p.finishing)
		select {
		case <-p.finished:
		case <-time.After(finishTimeout):
		}
	})
}

// Stop ends all saving and loading, without waiting.
func (p *Prefixes) Stop() { p.stop() }

// Run writes blocks back until Finish or Stop.
func (p *Prefixes) Run() {
	defer close(p.finished)
	p.survey()
	var retry <-chan time.Time
	for last := false; !last; {
		select {
		case <-p.wake:
		case <-retry:
		case <-p.finishing:
			last = true
		case <-p.ctx.Done():
			return
		}
		retry = nil
		if failed := p.saveQueued(last); failed {
			retry = time.After(retryPause)
		}
	}
	p.survey() // It counts what other processes have added.
}

// write runs a change to the store in its turn, unless the context ends first.
func (p *Prefixes) write(ctx context.Context, change func() error) error {
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-p.writing }()
	return change()
}

func (p *Prefixes) survey() {
	_ = p.write(p.ctx, func() error { // It fails only once the runtime has closed.
		p.store.Survey(p.ctx)
		return nil
	})
}

// saveQueued saves what the pool has queued. At a failure it stops and leaves the rest for later.
// In the last round it goes on, but back for no more parents, which would only fail again.
func (p *Prefixes) saveQueued(last bool) (failed bool) {
	parentFirst := false
	for last || !failed {
		var blocks *private.WriteBack
		err := p.write(p.ctx, func() (err error) {
			p.store.FlushUses(p.ctx)
			blocks, err = copyLent(p.rt, p.buffers, &private.NextWriteBack{ParentFirst: parentFirst && !failed})
			if blocks == nil {
				return err
			}
			var wanted bool
			wanted, parentFirst = p.store.Wants(p.ctx, blocks)
			if wanted {
				saved := p.store.Save(p.ctx, blocks)
				failed = failed || !saved
			}
			return nil
		})
		if err != nil || blocks == nil {
			return failed
		}
	}
	p.rt.Pool.Send(&private.RetryWriteBack{})
	return true
}

// Purge removes saved prefixes. The pool must have dropped them already.
func (p *Prefixes) Purge(ctx context.Context, m *messages.Purge) error {
	both, cancel := p.whileOpen(ctx)
	defer cancel()
	err := p.write(both, func() error { return p.store.Purge(both, m) })
	if err != nil && both.Err() != nil {
		return p.rt.Check(ctx)
	}
	return err
}

// whileOpen returns a context that also ends when the runtime closes.
func (p *Prefixes) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
