package kind

// Group is the layers of one kind and shape, which share a block table.
type Group struct {
	// Kind says what is kept, which may be more than the layers see.
	Kind
	Name       string
	Layers     []int
	BlockBytes int // of all its layers together
}

// Plan is how a runtime divides its cache.
type Plan struct {
	BlockSize   int
	Groups      []Group
	PrefixCache bool
	Movable     bool // every layer has declared how its keys follow a change of position
}

// Blocks returns the number of blocks that n tokens reach into.
func (p *Plan) Blocks(n int) int { return (n + p.BlockSize - 1) / p.BlockSize }

// Needs returns the blocks of a group, by their place in the table, that an
// unedited sequence of n tokens must hold in order to go on.
func (p *Plan) Needs(group, n int) (first, end int) {
	return p.Groups[group].Horizon(n) / p.BlockSize, p.Blocks(n)
}

// Resumable shortens a prefix until every group has the blocks that it needs.
// It also returns the group that first lacked one, or -1.
func (p *Plan) Resumable(n int, has func(group, place int) bool) (length, lacking int) {
	lacking = -1
	for g := 0; g < len(p.Groups); g++ {
		for place, end := p.Needs(g, n); place < end; place++ {
			if has(g, place) {
				continue
			}
			if lacking < 0 {
				lacking = g
			}
			n, g = place*p.BlockSize, -1 // The earlier groups must agree again.
			break
		}
	}
	return n, lacking
}

// Bytes returns the most that a sequence holds while it grows to n tokens, one at a time.
func (p *Plan) Bytes(n int) (bytes int64) {
	for _, group := range p.Groups {
		blocks := min(p.Blocks(n), p.Blocks(group.Reach(n))+1) // A window straddles blocks.
		bytes += int64(blocks) * int64(group.BlockBytes)
	}
	return bytes
}
