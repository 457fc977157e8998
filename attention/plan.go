package attention

import "github.com/quire/quire/asm"

const (
	// bundleRows is about how many query rows share one pass over the keys.
	bundleRows = 96
	// Where that would give a worker fewer than bundlesPerWorker, bundles have fewer rows, down to leastBundleRows.
	bundlesPerWorker, leastBundleRows = 8, 24
	// tasksPerWorker is the number of tasks per worker into which the remaining work is cut.
	tasksPerWorker = 2
	// minTaskCost, in query-key pairs, keeps a task long enough to gain from prefetching.
	minTaskCost = 2 * asm.Segment
	// leastMultiplyAdds pay for handing a task to another worker, where a call is too small for tasks of minTaskCost.
	leastMultiplyAdds = 8 << 10
	// minTaskSegments is the fewest segments in a task of split bundles, if there are enough for all workers.
	minTaskSegments = 4
	// maxSplitRows is the most rows in a split bundle. It bounds the memory for per-segment results.
	maxSplitRows = 32
)

// tokenRange is a range of a sequence's new tokens, each of which follows the one before.
type tokenRange struct {
	sequence *Sequence
	token    int // the number of the first among the sequence's new tokens
	row      int // of the first token, in the call
	index    int // of the first token, in the cache; in a tree, along its path
	tokens   int
}

// slice returns some of the tokens.
func (s tokenRange) slice(skip, tokens int) tokenRange {
	return tokenRange{s.sequence, s.token + skip, s.row + skip, s.index + skip, min(tokens, s.tokens-skip)}
}

// part cuts the range into parts of size tokens, and returns the nth.
func (s tokenRange) part(n, size int) tokenRange { return s.slice(n*size, size) }

// branches reports whether the tokens are stored elsewhere than their path has them.
func (s tokenRange) branches() bool { return s.index != s.sequence.Past+s.token }

// bundle is the query rows that go over one KV head's keys together: a range of tokens, with all query
// heads of that KV head, some if it has very many, or just one under XAttention.
// Its rows are ordered [token][query head].
//
// A split bundle has its segments spread over several tasks, whose results are merged afterwards.
type bundle struct {
	tokenRange
	kvHead      int
	head, heads int      // the first query head, and how many
	seen        interval // the indices that any of its tokens sees, holes included
	chosen      []Range  // the positions that all its tokens are limited to, or nil
	mask        []bool   // under XAttention, the blocks of new tokens that it sees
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
	return b.seen.from / asm.Segment, ceilDiv(b.seen.to, asm.Segment)
}

// keys returns the number of keys that it sees, holes included.
func (b *bundle) keys() int { return b.seen.to - b.seen.from }

// cost is about the number of pairs of a token and a key.
func (b *bundle) cost() int { return b.tokens * max(b.keys(), 1) }

// task is a range of bundles, or if they are split a range of their segments.
type task struct {
	first, end int // bundles
	from, to   int // segments, if the bundles are split
	shared     int // leading segments that the bundles have in common, if they are a shared-prefix group
}

// chain is all of a sequence's new tokens, or a stretch of them without a gap or a fork.
type chain struct {
	tokenRange
	number  int  // index in Call.Sequences
	grouped bool // it is in a shared-prefix group
}

// plan divides a call among workers. No choice made here changes a result.
type plan struct {
	chains    []chain
	stores    []tokenRange
	bundles   []bundle
	tasks     []task
	split     []int // bundles whose segments are spread over several tasks
	splitRows int
	scoreSums []scoreSum
	partials  int // floats in the partial scores of all scored bundles
	sharers   []sharer

	workers int
	rows    int // in a bundle that is not scored
	left    int // cost not yet assigned to a task
	least   int // cost of a task
}

