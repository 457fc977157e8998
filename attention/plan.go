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
	// parked is the first row that a split bundle's segments leave their results
	// in, to be merged afterwards, or whole.
	parked int
}

const whole = -1

func (b *bundle) segments() int { return ceilDiv(b.index+b.tokens, asm.Segment) }

// cost is about the number of pairs of a token and a key.
func (b *bundle) cost() int { return b.tokens * (b.index + b.tokens) }

// task is a range of bundles, or with one split bundle a range of its segments.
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
}

func (p *plan) make(c *Call, workers int) {
	p.makeStores(c)
	p.makeBundles(c)
	p.tasks, p.split, p.parkedRows = p.tasks[:0], p.split[:0], 0

	left := 0
	for i := range p.bundles {
		left += p.bundles[i].cost()
	}
	room := 0 // in the last task
	for i := range p.bundles {
		// Tasks shrink towards the end, so that workers finish together.
		b, share := &p.bundles[i], max(left/(workers*tasksPerWorker), minTaskCost)
		left -= b.cost()
		switch rows := b.tokens * c.group(); {
		case b.cost() <= room:
			p.tasks[len(p.tasks)-1].end++
			room -= b.cost()
		case workers == 1 || rows > maxSplitRows || b.cost() < 2*share:
			p.tasks = append(p.tasks, task{first: i, end: i + 1})
			room = share - b.cost()
		default:
			p.splitBundle(i, rows, min(b.cost()/share, b.segments()))
			room = 0
		}
	}
}

func (p *plan) splitBundle(i, rows, pieces int) {
	segments := p.bundles[i].segments()
	p.bundles[i].parked = p.parkedRows
	p.parkedRows += segments * rows
	p.split = append(p.split, i)
	for piece := range pieces {
		p.tasks = append(p.tasks, task{first: i, end: i + 1, from: piece * segments / pieces, to: (piece + 1) * segments / pieces})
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
					kvHead:  kvHead, parked: whole,
				})
			}
		}
		row += s.New
	}
}
