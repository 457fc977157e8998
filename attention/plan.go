package attention

import "github.com/quire/quire/asm"

const (
	// bundleRows is about how many query rows share one pass over the keys.
	bundleRows = 96
	// tasksPerWorker is how finely the work that is left is cut.
	tasksPerWorker = 2
	// minTaskCost keeps a task long enough for its prefetching to pay.
	minTaskCost = 2 * asm.Segment
	// minTaskSegments does so for a split bundle, if there are enough to go round.
	minTaskSegments = 4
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

// part returns the nth of its parts of a size.
func (s stretch) part(n, size int) stretch {
	skip := n * size
	return stretch{sequence: s.sequence, row: s.row + skip, index: s.index + skip, tokens: min(size, s.tokens-skip)}
}

// bundle is a stretch with query heads of one KV head: all, or under XAttention
// one. Its rows are ordered [token][query head].
type bundle struct {
	stretch
	kvHead      int
	head, heads int
	seen        int    // index of the first key that any of its tokens sees
	mask        []bool // under XAttention, the blocks of new tokens that it sees
	// partial is where its share of the scores starts, or unscored.
	partial int
	// direct says that one worker sums all its sequence's shares of a segment, in order,
	// and so adds them straight to the scores. The one that opens them clears them first.
	direct, opens bool
	// parked is the first row that a split bundle's segments leave their results
	// in, to be merged afterwards, or whole.
	parked int
}

const whole, unscored = -1, -1

func (b *bundle) rows() int { return b.tokens * b.heads }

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
	shared     int // segments that the bundles, a cohort, have in common
}

// plan divides a call among workers. No choice made here changes a result.
type plan struct {
	stores     []stretch
	bundles    []bundle
	tasks      []task
	split      []int // bundles whose segments are spread over several tasks
	parkedRows int
	tallies    []tally
	partials   int // floats in the shares of all scored bundles
	sharers    []sharer
	taken      []bool // by sequence: it is in a cohort

	workers int
	left    int // cost that no task has yet
}

func (p *plan) make(c *Call, m *masks, workers int) {
	p.bundles, p.tasks, p.split, p.tallies = p.bundles[:0], p.tasks[:0], p.split[:0], p.tallies[:0]
	p.parkedRows, p.partials, p.workers, p.left = 0, 0, workers, 0
	p.makeStores(c)
	p.makeCohorts(c)
	inCohorts := len(p.bundles)
	p.makeBundles(c, m)

	for i := inCohorts; i < len(p.bundles); i++ {
		p.left += p.bundles[i].cost()
	}
	room := 0 // in the last task
	for i := inCohorts; i < len(p.bundles); i++ {
		// A long context is split with all its heads together: they are neighbours
		// in memory, so what the processor fetches beyond one is not wasted.
		b, heads := &p.bundles[i], 1
		if b.kvHead == 0 && b.tokens == b.sequence.New && b.keys() >= 4*workers*asm.Segment {
			heads = c.KVHeads
		}
		switch rows := b.rows(); {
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
	p.dropTallies()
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
	least := min(max(segments/(tasksPerWorker*p.workers), 1), minTaskSegments)
	for from < to {
		n := min(max(p.share()*segments/cost, least), to-from)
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
func (p *plan) makeBundles(c *Call, m *masks) {
	row := 0
	for i := range c.Sequences {
		s, first := &c.Sequences[i], len(p.bundles)
		all := stretch{sequence: s, row: row, index: s.Past, tokens: s.New}
		if c.masked(s) {
			for head := range c.Heads {
				for block := c.Sparse.blocks(s) - 1; block >= 0; block-- {
					queries := all.part(block, c.Sparse.Block)
					p.addBundles(c, bundle{stretch: queries, head: head, heads: 1, mask: m.row(i, head, block)})
				}
			}
		} else if !p.taken[i] {
			for kvHead := range c.KVHeads {
				p.addBundles(c, bundle{stretch: all, head: kvHead * c.group(), heads: c.group()})
			}
		}
		row += s.New
		if s.Scores != nil {
			p.addTallies(s, first)
		}
	}
}

// addBundles adds a bundle in parts of about bundleRows.
func (p *plan) addBundles(c *Call, b bundle) {
	all, tokens := b.stretch, max(bundleRows/b.heads/asm.TileRows, 1)*asm.TileRows
	b.kvHead, b.parked, b.partial = b.head/c.group(), whole, unscored
	for n := ceilDiv(all.tokens, tokens) - 1; n >= 0; n-- {
		b.stretch = all.part(n, tokens)
		b.seen = c.firstSeen(b.sequence, b.index)
		p.bundles = append(p.bundles, b)
	}
}
