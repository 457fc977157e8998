package blockpool

import (
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

// Pool is the pool actor's state. It is single-threaded.
//
// A block is free, held by accounts, or evictable: held by nobody, but in the
// prefix index and so worth keeping until its memory is needed.
type Pool struct {
	plan     *kind.Plan
	memory   *memory
	blocks   []*block // by id
	spareIDs []messages.BlockID
	accounts map[*messages.Holder]*account
	index    index
	order    evictionOrder
	held     int64 // bytes

	promptTokens, reusedTokens, evictedBlocks int64
}

// New reserves address space for a pool with a budget in bytes.
func New(plan *kind.Plan, budget int64) (*Pool, error) {
	memory, err := newMemory(plan.Groups, budget)
	if err != nil {
		return nil, err
	}
	return &Pool{
		plan: plan, memory: memory,
		accounts: map[*messages.Holder]*account{},
		index:    index{groups: len(plan.Groups), roots: map[string]*node{}},
	}, nil
}

// Unmap gives up all block memory. The actor and every step must have ended.
func (p *Pool) Unmap() error { return p.memory.release() }

func (p *Pool) stats() *messages.Stats {
	return &messages.Stats{
		Budget: p.memory.budget, Free: p.memory.free(), Evictable: p.order.bytes, Held: p.held,
		Sequences: len(p.accounts), PromptTokens: p.promptTokens, ReusedTokens: p.reusedTokens,
		EvictedBlocks: p.evictedBlocks,
	}
}
