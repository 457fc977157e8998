package attention

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/quire/quire/asm"
)

// Sequences that begin with the same blocks, such as a system prompt's, go through
// them together: their few rows each make whole tiles, and the blocks are read
// once. Each then takes its own segments, going on from the shared ones' totals.
// The order of the merges stays, and with it every bit.

// maxOverShared is how many times longer than their shared part a cohort's members may be.
const maxOverShared = 3

// sharer is a sequence whose rows see all of its first segments, plainly.
type sharer struct {
	stretch
	number   int // in the call
	segments int
}

// common returns how many of their first segments two have in common, and their order.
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
	if len(c.Sequences) < 2 || c.Window > 0 || c.FirstVisible != nil || len(c.Slopes) > 0 {
		return
	}
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		segments := s.plainPrefix() / asm.Segment
		if segments > 0 && s.New > 0 && s.New*c.group() <= maxSplitRows && s.Scores == nil && !c.masked(s) {
			p.sharers = append(p.sharers, sharer{stretch{s, row, s.Past, s.New}, i, segments})
		}
		row += s.New
	}
	slices.SortFunc(p.sharers, func(a, b sharer) int {
		_, order := a.common(b, c.BlockSize)
		return order
	})
}

// makeCohorts makes the bundles and tasks of the sequences that share segments,
// and marks them as taken.
func (p *plan) makeCohorts(c *Call) {
	p.findSharers(c)
	p.taken = grow(p.taken, len(c.Sequences))
	clear(p.taken)
	for rest := p.sharers; len(rest) > 0; {
		// Sorted, relatives are neighbours. One more joins unless less would be saved with
		// it, or a member would have so much of its own that it is better split.
		n, shared, longest := 1, rest[0].segments, rest[0].index
		for ; n < len(rest); n++ {
			common, _ := rest[n-1].common(rest[n], c.BlockSize)
			common, longest = min(common, shared), max(longest, rest[n].index)
			if n*common < (n-1)*shared || longest > maxOverShared*common*asm.Segment {
				break
			}
			shared = common
		}
		p.addFamily(c, rest[:n], shared)
		rest = rest[n:]
	}
}

// addFamily cuts sequences that share so many segments into cohorts, with a task
// for each KV head. Too few to occupy the workers are better split by segments.
func (p *plan) addFamily(c *Call, family []sharer, shared int) {
	rows := 0
	for _, member := range family {
		rows += member.tokens * c.group()
	}
	toOccupyWorkers := ceilDiv((p.workers-1)*(tasksPerWorker+1)+1, c.KVHeads)
	cohorts := min(max(ceilDiv(rows, bundleRows), toOccupyWorkers), len(family)/2)
	if cohorts*c.KVHeads < p.workers {
		return
	}
	for kvHead := range c.KVHeads {
		for i := range cohorts {
			first := len(p.bundles)
			for _, member := range family[i*len(family)/cohorts : (i+1)*len(family)/cohorts] {
				p.addBundles(c, bundle{stretch: member.stretch, head: kvHead * c.group(), heads: c.group()})
				p.taken[member.number] = true
			}
			p.tasks = append(p.tasks, task{first: first, end: len(p.bundles), shared: shared})
		}
	}
}
