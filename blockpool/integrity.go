package blockpool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// assertIntegrity panics in a race build if the pool is idle and breaks an invariant.
func (p *Pool) assertIntegrity() {
	if race.Enabled && p.sequences == 0 {
		if err := p.checkIntegrity(); err != nil {
			panic(err)
		}
	}
}

// checkIntegrity returns the first invariant that the pool breaks, or nil. It visits every block and
// node, so only tests and race builds call it.
func (p *Pool) checkIntegrity() error {
	return cmp.Or(p.checkLedger(), p.checkTotals(), p.checkQueues(), p.checkIndex())
}

// checkLedger checks that the accounts and the blocks agree on who holds what.
func (p *Pool) checkLedger() error {
	refs := map[*block]int{}
	for _, a := range p.accounts {
		for b, entries := range a.holds {
			if p.blocks[b.id] != b {
				return fmt.Errorf("block %d is held, but has been freed", b.id)
			}
			refs[b] += entries
		}
	}
	for _, b := range p.allocated() {
		switch {
		case b.refs != refs[b]:
			return fmt.Errorf("block %d counts %d references, but the accounts have %d", b.id, b.refs, refs[b])
		case b.saving != slices.Contains(p.writeBack.blocks, b):
			return fmt.Errorf("block %d and write-back disagree on whether it is being saved", b.id)
		case !b.inUse() && !b.saving:
			return fmt.Errorf("block %d has leaked: it is not held, cached or being saved", b.id)
		}
		for reader := range b.readers {
			if reader.holds[b] != 1 {
				return fmt.Errorf("a reader of block %d holds it %d times", b.id, reader.holds[b])
			}
		}
	}
	return nil
}

// checkTotals checks the counters and the memory against the blocks, the budget and the cap on state.
func (p *Pool) checkTotals() error {
	blocks := p.allocated()
	counted := make([]messages.GroupStats, len(p.groups))
	var bytes int64
	for _, b := range blocks {
		bytes += b.bytes()
		counted[b.group].Held += min(b.refs, 1)
		if b.refs > 1 {
			counted[b.group].Shared++
		} else if b.evictable() {
			counted[b.group].Evictable++
		}
	}
	for g, group := range p.groups {
		switch c := counted[g]; {
		case c.Held != group.Held || c.Shared != group.Shared || c.Evictable != group.Evictable:
			return fmt.Errorf("group %d has %d held, %d shared and %d evictable blocks, but counts %+v",
				g, c.Held, c.Shared, c.Evictable, group)
		case group.Cap > 0 && c.Held+c.Evictable > group.Cap:
			return fmt.Errorf("group %d has %d blocks, past its cap of %d", g, c.Held+c.Evictable, group.Cap)
		}
	}
	switch free := p.memory.free(); {
	case free < 0 || bytes+free != p.memory.budget:
		return fmt.Errorf("blocks take %d bytes and %d are free, but the budget is %d", bytes, free, p.memory.budget)
	case len(blocks)+len(p.freeIDs) != len(p.blocks):
		return fmt.Errorf("of %d block ids %d are in use and %d free", len(p.blocks), len(blocks), len(p.freeIDs))
	}
	return nil
}

// checkQueues checks that the eviction queues hold exactly the evictable blocks, from the oldest on.
func (p *Pool) checkQueues() error {
	for g := range p.queues {
		queued := 0
		for priority, q := range p.queues[g] {
			var previous *block
			var bytes int64
			for b := q.oldest; b != nil; previous, b = b, b.newer {
				belongs := b.evictable() && b.group == g && b.priority == private.Priority(priority)
				if !belongs || b.older != previous || previous != nil && isOlder(b, previous) {
					return fmt.Errorf("block %d is in the wrong eviction queue, or out of order", b.id)
				}
				bytes += b.bytes()
				queued++
			}
			if q.newest != previous || q.bytes != bytes {
				return fmt.Errorf("eviction queue %d of group %d has the wrong end or size", priority, g)
			}
		}
		if queued != p.groups[g].Evictable {
			return fmt.Errorf("group %d has %d evictable blocks, but %d are queued", g, p.groups[g].Evictable, queued)
		}
	}
	return nil
}

// checkIndex checks that the prefix index has exactly the published blocks, the accounts' paths and the ends.
func (p *Pool) checkIndex() error {
	pathEnds := map[*node]int{}
	for _, a := range p.accounts {
		if a.pathEnd != nil {
			pathEnds[a.pathEnd]++
		}
	}
	indexed := map[*block]*node{}
	ends := map[[32]byte]int{}
	for nodes := slices.Collect(maps.Values(p.index.roots)); len(nodes) > 0; nodes = nodes[1:] {
		n := nodes[0]
		if err := n.checkIntegrity(pathEnds[n]); err != nil {
			return fmt.Errorf("a node at logical block %d %w", n.logical(), err)
		}
		delete(pathEnds, n)
		for _, b := range slices.Concat(n.copies...) {
			indexed[b] = n
		}
		for _, e := range n.ends {
			ends[e.digest]++
		}
		nodes = append(append(nodes, n.children...), n.checkpoints...)
	}
	for _, b := range p.allocated() {
		if b.node != indexed[b] {
			return fmt.Errorf("block %d and the index disagree on its node", b.id)
		}
		delete(indexed, b)
	}
	switch {
	case len(indexed) > 0:
		return fmt.Errorf("the index has %d blocks that were freed", len(indexed))
	case len(pathEnds) > 0:
		return fmt.Errorf("%d paths end outside the index", len(pathEnds))
	case !maps.Equal(ends, p.index.ends):
		return fmt.Errorf("the index miscounts the %d ends of its nodes", len(ends))
	}
	return nil
}

// checkIntegrity checks one node, at which pathEnds accounts' paths end.
func (n *node) checkIntegrity(pathEnds int) error {
	byTokens := func(a, b *node) int { return private.Compare(a.tokens, b.tokens) }
	redundant := func(copies []*block) bool {
		return len(copies) > 1 && slices.ContainsFunc(copies, (*block).evictable)
	}
	switch {
	case n.pathEnds != pathEnds:
		return fmt.Errorf("counts %d paths that end there, but %d do", n.pathEnds, pathEnds)
	case len(n.children)+len(n.checkpoints)+n.pathEnds == 0 && !n.hasBlocks():
		return errors.New("leads to nothing")
	case !slices.IsSortedFunc(n.children, byTokens) || !slices.IsSortedFunc(n.checkpoints, byTokens):
		return errors.New("has its children out of order")
	case slices.ContainsFunc(n.copies, redundant):
		return errors.New("caches a block of which it has another copy")
	}
	return nil
}

// allocated returns the blocks that are not free.
func (p *Pool) allocated() []*block {
	return slices.DeleteFunc(slices.Clone(p.blocks), func(b *block) bool { return b == nil })
}
