// Package actors is Quire's runtime: a paged KV cache with attention, to embed
// in an inference engine.
//
// Each sequence is an actor that owns its block tables, one pool actor
// allocates and evicts, and attention actors do the arithmetic. Use them through
// the handles here, from any goroutine, or send the messages of package messages
// to Runtime.PID from actors of your own.
//
// On one machine and kernel tier a token's output has the same bits however it
// was batched, chunked, cached or forked. A step that fails or is aborted
// changes no sequence.
package actors

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/blockpool"
	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages/private"
)

// Runtime is a running cache.
type Runtime struct {
	layers  []layer
	plan    *kind.Plan
	config  Config
	kernels asm.Kernels
	workers *Workers
	layout  archive.Layout
	disk    *diskCache // nil without a CacheDir

	self, pool peer
	sequences  sync.Map  // a *Sequence that does not own it, by the id of its PID
	operators  sync.Pool // of *attention.Operator

	zeros func() []byte // a new sequence's state, in any group

	// sweeping admits one edit or survey of all sequences at a time; two would wait for each other.
	sweeping sync.Mutex
	// borrowing is locked while blocks are copied out for the disk. Whoever is
	// short of memory takes it, to find them all back.
	borrowing sync.Mutex

	// mapped is read-locked while block memory is touched, so that closing
	// never unmaps it under a worker.
	mapped   sync.RWMutex
	closing  chan struct{}
	closed   chan struct{}
	closeErr error
}

// Start starts a runtime. Close it when done.
func Start(config Config) (*Runtime, error) {
	layers, plan, err := config.arrange()
	if err != nil {
		return nil, err
	}
	kernels, err := asm.Select(config.Kernels)
	if err != nil {
		return nil, err
	}
	if shared := config.SharedWorkers; shared != nil && config.Workers != 0 && config.Workers != len(shared.seats) {
		return nil, fmt.Errorf("%d workers are asked for, but the shared ones are %d", config.Workers, len(shared.seats))
	}
	if err := checkWorkerCount(config.Workers); err != nil {
		return nil, err
	}
	config.Layers, config.Kernels = slices.Clone(config.Layers), kernels.Tier()
	rt := &Runtime{
		layers: layers, plan: plan, config: config, kernels: kernels, workers: config.SharedWorkers,
		layout: layoutOf(&config, layers, plan), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	rt.zeros = sync.OnceValue(rt.zeroState)
	rt.operators.New = func() any { return attention.NewOperator(kernels) }
	var offered chan struct{}
	if config.CacheDir != "" {
		if rt.disk, err = openDiskCache(rt, &config); err != nil {
			return nil, err
		}
		offered = rt.disk.offered
	}
	pool, err := blockpool.New(plan, config.Memory, offered)
	if err != nil {
		return nil, err
	}

	system, leave := host(config.System, config.Logger)
	ownWorkers := rt.workers == nil
	if ownWorkers {
		rt.workers = startWorkers(config.Workers, system, func() {})
	}
	supervise(rt, system, pool, func() {
		if ownWorkers {
			rt.workers.Close()
		}
		rt.closeErr = pool.Unmap()
		leave()
	})
	if rt.disk != nil {
		go rt.disk.run()
	}
	return rt, nil
}

// Close stops every actor and unmaps the cache, after the tasks that are
// running. Calls that come later return an error. It must not be called from
// within Step.Parallel, whose workers it waits for.
//
// With a CacheDir it first spends up to five seconds on saving what is left.
func (rt *Runtime) Close() error {
	if rt.disk != nil {
		rt.closeAll(nil)
		rt.disk.finish()
	}
	if !isClosed(rt.closing) {
		rt.self.root.Stop(rt.self.pid)
	}
	<-rt.closed
	return rt.closeErr
}

// PID returns the actor that takes the messages for the runtime, such as messages.Open.
func (rt *Runtime) PID() *actor.PID { return rt.self.pid }

// Workers returns the attention actors. Unless they are its SharedWorkers, they
// are the runtime's to close, and end with it.
func (rt *Runtime) Workers() *Workers { return rt.workers }

// Bytes returns the most of the budget that a sequence takes on its own while it
// grows to n tokens one at a time. With windows, longer steps need more while they last.
func (rt *Runtime) Bytes(n int) int64 { return rt.plan.Bytes(n) }

// LeastBytes is Bytes if eviction takes all that it may.
func (rt *Runtime) LeastBytes(n int) int64 { return rt.plan.LeastBytes(n) }

// Capacity returns the most tokens that one sequence can reach without eviction.
func (rt *Runtime) Capacity() int { return rt.fit(0, rt.config.Memory) }

// fit returns by how many tokens so many bytes let a sequence grow.
func (rt *Runtime) fit(length int, bytes int64) int {
	const beyondAnyModel = 1 << 30
	length = min(length, beyondAnyModel)
	return sort.Search(beyondAnyModel, func(n int) bool { return rt.Bytes(length+n+1)-rt.Bytes(length) > bytes })
}

// touch runs use while block memory is sure to stay mapped.
func (rt *Runtime) touch(use func() error) error {
	rt.mapped.RLock()
	defer rt.mapped.RUnlock()
	if isClosed(rt.closing) {
		return rt.self.errClosed()
	}
	return use()
}

// alive returns why no more work should be begun, if there is a reason.
func (rt *Runtime) alive(ctx context.Context) error {
	if isClosed(rt.closing) {
		return rt.self.errClosed()
	}
	return ctx.Err()
}

func (rt *Runtime) endLease(holder *private.Holder) { holder.EndLease(rt.pool.root, rt.pool.pid) }
