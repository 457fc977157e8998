package blockpool

import (
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Pool is the pool actor's state. It is single-threaded.
//
// A block is free, held by accounts, or evictable: held by nobody, but in the
// prefix index and so worth keeping until its memory is needed.
type Pool struct {
	plan         *kind.Plan
	memory       *memory
	blocks       []*block // by id
	spareIDs     []private.BlockID
	accounts     map[*private.Holder]*account
	index        index
	queues       [][worths]queue // by group
	clock, ended int64
	loan         loan
	crash        *messages.PanicError

	groups    []messages.GroupStats
	sequences int

	promptTokens, reusedTokens, sparseTokens int64
}

// New reserves address space for a pool with a budget in bytes. If offered is
// not nil, it is signalled when there are blocks to Borrow.
func New(plan *kind.Plan, budget int64, offered chan<- struct{}) (*Pool, error) {
	memory, err := newMemory(plan.All(), budget)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		plan: plan, memory: memory, loan: loan{offered: offered},
		accounts: map[*private.Holder]*account{},
		index:    index{groups: len(plan.All()), roots: map[string]*node{}, ends: map[[32]byte]int{}},
	}
	for _, group := range plan.All() {
		p.groups = append(p.groups, messages.GroupStats{Name: group.Name, Layers: group.Layers, BlockBytes: group.BlockBytes})
	}
	for g := len(plan.Groups); g < len(p.groups) && plan.MaxStateBlocks < kind.Uncapped; g++ {
		p.groups[g].Cap = plan.MaxStateBlocks
	}
	p.queues = make([][worths]queue, len(p.groups))
	return p, nil
}

// Unmap gives up all block memory. The actor and every step must have ended.
func (p *Pool) Unmap() error { return p.memory.release() }
