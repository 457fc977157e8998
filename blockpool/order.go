package blockpool

import (
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// queue lists evictable blocks of one group and worth, from the least recently
// used on. Their ages put the queues in one order.
type queue struct {
	oldest, newest *block
	bytes          int64
}

const (
	worths = private.Spent + 1
	// landmarkGrace is how many sequences may end before a landmark ages like the
	// interval's checkpoints. Until then those go first, however new.
	landmarkGrace = 2
)

func (p *Pool) queue(b *block, worth private.Worth) {
	q := &p.queues[b.group][worth]
	if b.older = q.newest; b.older != nil {
		b.older.newer = b
	} else {
		q.oldest = b
	}
	p.clock++
	b.worth, b.queuedAt, b.endedBefore, q.newest = worth, p.clock, p.ended, b
	q.bytes += b.bytes()
	p.groups[b.group].Evictable++
}

func (p *Pool) unqueue(b *block) {
	q := &p.queues[b.group][b.worth]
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
	for _, group := range p.groups {
		bytes += int64(group.Evictable) * int64(group.BlockBytes)
	}
	for _, b := range p.loan.blocks {
		if b.refs == 0 && b.node != nil {
			bytes -= b.bytes()
		}
	}
	return bytes
}

// evict frees blocks until so many bytes are free, or none is left.
func (p *Pool) evict(bytes int64) {
	for p.memory.free() < bytes && p.evictOne(p.queues) {
	}
}

// evictOne frees the block that is least worth keeping among some groups' queues.
// That is the oldest; but one long prompt can leave more inner checkpoints than
// all else together, so they are thinned first while they are over a third.
func (p *Pool) evictOne(groups [][worths]queue) bool {
	var all [worths]queue
	for g := range groups {
		for worth, q := range groups[g] {
			if all[worth].bytes += q.bytes; older(q.oldest, all[worth].oldest) {
				all[worth].oldest = q.oldest
			}
		}
	}
	inner, landmark := all[private.Inner].oldest, all[private.Landmark].oldest
	if older(landmark, inner) && (inner == nil || p.ended-landmark.endedBefore > landmarkGrace) {
		inner = landmark
	}
	victim, lasting := all[private.Spent].oldest, all[private.Lasting]
	if victim == nil {
		if victim = lasting.oldest; older(inner, victim) || 2*(all[private.Inner].bytes+all[private.Landmark].bytes) > lasting.bytes {
			victim = inner
		}
	}
	if victim != nil {
		p.evictBlock(victim)
	}
	return victim != nil
}

func older(b, than *block) bool { return b != nil && (than == nil || b.queuedAt < than.queuedAt) }

// purge evicts all that nobody holds under a salt, or under any.
func (p *Pool) purge(m *messages.Purge) {
	for _, b := range p.blocks {
		if b.inUse() && b.refs == 0 && (m.All || b.salt == m.Salt) {
			p.evictBlock(b)
		}
	}
}

func (p *Pool) evictBlock(b *block) {
	p.groups[b.group].Evictions++
	p.unqueue(b)
	p.free(b)
}
