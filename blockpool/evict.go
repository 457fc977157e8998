package blockpool

import (
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// queue lists the evictable blocks of one group and priority, from the least recently used on.
type queue struct {
	oldest, newest *block
	bytes          int64
}

// queues has a queue for each priority.
type queues [private.Unneeded + 1]queue

// resumePointGrace is how many sequences may end before a resume point ages like a periodic
// checkpoint. Until then periodic checkpoints are evicted before it, even newer ones.
const resumePointGrace = 2

func (p *Pool) queue(b *block, priority private.Priority) {
	q := &p.queues[b.group][priority]
	b.older = q.newest
	if b.older != nil {
		b.older.newer = b
	} else {
		q.oldest = b
	}
	q.newest = b
	q.bytes += b.bytes()
	p.clock++
	b.priority, b.queuedAt, b.endedBefore = priority, p.clock, p.ended
	p.groups[b.group].Evictable++
}

func (p *Pool) unqueue(b *block) {
	q := &p.queues[b.group][b.priority]
	if b.older != nil {
		b.older.newer = b.newer
	} else {
		q.oldest = b.newer
	}
	if b.newer != nil {
		b.newer.older = b.older
	} else {
		q.newest = b.older
	}
	b.older, b.newer = nil, nil
	q.bytes -= b.bytes()
	p.groups[b.group].Evictable--
}

// available returns the bytes that are free or can be freed at once.
func (p *Pool) available() int64 {
	bytes := p.memory.free()
	for g, group := range p.groups {
		bytes += int64(p.freeable(g)) * int64(group.BlockBytes)
	}
	return bytes
}

// freeable returns how many of a group's blocks eviction could free now. Those in write-back keep their memory.
func (p *Pool) freeable(group int) int {
	blocks := p.groups[group].Evictable
	for _, b := range p.writeBack.blocks {
		if b.group == group && b.evictable() {
			blocks--
		}
	}
	return blocks
}

// evict frees blocks until the given bytes are free, or nothing is evictable.
func (p *Pool) evict(bytes int64) {
	for p.memory.free() < bytes {
		victim := p.nextVictim(p.queues)
		if victim == nil {
			return
		}
		p.evictBlock(victim)
	}
}

// nextVictim returns the block to evict next among some groups, or nil. Unneeded blocks go first, and then
// the least recently used. But one long prompt can fill the cache with checkpoints, so checkpoints go
// first while they take over a third of the evictable bytes.
func (p *Pool) nextVictim(groups []queues) *block {
	var all queues
	for g := range groups {
		for priority, q := range groups[g] {
			all[priority].bytes += q.bytes
			if isOlder(q.oldest, all[priority].oldest) {
				all[priority].oldest = q.oldest
			}
		}
	}
	if unneeded := all[private.Unneeded].oldest; unneeded != nil {
		return unneeded
	}

	checkpoint, resumePoint := all[private.Periodic].oldest, all[private.ResumePoint].oldest
	if isOlder(resumePoint, checkpoint) && (checkpoint == nil || p.ended-resumePoint.endedBefore > resumePointGrace) {
		checkpoint = resumePoint
	}
	normal := all[private.Normal]
	checkpointBytes := all[private.Periodic].bytes + all[private.ResumePoint].bytes
	if isOlder(checkpoint, normal.oldest) || 2*checkpointBytes > normal.bytes {
		return checkpoint
	}
	return normal.oldest
}

func isOlder(b, than *block) bool { return b != nil && (than == nil || b.queuedAt < than.queuedAt) }

func (p *Pool) evictBlock(b *block) {
	p.groups[b.group].Evictions++
	p.unqueue(b)
	p.free(b)
}

// purge evicts all that nobody holds under a salt, or under any.
func (p *Pool) purge(m *messages.Purge) {
	for _, b := range p.blocks {
		if b != nil && b.evictable() && (m.All || b.salt == m.Salt) {
			p.evictBlock(b)
		}
	}
}

// setBudget evicts what is beyond a new budget, and gives its memory back to the system. It
// refuses one that is less than what is held.
func (p *Pool) setBudget(budget int64) error {
	if held := p.memory.budget - p.available(); held > budget {
		return &messages.ShortageError{Need: held, Available: budget, Budget: budget}
	}
	if err := p.memory.cover(budget); err != nil {
		return err
	}
	p.memory.budget = budget
	p.evict(0)
	_ = p.memory.discardIdle(p.memory.free()) // If the system keeps the pages, the budget holds all the same.
	return nil
}
