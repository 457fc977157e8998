package blockpool

import "github.com/quire/quire/messages/private"

// block is the pool's record of one physical block in use.
type block struct {
	id    private.BlockID
	group int
	page  page
	salt  string // of the sequence that it was allocated for
	refs  int    // entries in block tables; one sequence may have several

	// Several sequences may read the head of a block while one appends to it.
	// These are the readers, with the slots that they see. Any other holder sees,
	// or may write, all of it.
	readers map[*account]int

	node   *node // in the prefix index, if published
	saving bool  // write-back is copying it, so its memory cannot be reused

	// These are set while it is evictable.
	older, newer *block
	priority     private.Priority
	queuedAt     int64 // Pool.clock when it was queued
	endedBefore  int64 // Pool.ended when it was queued
}

func (b *block) bytes() int64 { return int64(len(b.page.memory)) }

// inUse is false for a free block, and for one that only write-back keeps.
func (b *block) inUse() bool { return b != nil && (b.refs > 0 || b.node != nil) }

func (b *block) evictable() bool { return b.refs == 0 && b.node != nil }

// allSlots is the slot count that stands for a whole block.
const allSlots = 0

// setVisible records how many leading slots an account sees.
func (b *block) setVisible(a *account, slots int) {
	if slots == allSlots || a.holds[b] != 1 {
		delete(b.readers, a)
		return
	}
	if b.readers == nil {
		b.readers = map[*account]int{}
	}
	b.readers[a] = slots
}

// exclusive reports whether an account may overwrite the block from a slot on: it holds the block once,
// and no other holder sees those slots.
func (b *block) exclusive(a *account, slot int) bool {
	others := len(b.readers)
	if _, reads := b.readers[a]; reads {
		others--
	}
	if others != b.refs-1 { // Somebody sees all of it. Testing that first keeps many forks from costing n².
		return false
	}
	for reader, slots := range b.readers {
		if reader != a && slots > slot {
			return false
		}
	}
	return true
}

// allocate returns a block that nobody holds yet. The budget must have room.
func (p *Pool) allocate(group int, salt string) (*block, error) {
	page, err := p.memory.take(group)
	if err != nil {
		return nil, err
	}
	b := &block{id: private.BlockID(len(p.blocks)), group: group, page: page, salt: salt}
	if last := len(p.freeIDs) - 1; last >= 0 {
		b.id = p.freeIDs[last]
		p.freeIDs = p.freeIDs[:last]
	} else {
		p.blocks = append(p.blocks, nil)
	}
	p.blocks[b.id] = b
	return b, nil
}

// free frees a block that is neither held nor queued. One that is being saved only leaves the index;
// endWriteBack frees its memory.
func (p *Pool) free(b *block) {
	p.index.detach(b)
	if b.saving {
		return
	}
	p.memory.put(b.group, b.page)
	p.blocks[b.id] = nil
	p.freeIDs = append(p.freeIDs, b.id)
}