func (p *plan) make(c *Call, m *masks, workers int) {
	p.bundles, p.tasks, p.split, p.scoreSums = p.bundles[:0], p.tasks[:0], p.split[:0], p.scoreSums[:0]
	p.splitRows, p.partials, p.left = 0, 0, 0
	p.workers = workers
	tokens := p.makeChains(c)
	p.rows = min(max(tokens*c.Heads/(bundlesPerWorker*workers), leastBundleRows), bundleRows)
	p.makeStores()
	if c.Mode == StoreOnly {
		return
	}
	p.makePrefixGroups(c)
	firstUngrouped := len(p.bundles)
	p.makeBundles(c, m)

	for i := firstUngrouped; i < len(p.bundles); i++ {
		p.left += p.bundles[i].cost()
	}
	perPair := c.group() * (c.KeyDim + c.ValueDim)
	p.least = min(minTaskCost, max(p.left/workers, leastMultiplyAdds/perPair, 1))
	room := 0 // cost that still fits in the last task
	for i := firstUngrouped; i < len(p.bundles); i++ {
		// A long context is split with all its heads together: they are neighbours
		// in memory, so what the processor fetches beyond one is not wasted.
		b := &p.bundles[i]
		heads := 1
		if b.head == 0 && b.tokens == b.sequence.New && b.sequence.Chosen == nil && b.keys() >= 4*workers*asm.Segment {
			heads = c.Heads / b.heads
		}
		switch rows := b.rows(); {
		case p.maySplit(b) && heads*b.cost() >= 2*max(p.nextTaskCost(), minTaskCost):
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

// maySplit reports whether a bundle may be split. Those that are small only because the workers are many may not,
// as the results of all their segments would take too much memory.
func (p *plan) maySplit(b *bundle) bool {
	cutFiner := p.rows < bundleRows && b.sequence.New*b.heads > maxSplitRows
	return p.workers > 1 && b.rows() <= maxSplitRows && !cutFiner
}

// nextTaskCost returns the cost of the next task. Tasks shrink towards the end, so that
// workers finish together.
func (p *plan) nextTaskCost() int { return max(p.left/(p.workers*tasksPerWorker), p.least) }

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

// makeChains returns the number of tokens in all chains.
func (p *plan) makeChains(c *Call) int {
	p.chains = p.chains[:0]
	row := 0
	for i := range c.Sequences {
		s := &c.Sequences[i]
		for r := range s.rows() {
			if r == 0 || !s.follows(r) {
				first := tokenRange{sequence: s, token: s.token(r), row: row + r, index: s.Past + s.depth(s.token(r))}
				p.chains = append(p.chains, chain{tokenRange: first, number: i})
			}
			p.chains[len(p.chains)-1].tokens++
		}
		row += s.rows()
	}
	return row
}

// makeStores cuts the new tokens where a cache line of keys ends, so that no two
// workers write the same line.
func (p *plan) makeStores() {
	const lineTokens = 32
	p.stores = p.stores[:0]
	for _, chain := range p.chains {
		for done := 0; done < chain.tokens; {
			store := chain.slice(done, lineTokens-(chain.sequence.Past+chain.token+done)%lineTokens)
			p.stores = append(p.stores, store)
			done += store.tokens
		}
	}
}

// makeBundles lists a sequence's later tokens first: they see the most keys,
// and short tasks at the end keep all workers busy.
func (p *plan) makeBundles(c *Call, m *masks) {
	chains := p.chains
	for i := range c.Sequences {
		s, first := &c.Sequences[i], len(p.bundles)
		for ; len(chains) > 0 && chains[0].number == i; chains = chains[1:] {
			if c.masked(s) {
				p.addMaskedBundles(c, m, chains[0])
			} else if !chains[0].grouped {
				for head, heads := 0, c.bundleHeads(); head < c.Heads; head += heads {
					p.addBundles(c, bundle{tokenRange: chains[0].tokenRange, head: head, heads: heads})
				}
			}
		}
		if s.Scores != nil {
			p.planScores(s, first)
		}
	}
}

func (p *plan) addMaskedBundles(c *Call, m *masks, all chain) {
	for head := range c.Heads {
		for block := c.Sparse.blocks(all.sequence) - 1; block >= 0; block-- {
			queries := all.part(block, c.Sparse.Block)
			p.addBundles(c, bundle{tokenRange: queries, head: head, heads: 1, mask: m.row(all.number, head, block)})
		}
	}
}

// bundleHeads returns the number of query heads in a bundle. A KV head with too many for a split bundle,
// such as a latent one, has several bundles if its query heads divide evenly.
func (c *Call) bundleHeads() int {
	for heads := maxSplitRows; c.group() > maxSplitRows && heads >= maxSplitRows/2; heads-- {
		if c.group()%heads == 0 {
			return heads
		}
	}
	return c.group()
}

// addBundles adds a bundle in parts of about p.rows, and cuts those where the chosen keys change.
func (p *plan) addBundles(c *Call, b bundle) {
	all, s := b.tokenRange, b.sequence
	// Scores add up bundle by bundle, so scored bundles must not depend on the number of workers.
	// Few rows stay in one bundle, which can be split by segments or join a shared-prefix group.
	rows := p.rows
	if s.Scores != nil || all.tokens*b.heads <= maxSplitRows {
		rows = bundleRows
	}
	tokens := max(rows/b.heads, 1)
	if tokens > asm.TileRows {
		tokens -= tokens % asm.TileRows
	}
	b.kvHead = b.head / c.group()
	b.splitRow, b.partial = notSplit, unscored
	for end := all.tokens; end > 0; end -= b.tokens {
		first := (end - 1) / tokens * tokens
		b.chosen = s.chosen(all.token+end-1, b.kvHead)
		for t := end - 2; s.Chosen != nil && t >= first; t-- {
			if !sameChoice(s.chosen(all.token+t, b.kvHead), b.chosen) {
				first = t + 1
			}
		}
		b.tokenRange = all.slice(first, end-first)
		b.seen = interval{c.visible(s, b.index).from, c.visible(s, b.index+b.tokens-1).to}
		p.bundles = append(p.bundles, b)
	}
}
