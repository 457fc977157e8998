package messages

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// This file has what the runtime's own actors say to each other. Callers have
// no use for it, and it may change in any release.

// Holder stands for a sequence in the pool's ledger. Its actor has a lease on
// it, and so has each step that it is in. The blocks come back when the last
// lease ends, so workers never touch a reused block, whoever crashed.
type Holder struct {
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

// Retire ends the actor's own lease and closes Gone.
func (h *Holder) Retire(ctx actor.SenderContext, pool *actor.PID) {
	h.EndLease(ctx, pool)
	close(h.gone)
}

// Gone is closed once the sequence answers no more.
func (h *Holder) Gone() <-chan struct{} { return h.gone }

// BlockID names a block to the pool.
type BlockID int32

// Table is a list of one group's blocks.
type Table struct {
	IDs    []BlockID
	Memory [][]byte
}

// Spawn asks the runtime to start a sequence actor for Caller.
type Spawn struct {
	Holder *Holder
	Props  *actor.Props
	Caller Caller
	// Ready is the answer, but for the PID, if it is known already. Otherwise the
	// new actor answers.
	Ready *Opened
}

// From a step to a sequence: one Prepare, and if that succeeds one Settle.
type (
	// Prepare marks a sequence as busy. The answer is Prepared.
	Prepare struct{ Tokens int }

	// Prepared is a read-only view of a sequence, and what it lacks.
	Prepared struct {
		Length int
		Tables []Table // by group
		Needs  []Need  // by group, or nil if it has the room
	}

	// Settle appends tokens, none for an abort, and hands over the grants. The answer is Done.
	Settle struct {
		Tokens []int32
		Grants []Grant
	}
)

// Need is what a sequence lacks in one group.
type Need struct {
	Blocks int
	// With Slot above 0, it wants to write block Tail from that slot on, and
	// does not know whether others see those slots.
	Tail BlockID
	Slot int
}

// Grant answers a Need.
type Grant struct {
	Table
	// Copied says that the first block replaces the tail, whose slots the step
	// copies into it. Otherwise the tail may be written in place.
	Copied bool
}

// To the pool.
type (
	// Match opens an account, holding the longest cached prefix. The answer is Matched.
	Match struct {
		Holder *Holder
		Prompt Prompt
	}

	// Matched is a cached prefix.
	Matched struct {
		Length int
		Tables []Table
	}

	// Share opens an account that holds what another does.
	Share struct {
		From, To *Holder
		Length   int
		Tables   [][]BlockID
	}

	// Reserve asks for all that a step needs. The answer is Reserved.
	Reserve struct {
		Holders []*Holder
		Needs   [][]Need // by holder and group
	}

	// Reserved has the blocks that were credited to the holders.
	Reserved struct {
		Grants [][]Grant // by holder and group
	}

	// Publish enters blocks into the prefix index, the last of which may be partial.
	Publish struct {
		Holder *Holder
		First  int // the first block's place in the tables
		Tokens []int32
		Tables [][]BlockID // by group, from First on
	}

	// Return gives some blocks back.
	Return struct {
		Holder *Holder
		Blocks []BlockID
	}

	// Release closes an account and gives all its blocks back.
	Release struct{ Holder *Holder }
)

// IgnoreDeadLetterLogging keeps quiet about sequences that outlive a closing pool.
func (*Release) IgnoreDeadLetterLogging() {}

// Invite asks an attention actor to help with a step.
type Invite struct {
	// Join works in the given seat until the step has nothing more to do, or has
	// a pause while other invitations wait.
	Join func(seat int)
}
