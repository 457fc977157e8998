package blockpool

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// block is the pool's record of one block in use.
type block struct {
	id    private.BlockID
	group int
	page  page
	salt  string // of the sequence that it was allocated for
	refs  int    // places in tables; a sequence may have several

	// Several sequences may read the head of a block while one appends to it.
	// These are the readers, with the slots that they see. Any other holder sees,
	// or may write, all of it.
	readers map[*account]int

	node *node // in the prefix index, if published
	lent bool  // being saved, so that its memory cannot be reused

	// If it is evictable:
	older, newer          *block
	worth                 private.Worth
	queuedAt, endedBefore int64 // the pool's clock and count of ended sequences then
}

func (b *block) bytes() int64 { return int64(len(b.page.memory)) }

// see records that an account sees all of a block, or with slots above 0 only so many.
func (b *block) see(a *account, slots int) {
	if slots == 0 || a.holds[b] != 1 {
		delete(b.readers, a)
		return
	}
	if b.readers == nil {
		b.readers = map[*account]int{}
	}
	b.readers[a] = slots
}

// exclusive reports whether the account alone sees the slots from one on, and in one place.
func (b *block) exclusive(a *account, slot int) bool {
	others := len(b.readers)
	if _, reads := b.readers[a]; reads {
		others--
	}
	if others != b.refs-1 { // Somebody sees all of it. This spares a crowd from being counted for each of its members.
		return false
	}
	for reader, slots := range b.readers {
		if reader != a && slots > slot {
			return false
		}
	}
	return true
}

// account is what one sequence holds.
type account struct {
	holds  map[*block]int
	errand bool // not a sequence's
	salt   string
	keys   []messages.Key
	path   []*node // the index node of each published block
	pinned *node   // the last of those
}

func (p *Pool) open(holder *private.Holder, salt string, keys []messages.Key, errand bool) *account {
	a := &account{holds: map[*block]int{}, errand: errand, salt: salt, keys: keys}
	if p.accounts[holder] = a; !errand {
		p.sequences++
	}
	return a
}

// hold credits a block to an account.
func (p *Pool) hold(a *account, b *block) {
	group := &p.groups[b.group]
	if b.refs++; b.refs == 1 {
		if group.Held++; b.node != nil {
			p.unqueue(b)
		}
	} else if b.refs == 2 {
		group.Shared++
	}
	if a.holds[b]++; a.holds[b] > 1 {
		b.see(a, 0)
	}
}

// holdTable credits the blocks of a table of so many tokens.
func (p *Pool) holdTable(a *account, table []private.BlockID, tokens int) {
	for place, id := range table {
		if id == private.NoBlock {
			continue
		}
		if p.hold(a, p.blocks[id]); place == tokens/p.plan.BlockSize {
			p.blocks[id].see(a, tokens%p.plan.BlockSize)
		}
	}
}

func (p *Pool) share(m *private.Share) {
	if like := p.accounts[m.Like]; like != nil {
		// A pin needs the path too: where a window sees nothing, no block keeps it in the index.
		p.index.follow(p.open(m.To, like.salt, like.keys, m.Errand), slices.Clone(like.path))
	}
	for _, table := range m.Tables {
		p.holdTable(p.accounts[m.To], table, m.Length)
	}
}

func (p *Pool) narrow(m *private.Narrow) {
	for _, id := range m.Blocks {
		p.blocks[id].see(p.accounts[m.Holder], m.Slots)
	}
}

func (p *Pool) giveBack(m *private.Return) {
	blocks := make([]*block, len(m.Blocks))
	for i, id := range m.Blocks {
		if blocks[i] = p.blocks[id]; m.Lost {
			p.groups[blocks[i].group].Lost++
		}
	}
	p.drop(p.accounts[m.Holder], blocks, m.Worth)
}

func (p *Pool) release(holder *private.Holder) {
	a := p.accounts[holder]
	if a == nil { // A sequence may end before it is matched.
		return
	}
	var blocks []*block
	for b, places := range a.holds {
		for range places {
			blocks = append(blocks, b)
		}
	}
	p.drop(a, blocks, private.Lasting)
	p.index.follow(a, nil)
	if delete(p.accounts, holder); !a.errand {
		p.sequences, p.ended = p.sequences-1, p.ended+1
	}
}

// drop takes blocks from an account, the deepest first. Whoever holds a block of
// a full layer holds those before it, so the eviction order has tails before heads.
// State comes after the keys and values of its place, so it lasts as long as they do.
func (p *Pool) drop(a *account, blocks []*block, worth private.Worth) {
	slices.SortFunc(blocks, func(x, y *block) int {
		return cmp.Or(cmp.Compare(y.node.place(), x.node.place()), cmp.Compare(x.group, y.group), cmp.Compare(y.id, x.id))
	})
	if worth != private.Lasting { // Of checkpoints on the way, the later ones save more.
		slices.Reverse(blocks)
	}
	for _, b := range blocks {
		if a.holds[b] == 0 {
			panic(fmt.Sprintf("block %d was returned by a sequence that does not hold it", b.id))
		}
		if a.holds[b]--; a.holds[b] == 0 {
			delete(a.holds, b)
			b.see(a, 0)
		}
		group := &p.groups[b.group]
		if b.refs--; b.refs == 1 {
			group.Shared--
		} else if b.refs == 0 {
			if group.Held--; b.node != nil && len(b.node.copies[b.group]) == 1 {
				p.queue(b, worth)
			} else {
				p.free(b)
			}
		}
	}
}

// allocate returns a block that nobody holds yet. The budget must have room.
func (p *Pool) allocate(group int, salt string) (*block, error) {
	page, err := p.memory.take(group)
	if err != nil {
		return nil, err
	}
	b := &block{id: private.BlockID(len(p.blocks)), group: group, page: page, salt: salt}
	if n := len(p.spareIDs); n > 0 {
		b.id, p.spareIDs = p.spareIDs[n-1], p.spareIDs[:n-1]
	} else {
		p.blocks = append(p.blocks, nil)
	}
	p.blocks[b.id] = b
	return b, nil
}

// free frees a block that is neither held nor queued. A lent one follows when it comes back.
func (p *Pool) free(b *block) {
	if p.index.detach(b); !b.lent {
		p.memory.put(b.group, b.page)
		p.blocks[b.id], p.spareIDs = nil, append(p.spareIDs, b.id)
	}
}
