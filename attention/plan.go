package attention

import "github.com/quire/quire/asm"

const (
	// bundleRows is about how many query rows share one pass over the keys.
	bundleRows = 96
	// tasksPerWorker is how finely work is cut, so that workers finish together.
	tasksPerWorker = 8
	// minTaskSegments keeps a task long enough for its prefetching to pay.
	minTaskSegments = 2
	// maxSplitRows bounds the memory for the results of single segments.
	maxSplitRows = 32
)

// bundle is some consecutive new tokens of a sequence, with all the query heads
// of one KV head. Its rows are ordered [token][query head].
type bundle struct {
	sequence *Sequence
	kvHead   int
	row      int // of the first token, in the call
	index    int // of the first token, in the cache
	tokens   int
	// parked is the first row that a split bundle's segments leave their results
	// in, to be merged afterwards, or whole.
	parked int
}

const whole = -1

func (b *bundle) segments() int { return ceilDiv(b.index+b.tokens, asm.Segment) }

// task is a range of a bundle's segments.
type task struct {
	bundle   int
	from, to int
}

// plan divides a call among workers. No choice made here changes a result.
type plan struct {
	bundles    []bundle
	tasks      []task
	split      []int // bundles whose segments are spread over several tasks
	parkedRows int
}

func (p *plan) make(c *Call, workers int) {
	p.makeBundles(c)
	p.tasks, p.split, p.parkedRows = p.tasks[:0], p.split[:0], 0

	total := 0
	for i := range p.bundles {
		total += p.bundles[i].tokens * p.bundles[i].segments()
	}
	for i := range p.bundles {
		b := &p.bundles[i]
		rows, segments := b.tokens*c.group(), b.segments()
		share := max(total/(workers*tasksPerWorker*b.tokens), minTaskSegments)
		pieces := (segments + share/2) / share
		if workers == 1 || pieces <= 1 || rows > maxSplitRows {
			p.tasks = append(p.tasks, task{bundle: i, to: segments})
			continue
		}
		b.parked = p.parkedRows
		p.parkedRows += segments * rows
		p.split = append(p.split, i)
		for piece := range pieces {
			p.tasks = append(p.tasks, task{bundle: i, from: piece * segments / pieces, to: (piece + 1) * segments / pieces})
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
					sequence: s, kvHead: kvHead, row: row + first, index: s.Past + first,
					tokens: min(tokens, s.New-first), parked: whole,
				})
			}
		}
		row += s.New
	}
}
