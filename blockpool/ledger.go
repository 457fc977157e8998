package blockpool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/quire/quire/messages"
)

// block is the pool's record of one block in use.
type block struct {
	id    messages.BlockID
	group int
	page  page
	refs  int

	// Several sequences may read the head of a block while one appends to it.
	writer *account // that one, if any
	shared int      // slots that were shown to accounts other than the writer

	node         *node  // in the prefix index, if published
	older, newer *block // in the eviction order, if evictable
}

func (b *block) bytes() int64 { return int64(len(b.page.memory)) }

// account is what one sequence holds.
type account struct {
	holds map[*block]struct{}
	salt  string
	keys  []messages.Key
	path  []*node // the index node of each published block
}

func (p *Pool) open(holder *messages.Holder, salt string, keys []messages.Key) *account {
	a := &account{holds: map[*block]struct{}{}, salt: salt, keys: keys}
	p.accounts[holder] = a
	return a
}

// hold credits a block to an account that reads its first slots.
func (p *Pool) hold(a *account, b *block, slots int) {
	if b.refs == 0 {
		if b.node != nil {
			p.order.remove(b)
		}
		p.held += b.bytes()
	}
	b.refs++
	b.shared = max(b.shared, slots)
	a.holds[b] = struct{}{}
}

// slots returns how many of n tokens lie in the block at a place in the table.
func (p *Pool) slots(n, place int) int { return min(n-place*p.plan.BlockSize, p.plan.BlockSize) }

func (p *Pool) share(m *messages.Share) {
	from := p.accounts[m.From]
	to := p.open(m.To, from.salt, from.keys)
	to.path = slices.Clone(from.path)
	for _, table := range m.Tables {
		for place, id := range table {
			p.hold(to, p.blocks[id], p.slots(m.Length, place))
		}
	}
}

func (p *Pool) giveBack(m *messages.Return) {
	blocks := make([]*block, len(m.Blocks))
	for i, id := range m.Blocks {
		blocks[i] = p.blocks[id]
	}
	p.drop(p.accounts[m.Holder], blocks)
}

func (p *Pool) release(holder *messages.Holder) {
	if a := p.accounts[holder]; a != nil { // A sequence may end before it is matched.
		p.drop(a, slices.Collect(maps.Keys(a.holds)))
		delete(p.accounts, holder)
	}
}

// drop takes blocks from an account, the deepest first. Whoever holds a block
// holds those before it, so the eviction order has tails before heads.
func (p *Pool) drop(a *account, blocks []*block) {
	slices.SortFunc(blocks, func(x, y *block) int {
		return cmp.Or(cmp.Compare(y.node.place(), x.node.place()), cmp.Compare(x.id, y.id))
	})
	for _, b := range blocks {
		if _, ok := a.holds[b]; !ok {
			panic(fmt.Sprintf("block %d was returned by a sequence that does not hold it", b.id))
		}
		delete(a.holds, b)
		if b.writer == a {
			b.writer = nil
		}
		if b.refs--; b.refs > 0 {
			continue
		}
		p.held -= b.bytes()
		b.shared = 0
		if b.node != nil && len(b.node.copies[b.group]) == 1 {
			p.order.push(b)
		} else {
			p.free(b)
		}
	}
}

// allocate returns a block that nobody holds yet. The budget must have room.
func (p *Pool) allocate(group int) (*block, error) {
	page, err := p.memory.take(group)
	if err != nil {
		return nil, err
	}
	b := &block{id: messages.BlockID(len(p.blocks)), group: group, page: page}
	if n := len(p.spareIDs); n > 0 {
		b.id, p.spareIDs = p.spareIDs[n-1], p.spareIDs[:n-1]
	} else {
		p.blocks = append(p.blocks, nil)
	}
	p.blocks[b.id] = b
	return b, nil
}

func (p *Pool) free(b *block) {
	p.index.detach(b)
	p.memory.put(b.group, b.page)
	p.blocks[b.id], p.spareIDs = nil, append(p.spareIDs, b.id)
}

func appendBlock(t *messages.Table, b *block) {
	t.IDs, t.Memory = append(t.IDs, b.id), append(t.Memory, b.page.memory)
}
