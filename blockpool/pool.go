package blockpool

import (
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Pool is the pool actor's state. It is single-threaded.
//
// A block is free, held by accounts, or evictable: held by nobody, but kept in the
// prefix index until its memory is needed.
type Pool struct {
	plan      *layout.Plan
	memory    *memory
	blocks    []*block // by id
	freeIDs   []private.BlockID
	accounts  map[*private.Holder]*account
	withHoles map[*private.Holder]bool
	index     index
	writeBack writeBack
	crash     *messages.PanicError

	queues []queues // by group
	clock  int64    // counts the blocks that have been queued
	ended  int64    // counts the sequences that have ended

	groups    []messages.GroupStats
	sequences int

	promptTokens, reusedTokens, sparseTokens int64
}

// New reserves address space for a pool with a budget in bytes. If published is
// not nil, it is signalled when there are blocks to write back.
func New(plan *layout.Plan, budget int64, published chan<- struct{}) (*Pool, error) {
	memory, err := newMemory(plan.All(), budget)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		plan: plan, memory: memory, writeBack: writeBack{wake: published},
		accounts: map[*private.Holder]*account{}, withHoles: map[*private.Holder]bool{},
		index: index{
			groups: len(plan.All()), blockSize: plan.BlockSize, roots: map[string]*node{}, ends: map[[32]byte]int{},
		},
	}
	for g, group := range plan.All() {
		stats := messages.GroupStats{Name: group.Name, Layers: group.Layers, BlockBytes: group.BlockBytes}
		if g >= len(plan.Groups) && plan.MaxStateBlocks < layout.Unbounded {
			stats.Cap = plan.MaxStateBlocks
		}
		p.groups = append(p.groups, stats)
	}
	p.queues = make([]queues, len(p.groups))
	return p, nil
}

// Unmap gives up all block memory. The actor and every step must have ended.
func (p *Pool) Unmap() error { return p.memory.release() }
