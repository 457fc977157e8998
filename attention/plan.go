package attention

import "github.com/quire/quire/asm"

const (
	// bundleRows is about how many query rows share one pass over the keys.
	bundleRows = 96
	// tasksPerWorker is the number of tasks per worker into which the remaining work is cut.
	tasksPerWorker = 2
	// minTaskCost, in query-key pairs, keeps a task long enough to gain from prefetching.
	minTaskCost = 2 * asm.Segment
	// minTaskSegments is the fewest segments in a task of split bundles, if there are enough for all workers.
	minTaskSegments = 4
	// maxSplitRows is the most rows in a split bundle. It bounds the memory for per-segment results.
	maxSplitRows = 32
)

// tokenRange is a range of a sequence's new tokens.
type tokenRange struct {
	sequence *Sequence
	row      int // of the first token, in the call
	index    int // of the first token, in the cache
	tokens   int
}

// part cuts the range into parts of size tokens, and returns the nth.
func (s tokenRange) part(n, size int) tokenRange {
	skip := n * size
	return tokenRange{sequence: s.sequence, row: s.row + skip, index: s.index + skip, tokens: min(size, s.tokens-skip)}
}

// bundle is the query rows that go over one KV head's keys together: a range of tokens, with all query
// heads of that KV head, or with just one under XAttention. Its rows are ordered [token][query head].
//
// A split bundle has its segments spread over several tasks, whose results are merged afterwards.
type bundle struct {
	tokenRange
	kvHead      int
	head, heads int    // the first query head, and how many
	firstKey    int    // index of the first key that any of its tokens sees
	mask        []bool // under XAttention, the blocks of new tokens that it sees
	// partial is the offset of its partial scores in Operator.partials, or unscored.
	partial int
	// direct means that one worker has all the sequence's bundles in a segment, in order, and so adds
	// their partial scores straight to the sequence's scores. The first has clears set, and zeroes those.
	direct, clears bool
	// splitRow is a split bundle's first row in Operator.splitResults, or notSplit.
	splitRow int
}

const (
	notSplit = -1
	unscored = -1
)

func (b *bundle) rows() int { return b.tokens * b.heads }

// segments returns the range of segments that it sees.
func (b *bundle) segments() (from, to int) {
	return b.firstKey / asm.Segment, ceilDiv(b.index+b.tokens, asm.Segment)
}

// keys returns the number of keys that it sees, holes included.
func (b *bundle) keys() int { return b.index + b.tokens - b.firstKey }

// cost is about the number of pairs of a token and a key.
func (b *bundle) cost() int { return b.tokens * b.keys() }

// task is a range of bundles, or if they are split a range of their segments.
type task struct {
	first, end int // bundles
	from, to   int // segments, if the bundles are split
	shared     int // leading segments that the bundles have in common, if they are a shared-prefix group
}

// plan divides a call among workers. No choice made here changes a result.
type plan struct {
	stores    []tokenRange
	bundles   []bundle
	tasks     []task
	split     []int // bundles whose segments are spread over several tasks
	splitRows int
	scoreSums []scoreSum
	partials  int // floats in the partial scores of all scored bundles
	sharers   []sharer
	grouped   []bool // by sequence: whether it is in a shared-prefix group

	workers int
	left    int // cost not yet assigned to a task
}

func (p *plan) make(c *Call, m *masks, workers int) {
	p.bundles, p.tasks, p.split, p.scoreSums = p.bundles[:0], p.tasks[:0], p.split[:0], p.scoreSums[:0]
	p.splitRows, p.partials, p.left = 0, 0, 0
	p.workers = workers
	p.makeStores(c)
	p.makePrefixGroups(c)
	firstUngrouped := len(p.bundles)
	p.makeBundles(c, m)

	for i := firstUngrouped; i < len(p.bundles); i++ {
		p.left += p.bundles[i].cost()
	}
	room := 0 // cost that still fits in the last task
	for i := firstUngrouped; i < len(p.bundles); i++ {
		// A long context is split with all its heads together: they are neighbours
		// in memory, so what the processor fetches beyond one is not wasted.
		b := &p.bundles[i]
		heads := 1
		if b.kvHead == 0 && b.tokens == b.sequence.New && b.keys() >= 4*workers*asm.Segment {
			heads = c.KVHeads
		}
		switch rows := b.rows(); {
		case workers > 1 && rows <= maxSplitRows && heads*b.cost() >= 2*p.nextTaskCost():
			p.splitBundles(i, heads, rows)
			i, room = i+heads-1, 0
			continue
		case b.cost() <= room:
			p.tasks[len(p.tasks)-1].end++
		default:
			p.tasks = append(p.tasks, task{first: i, end: i + 1})
			room = p.nextTaskCost()
		}
		room, p.left = room-b.cost(), p.left-b.cost()
	}
	p.dropLocalScoreSums()
}

// nextTaskCost returns the cost of the next task. Tasks shrink towards the end, so that
// workers finish together.
func (p *plan) nextTaskCost() int { return max(p.left/(p.workers*tasksPerWorker), minTaskCost) }

// splitBundles spreads the segments of count bundles, which have the same rows, over several tasks.
func (p *plan) splitBundles(first, count, rows int) {
	b := &p.bundles[first]
	from, to := b.segments()
	segments := to - from
	cost := count * b.cost()
	for i := first; i < first+count; i++ {
		p.bundles[i].splitRow = p.splitRows
		p.split = append(p.split, i)
		p.splitRows += segments * rows
	}
	least := min(max(segments/(tasksPerWorker*p.workers), 1), minTaskSegments)
	for from < to {
		n := min(max(p.nextTaskCost()*segments/cost, least), to-from)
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
			p.stores = append(p.stores, tokenRange{sequence: s, row: row, index: index, tokens: n})
			index, row = index+n, row+n
		}
	}
}

// makeBundles lists a sequence's later tokens first: they see the most keys,
// and short tasks at the end keep all workers busy.
func (p *plan) makeBundles(c *Call, m *masks) {
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		first := len(p.bundles)
		all := tokenRange{sequence: s, row: row, index: s.Past, tokens: s.New}
		if c.masked(s) {
			for head := range c.Heads {
				for block := c.Sparse.blocks(s) - 1; block >= 0; block-- {
					queries := all.part(block, c.Sparse.Block)
					p.addBundles(c, bundle{tokenRange: queries, head: head, heads: 1, mask: m.row(i, head, block)})
				}
			}
		} else if !p.grouped[i] {
			for kvHead := range c.KVHeads {
				p.addBundles(c, bundle{tokenRange: all, head: kvHead * c.group(), heads: c.group()})
			}
		}
		row += s.New
		if s.Scores != nil {
			p.planScores(s, first)
		}
	}
}

// addBundles adds a bundle in parts of about bundleRows.
func (p *plan) addBundles(c *Call, b bundle) {
	all := b.tokenRange
	tokens := max(bundleRows/b.heads/asm.TileRows, 1) * asm.TileRows
	b.kvHead = b.head / c.group()
	b.splitRow, b.partial = notSplit, unscored
	for n := ceilDiv(all.tokens, tokens) - 1; n >= 0; n-- {
		b.tokenRange = all.part(n, tokens)
		b.firstKey = c.firstVisibleIndex(b.sequence, b.index)
		p.bundles = append(p.bundles, b)
	}
}
