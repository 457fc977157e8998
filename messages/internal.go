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
	// Number counts the runtime's sequences from 1. It is set before the actor starts.
	Number int
	// Sparse says that the sequence has holes, so that compacting it may help.
	Sparse atomic.Bool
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

// BlockID names a block to the pool.
type BlockID int32

// NoBlock stands in a table for a block that was pruned or evicted, so that places never change.
const NoBlock BlockID = -1

// Table is a list of one group's blocks.
type Table struct {
	IDs    []BlockID
	Memory [][]byte
}

// Append adds a block.
func (t *Table) Append(id BlockID, memory []byte) {
	t.IDs, t.Memory = append(t.IDs, id), append(t.Memory, memory)
}

// Absent returns the places that have no block.
func (t *Table) Absent() (places []int) {
	for place, id := range t.IDs {
		if id == NoBlock {
			places = append(places, place)
		}
	}
	return places
}

// Content is what a sequence holds. The token with index i lies in slot
// i mod block size of the block at place i / block size, in every group. Each
// place has a token, and so has the last index.
type Content struct {
	Tokens []int32 // by index; those in no run are holes
	Runs   []Run
	Tables []Table // by group
	State  Table   // a block for each state group; none stands for zeros
	// Pristine is how many tokens are as an unedited prompt would have them.
	Pristine int
	// Gaps has, by group, the evicted places that later keys have yet to be rotated
	// over. It is replaced, never written.
	Gaps [][]int
}

// Run is tokens at consecutive indices and consecutive positions.
type Run struct {
	Index, Position, Count int
	// Turn is how far they have moved since their keys were last rotated.
	Turn int
}

// Spawn asks the runtime to start a sequence actor for Caller. It passes the
// message on to the actor once handles can be made for it.
type Spawn struct {
	Holder *Holder
	Props  *actor.Props
	Caller Caller
	// Ready is the answer, but for the request and the PID, if it is known already.
	// Otherwise the new actor answers.
	Ready *Opened
}

// From a step to a sequence: one Prepare, Tidy or Survey, and if that succeeds one Settle.
type (
	// Prepare marks a sequence as busy. The answer is Prepared.
	Prepare struct {
		Tokens              int
		Positions           []int
		Drafts, Checkpoints []int
	}

	// Tidy starts a step that appends nothing and compacts. As it is not the
	// owner's doing, requests wait for its end instead of being refused. The
	// answer is Prepared.
	Tidy struct{}

	// Survey is like Tidy, for a step that may evict.
	Survey struct{}

	// Prepared is a read-only view of a sequence, and what a step must do for it.
	Prepared struct {
		Length int      // index of the first new token
		Runs   []Run    // with the new tokens
		Tables []Table  // by group
		Needs  []Need   // by group, or nil if it needs nothing
		Moves  [][]Move // by group, or nil; to make, in order, before anything else

		// Seen has, by group, the places that the new tokens attend, if not all.
		Seen   [][]int
		Lag    int  // by how much rotation has lowered the new tokens' positions
		Scored int  // how many of the last of them the eviction policy scores
		Sparse bool // the prefill is sparse, and so not exact
		Survey *Surveyed

		State, Spare Table
		// Points are the counts of new tokens after which state is kept: first those
		// that must be, then the checkpoints for which there may be no room.
		Points []int
	}

	// Settle appends tokens, none for an abort, and hands over the grants. The answer is Done.
	Settle struct {
		Tokens []int32
		Grants []Grant
		Moved  bool        // the moves were made
		Scores [][]float32 // by group, for the slots seen
		Evict  [][]int     // after a Survey that was decided: by group, the places to give up
	}
)

// Surveyed is what eviction goes by.
type Surveyed struct {
	Label  string
	Shared []bool      // by place, under pressure
	Groups []Survivors // empty for one that does not evict
}

// Survivors is the places at which a group has a block, and the scores of their slots.
type Survivors struct {
	Places  []int
	Scores  []float64
	Queries []int
}

// TokenMoves returns the moves of any group: tokens change slots alike in all.
func (p *Prepared) TokenMoves() []Move {
	if p.Moves == nil {
		return nil
	}
	return p.Moves[0]
}

// StateBlocks returns the state for each point that has got one.
func (p *Prepared) StateBlocks(grants []Grant) (states []Table) {
	if len(p.Spare.IDs) > 0 {
		states = append(states, p.Spare)
	}
	if len(grants) <= len(p.Tables) {
		return states
	}
	for i := range grants[len(p.Tables)].IDs {
		var state Table
		for _, grant := range grants[len(p.Tables):] {
			state.Append(grant.IDs[i], grant.Memory[i])
		}
		states = append(states, state)
	}
	return states
}

// Move takes tokens from the blocks of the view to the granted ones, which may
// be the same, and rotates their keys. It stays within one block on either side.
type Move struct{ From, To, Count, Turn int }

// Need is what a sequence lacks in one group.
type Need struct {
	Blocks   int
	Optional int // more blocks, for checkpoints
	Rewrites []Rewrite
}

// Rewrite asks to write a block from a slot on. Others may see those slots.
type Rewrite struct {
	Place int
	Block BlockID
	Slot  int
}

// Grant answers a Need.
type Grant struct {
	Table
	// Copies has a block to take the place of each Rewrite's, or NoBlock if that
	// may be written in place.
	Copies Table
}

// To a sequence, for work that involves more than one.
type (
	// Snapshot asks for the tokens in a range, under a Holder of their own whose
	// lease the caller must end. The answer is Snapped.
	Snapshot struct{ Range Range }

	// Snapped is content that will not change while its lease lasts.
	Snapped struct {
		Content
		Prompt Prompt // the salt, keys and label
		Holder *Holder
	}

	// Paste inserts a snapshot's tokens. The answer is Done.
	Paste struct{ Content *Content }

	// Propose checks a removal, and holds back other requests until Decide. The
	// answer to both is Done.
	Propose struct{ Range Range }

	// Decide carries out or drops a proposal.
	Decide struct{ Apply bool }

	// Inspect asks for a copy of the committed state. The answer is Inspected.
	Inspect struct{}

	// Inspected has no lease: its blocks are names, not memory.
	Inspected struct {
		Content
		Spare       Table
		Description Description
	}

	// Sketch is Inspect with only the last so many tokens. The answer is Sketched.
	Sketch struct{ Tokens int }

	// Sketched has no lease either.
	Sketched struct {
		Number                  int
		Label                   string
		Length, Lowest, Highest int
		Blocks                  []BlockID
		Last                    []int32
	}
)

// Invite asks an attention actor to help with a step.
type Invite struct {
	// Join works in the given seat until the step has nothing more to do, or has
	// a pause while other invitations wait.
	Join func(seat int)
}
