package attention

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/quire/quire/asm"
)

// Sequences that begin with the same blocks, such as a system prompt's, form a shared-prefix group. The group
// attends to the prefix together: the members' few rows fill whole tiles, and the blocks are read once.
// Each member then attends to its own segments, continuing from its totals over the prefix.
// Segments are merged in the same order as without a group, so no bit changes.
// The branches of a tree form such a group too.

// maxOverShared is the highest ratio of a member's length to the length of its group's shared prefix.
const maxOverShared = 3

// sharer is a chain that may join a shared-prefix group.
type sharer struct {
	*chain
	segments int // leading segments without holes or shifted keys
}

// common returns the number of leading segments that two sequences share, and their order by block addresses.
func (a sharer) common(b sharer, blockSize int) (segments, order int) {
	segments, perSegment := min(a.segments, b.segments), asm.Segment/blockSize
	for i, block := range a.sequence.Blocks[:segments*perSegment] {
		if x, y := address(block), address(b.sequence.Blocks[i]); x != y {
			return i / perSegment, cmp.Compare(x, y)
		}
	}
	return segments, cmp.Compare(a.segments, b.segments)
}

func address(block []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(block))) }

func (p *plan) findSharers(c *Call) {
	p.sharers = p.sharers[:0]
	if len(p.chains) < 2 || c.Window > 0 || c.FirstVisible != nil || len(c.Slopes) > 0 {
		return
	}
	for i := range p.chains {
		chain, s := &p.chains[i], p.chains[i].sequence
		segments := s.plainPrefix() / asm.Segment
		plain := s.Scores == nil && s.Chosen == nil && !c.masked(s)
		if plain && segments > 0 && chain.tokens*c.group() <= maxSplitRows {
			p.sharers = append(p.sharers, sharer{chain, segments})
		}
	}
	slices.SortFunc(p.sharers, func(a, b sharer) int {
		_, order := a.common(b, c.BlockSize)
		return order
	})
}

// makePrefixGroups makes the bundles and tasks of the sequences that share a prefix, and marks them as grouped.
func (p *plan) makePrefixGroups(c *Call) {
	p.findSharers(c)
	for rest := p.sharers; len(rest) > 0; {
		// After sorting, sequences with a common prefix are neighbours. The next one joins unless that would
		// save fewer segment reads, or leave a member with such a long suffix that it is better split.
		n, shared, longest := 1, rest[0].segments, rest[0].index
		for ; n < len(rest); n++ {
			common, _ := rest[n-1].common(rest[n], c.BlockSize)
			common, longest = min(common, shared), max(longest, rest[n].index)
			if n*common < (n-1)*shared || longest > maxOverShared*common*asm.Segment {
				break
			}
			shared = common
		}
		p.addPrefixGroups(c, rest[:n], shared)
		rest = rest[n:]
	}
}

// addPrefixGroups divides sequences with a prefix of shared segments into groups, and adds a task for each
// group and KV head. If those would not occupy every worker it adds none, as splitting by segments is faster.
func (p *plan) addPrefixGroups(c *Call, members []sharer, shared int) {
	rows := 0
	for _, member := range members {
		rows += member.tokens * c.group()
	}
	toOccupyWorkers := ceilDiv((p.workers-1)*(tasksPerWorker+1)+1, c.KVHeads)
	groups := min(max(ceilDiv(rows, bundleRows), toOccupyWorkers), len(members)/2)
	if groups*c.KVHeads < p.workers {
		return
	}
	for kvHead := range c.KVHeads {
		for i := range groups {
			first := len(p.bundles)
			for _, member := range members[i*len(members)/groups : (i+1)*len(members)/groups] {
				p.addBundles(c, bundle{tokenRange: member.tokenRange, head: kvHead * c.group(), heads: c.group()})
				member.grouped = true
			}
			p.tasks = append(p.tasks, task{first: first, end: len(p.bundles), shared: shared})
		}
	}
}
