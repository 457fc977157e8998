package private

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// Holder stands for a sequence in the pool's ledger. Its actor has a lease on
// it, and so has each step that it is in. The blocks come back when the last
// lease ends, so workers never touch a reused block, whoever crashed.
type Holder struct {
	// Number counts the runtime's sequences from 1. It is set before the actor starts.
	Number int
	// Holed says that the sequence has holes, so that compacting it may help.
	Holed atomic.Bool
	// Bloated says that holes make a window hold more blocks than it should, so
	// that the step which has just committed must compact it.
	Bloated atomic.Bool
	// Overgrown says that it is beyond its budget, so that the step which has just
	// committed must ask the policy. If that fails, the next step must.
	Overgrown atomic.Bool

	leases atomic.Int32
	gone   chan struct{}
}

// NewHolder returns a holder with its actor's lease.
func NewHolder() *Holder {
	h := &Holder{gone: make(chan struct{})}
	h.leases.Store(1)
	return h
}

// Lease takes a lease, unless the last one has ended.
func (h *Holder) Lease() bool {
	for n := h.leases.Load(); n > 0; n = h.leases.Load() {
		if h.leases.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// EndLease ends a lease, and tells the pool if it was the last.
func (h *Holder) EndLease(ctx actor.SenderContext, pool *actor.PID) {
	if h.leases.Add(-1) == 0 {
		ctx.Send(pool, &Release{Holder: h})
	}
}

// MarkGone closes Gone.
func (h *Holder) MarkGone() { close(h.gone) }

// Gone is closed once the sequence answers no more.
func (h *Holder) Gone() <-chan struct{} { return h.gone }
