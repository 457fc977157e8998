package private

import "sync/atomic"

// Holder is whoever holds blocks in the pool's ledger: a sequence, a pin, a snapshot or a load.
// A sequence's actor has a lease on its holder, and so has each step that it is in. The blocks
// come back when the last lease ends, so workers never touch a reused block, whoever has crashed.
type Holder struct {
	// These are a sequence's. They are set before its actor starts.
	Actor  Peer
	Number int // counts the runtime's sequences from 1

	leases atomic.Int32
}

// NewHolder returns a holder with one lease.
func NewHolder() *Holder {
	h := &Holder{}
	h.leases.Store(1)
	return h
}

// Lease takes a lease, and reports whether it could: not after the last one has ended.
func (h *Holder) Lease() bool {
	for n := h.leases.Load(); n > 0; n = h.leases.Load() {
		if h.leases.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// EndLease ends a lease, and tells the pool if it was the last.
func (h *Holder) EndLease(pool Peer) {
	if left := h.leases.Add(-1); left == 0 {
		pool.Send(&Release{Holder: h})
	}
}
