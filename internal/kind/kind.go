// Package kind says what each kind of layer keeps, so that sequences and the
// pool need no case for any of them.
package kind

// Kind is one way of remembering the past. Equal kinds compare equal.
type Kind interface {
	// Needs returns the blocks, by their place in the table, that a sequence of
	// n tokens must hold in order to go on. Growing costs the rise of end,
	// blocks below first can be dropped, and a cached prefix can be resumed
	// wherever all the blocks between are present.
	Needs(n int) (first, end int)
}

// Group is the layers of one kind and shape, which share a block table.
type Group struct {
	Kind
	BlockBytes int // of all its layers together
}

// Plan is how a runtime divides its cache.
type Plan struct {
	BlockSize   int
	Groups      []Group
	PrefixCache bool
}

// Blocks returns the number of blocks that n tokens reach into.
func (p *Plan) Blocks(n int) int { return ceilDiv(n, p.BlockSize) }

// Bytes returns what a sequence of n tokens holds.
func (p *Plan) Bytes(n int) (bytes int64) {
	for _, group := range p.Groups {
		first, end := group.Needs(n)
		bytes += int64(end-first) * int64(group.BlockBytes)
	}
	return bytes
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
