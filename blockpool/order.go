package blockpool

// evictionOrder lists the evictable blocks from the least recently used on.
type evictionOrder struct{ oldest, newest *block }

func (p *Pool) queue(b *block) {
	o := &p.order
	if b.older = o.newest; b.older != nil {
		b.older.newer = b
	} else {
		o.oldest = b
	}
	o.newest = b
	p.groups[b.group].Evictable++
}

func (p *Pool) unqueue(b *block) {
	o := &p.order
	if b.older != nil {
		b.older.newer = b.newer
	} else {
		o.oldest = b.newer
	}
	if b.newer != nil {
		b.newer.older = b.older
	} else {
		o.newest = b.older
	}
	b.older, b.newer = nil, nil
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

// evict frees the oldest blocks until so many bytes are free, or none is left.
func (p *Pool) evict(bytes int64) {
	for b := p.order.oldest; b != nil && p.memory.free() < bytes; {
		victim := b
		b = b.newer
		p.groups[victim.group].Evictions++
		p.unqueue(victim)
		p.free(victim)
	}
}
