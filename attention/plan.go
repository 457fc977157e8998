package attention

import "github.com/quire/quire/asm"

const (
	// bundleRows is about how many query rows share one pass over the keys.
	bundleRows = 96
	// tasksPerWorker is how finely the work that is left is cut.
	tasksPerWorker = 2
	// minTaskCost keeps a task long enough for its prefetching to pay.
	minTaskCost = 2 * asm.Segment
	// maxSplitRows bounds the memory for the results of single segments.
	maxSplitRows = 32
)

// stretch is some consecutive new tokens of a sequence.
type stretch struct {
	sequence *Sequence
	row      int // of the first token, in the call
	index    int // of the first token, in the cache
	tokens   int
}

// bundle is a stretch with all the query heads of one KV head. Its rows are
// ordered [token][query head].
type bundle struct {
	stretch
	kvHead int
	seen   int // index of the first key that any of its tokens sees
	// parked is the first row that a split bundle's segments leave their results
	// in, to be merged afterwards, or whole.
	parked int
}

const whole = -1

// segments returns the range of segments that it sees.
func (b *bundle) segments() (from, to int) {
	return b.seen / asm.Segment, ceilDiv(b.index+b.tokens, asm.Segment)
}

// keys returns how many it sees, holes included.
func (b *bundle) keys() int { return b.index + b.tokens - b.seen }

// cost is about the number of pairs of a token and a key.
func (b *bundle) cost() int { return b.tokens * b.keys() }

// task is a range of bundles, or if they are split a range of their segments.
type task struct {
	first, end int
	from, to   int
}

// plan divides a call among workers. No choice made here changes a result.
type plan struct {
	stores     []stretch
	bundles    []bundle
	tasks      []task
	split      []int // bundles whose segments are spread over several tasks
	parkedRows int

	workers int
	left    int // cost that no task has yet
}

func (p *plan) make(c *Call, workers int) {
	p.makeStores(c)
	p.makeBundles(c)
	p.tasks, p.split, p.parkedRows = p.tasks[:0], p.split[:0], 0

	p.workers, p.left = workers, 0
	for i := range p.bundles {
		p.left += p.bundles[i].cost()
	}
	room := 0 // in the last task
	for i := 0; i < len(p.bundles); i++ {
		// A long context is split with all its heads together: they are neighbours
		// in memory, so what the processor fetches beyond one is not wasted.
		b, heads := &p.bundles[i], 1
		if b.kvHead == 0 && b.tokens == b.sequence.New && b.keys() >= 4*workers*asm.Segment {
			heads = c.KVHeads
		}
		switch rows := b.tokens * c.group(); {
		case workers > 1 && rows <= maxSplitRows && heads*b.cost() >= 2*p.share():
			p.splitBundles(i, heads, rows)
			i, room = i+heads-1, 0
			continue
		case b.cost() <= room:
			p.tasks[len(p.tasks)-1].end++
		default:
			p.tasks, room = append(p.tasks, task{first: i, end: i + 1}), p.share()
		}
		room, p.left = room-b.cost(), p.left-b.cost()
	}
}

// share returns the cost of the next task. Tasks shrink towards the end, so that
// workers finish together.
func (p *plan) share() int { return max(p.left/(p.workers*tasksPerWorker), minTaskCost) }

func (p *plan) splitBundles(first, count, rows int) {
	b := &p.bundles[first]
	from, to := b.segments()
	segments, cost := to-from, count*b.cost()
	for i := first; i < first+count; i++ {
		p.bundles[i].parked, p.split = p.parkedRows, append(p.split, i)
		p.parkedRows += segments * rows
	}
	for from < to {
		n := min(max(p.share()*segments/cost, 1), to-from)
		p.tasks = append(p.tasks, task{first: first, end: first + count, from: from, to: from + n})
		from, p.left = from+n, p.left-n*cost/segments
	}
}

// makeStores cuts the new tokens where a cache line of keys ends, so that no two
// workers write the same line.
func (p *plan) makeStores(c *Call) {
	const lineTokens = 32
	p.stores = p.stores[:0]
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		for index := s.Past; index < s.Past+s.New; {
			n := min(lineTokens-index%lineTokens, s.Past+s.New-index)
			p.stores = append(p.stores, stretch{sequence: s, row: row, index: index, tokens: n})
			index, row = index+n, row+n
		}
	}
}

// makeBundles lists a sequence's later tokens first: they see the most keys,
// and short tasks at the end keep all workers busy.
func (p *plan) makeBundles(c *Call) {
	p.bundles = p.bundles[:0]
	tokens := max(bundleRows/c.group()/asm.TileRows, 1) * asm.TileRows
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		for kvHead := range c.KVHeads {
			for n := ceilDiv(s.New, tokens); n > 0; n-- {
				first := (n - 1) * tokens
				p.bundles = append(p.bundles, bundle{
					stretch: stretch{sequence: s, row: row + first, index: s.Past + first, tokens: min(tokens, s.New-first)},
					kvHead:  kvHead, seen: c.firstSeen(s, s.Past+first), parked: whole,
				})
			}
		}
		row += s.New
	}
}
