package blockpool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// account is the ledger's entry for one holder: a sequence, a pin, a snapshot or a load.
type account struct {
	holds      map[*block]int // how many entries of its tables refer to each block
	isSequence bool
	salt       string
	keys       []messages.Key
	path       []*node // the index node of each published block
	pathEnd    *node   // the path's last node, which the account keeps from being pruned
	branches   []*node // the first branch points on the path
}

func (p *Pool) open(holder *private.Holder, salt string, keys []messages.Key, purpose private.Purpose) *account {
	a := &account{holds: map[*block]int{}, isSequence: purpose != private.NoSequence, salt: salt, keys: keys}
	p.accounts[holder] = a
	if a.isSequence {
		p.sequences++
	}
	return a
}

// hold credits a block to an account.
func (p *Pool) hold(a *account, b *block) {
	if b.evictable() {
		p.unqueue(b)
	}
	b.refs++
	switch b.refs {
	case 1:
		p.groups[b.group].Held++
	case 2:
		p.groups[b.group].Shared++
	}
	a.holds[b]++
	if a.holds[b] > 1 {
		b.setVisible(a, allSlots)
	}
}

// holdTable credits the blocks of a table that is filled up to a length.
func (p *Pool) holdTable(a *account, table []private.BlockID, length int) {
	for logical, id := range table {
		if id == private.NoBlock {
			continue
		}
		p.hold(a, p.blocks[id])
		if logical == length/p.plan.BlockSize {
			p.blocks[id].setVisible(a, length%p.plan.BlockSize)
		}
	}
}

func (p *Pool) share(m *private.Share) {
	if like := p.accounts[m.Like]; like != nil {
		a := p.open(m.To, like.salt, like.keys, m.Purpose)
		// A pin needs the path too: where a window sees nothing, no block keeps it in the index.
		p.index.setPath(a, slices.Clone(like.path))
		a.branches = slices.Clone(like.branches)
	}
	for _, table := range m.Tables {
		p.holdTable(p.accounts[m.To], table, m.Length)
	}
}

func (p *Pool) limitSlots(m *private.LimitSlots) {
	for _, id := range m.Blocks {
		p.blocks[id].setVisible(p.accounts[m.Holder], m.Slots)
	}
}

func (p *Pool) takeBack(m *private.Return) {
	a := p.accounts[m.Holder]
	blocks := make([]*block, len(m.Blocks))
	for i, id := range m.Blocks {
		blocks[i] = p.blocks[id]
		if m.Lost {
			p.groups[blocks[i].group].Lost++
		}
	}
	before := p.clock
	p.drop(a, blocks, m.Priority)
	if p.clock != before { // Some have become evictable, and must be evicted before the branch points' blocks.
		p.drop(a, p.holdBranches(a), private.Normal)
	}
}

func (p *Pool) release(holder *private.Holder) {
	a := p.accounts[holder]
	if a == nil { // A holder may end before it is matched.
		return
	}
	a.findBranches()
	p.holdBranches(a)
	var blocks []*block
	for b, entries := range a.holds {
		for range entries {
			blocks = append(blocks, b)
		}
	}
	p.drop(a, blocks, private.Normal)
	p.index.setPath(a, nil)
	delete(p.accounts, holder)
	delete(p.withHoles, holder)
	if a.isSequence {
		p.sequences--
		p.ended++
	}
}

// drop takes blocks from an account, the deepest first. Whoever holds a block of a full layer holds
// those before it, so the eviction order has tails before heads. State comes after the keys and
// values of its block, so it lasts as long as they do.
func (p *Pool) drop(a *account, blocks []*block, priority private.Priority) {
	slices.SortFunc(blocks, func(x, y *block) int {
		return cmp.Or(
			cmp.Compare(y.node.logical(), x.node.logical()), cmp.Compare(x.group, y.group), cmp.Compare(y.id, x.id))
	})
	if priority != private.Normal { // A later checkpoint saves more work, so it is evicted last.
		slices.Reverse(blocks)
	}
	for _, b := range blocks {
		p.dropOne(a, b, priority)
	}
}

func (p *Pool) dropOne(a *account, b *block, priority private.Priority) {
	if a.holds[b] == 0 {
		panic(fmt.Sprintf("block %d was returned by a sequence that does not hold it", b.id))
	}
	a.holds[b]--
	if a.holds[b] == 0 {
		delete(a.holds, b)
		delete(b.readers, a)
	}
	b.refs--
	switch b.refs {
	case 1:
		p.groups[b.group].Shared--
	case 0:
		p.groups[b.group].Held--
		if b.node != nil && len(b.node.copies[b.group]) == 1 {
			p.queue(b, priority)
		} else {
			p.free(b)
		}
	}
}

func (p *Pool) findShared(m *private.FindShared) *private.FoundShared {
	a := p.accounts[m.Holder]
	shared := make([]bool, m.Blocks)
	for _, table := range m.Tables {
		for logical, id := range table {
			if id != private.NoBlock && p.blocks[id].refs > a.holds[p.blocks[id]] {
				shared[logical] = true
			}
		}
	}
	return &private.FoundShared{Shared: shared}
}

func (p *Pool) setHoles(holder *private.Holder, holes bool) {
	if holes {
		p.withHoles[holder] = true
	} else {
		delete(p.withHoles, holder)
	}
}

func (p *Pool) listHoles() *private.WithHoles {
	byAge := func(a, b *private.Holder) int { return a.Number - b.Number }
	return &private.WithHoles{Sequences: slices.SortedFunc(maps.Keys(p.withHoles), byAge)}
}
