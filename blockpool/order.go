package blockpool

// evictionOrder lists the evictable blocks from the least recently used on.
type evictionOrder struct {
	oldest, newest *block
	bytes          int64
}

func (o *evictionOrder) push(b *block) {
	if b.older = o.newest; b.older != nil {
		b.older.newer = b
	} else {
		o.oldest = b
	}
	o.newest = b
	o.bytes += b.bytes()
}

func (o *evictionOrder) remove(b *block) {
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
	o.bytes -= b.bytes()
}
