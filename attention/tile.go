package attention

import (
	"slices"

	"github.com/quire/quire/asm"
)

// results holds rows of a softmax that is not yet divided by its sum.
type results struct {
	stats []asm.Stat
	sums  []float32 // [row][width]
	width int
}

func (r *results) grow(rows, width int) {
	r.stats, r.sums, r.width = grow(r.stats, rows), grow(r.sums, rows*width), width
}

func (r results) slice(first, rows int) results {
	return results{r.stats[first:][:rows], r.sums[first*r.width:][:rows*r.width], r.width}
}

// reset marks the rows as having seen no key. Merge does not read the sums of such rows.
func (r results) reset() {
	for i := range r.stats {
		r.stats[i] = asm.NoScores()
	}
}

// start initializes a bundle's rows for its first segment.
func (r results) start(c *Call, b *bundle) {
	r.reset()
	clear(r.sums)
	// A sink acts as a first key whose value is zero.
	for i := 0; len(c.Sinks) > 0 && i < len(r.stats); i++ {
		if sink := c.Sinks[b.head+i%b.heads]; !infinite(sink) {
			r.stats[i] = asm.Stat{Max: sink, Sum: 1}
		}
	}
}

func (r results) merge(k asm.Kernels, later results) {
	k.Merge(r.stats, r.sums, later.stats, later.sums, r.width)
}

// view is the range of key indices that a row sees, holes included, and the row's ALiBi parameters.
// Neither end of the range decreases from one row to the next.
type view struct {
	interval
	slope    float32
	position int
}

// interval is a range of indices, slots or segments.
type interval struct{ from, to int }

func (s interval) empty() bool { return s.from >= s.to }

func (s interval) moved(by int) interval { return interval{s.from + by, s.to + by} }

// clamp returns the interval with both ends moved into another.
func (s interval) clamp(to interval) interval {
	return interval{min(max(s.from, to.from), to.to), min(max(s.to, to.from), to.to)}
}

// scratch is one worker's memory.
type scratch struct {
	queries []float32 // [bundle row][KeyDim], scaled
	views   []view    // [bundle row]
	scores  []float32 // [band row][ScoreStride]
	tiles   []tile    // of the current band
	part    results   // of one band in one segment
	total   results   // of the current bundles, over the segments so far
	weights weights   // of its scored bundles that are not yet summed
	factors []float32 // [bundle row]
	key     []float32 // a new key, rotated to be stored
	shifted shiftedKeys

	visits     []visit
	lookahead  asm.Lookahead
	forKernels asm.Scratch

	// The current segment, with indices counted from its start.
	start        int
	filled       []interval // its keys, without holes and those that are not chosen
	transform    transform
	path, values gathered
}

// load fills the scratch with the rows of some bundles, one bundle after another, and returns the row count.
func (s *scratch) load(k asm.Kernels, c *Call, bundles []bundle) (rows int) {
	for i := range bundles {
		rows += bundles[i].rows()
	}
	s.queries, s.views = grow(s.queries, rows*c.KeyDim), grow(s.views, rows)
	s.scores = grow(s.scores, c.bandRows(rows)*asm.ScoreStride)
	s.part.grow(c.bandRows(rows), c.SumWidth())
	s.total.grow(rows, c.SumWidth())
	for i, row := 0, 0; i < len(bundles); i, row = i+1, row+bundles[i].rows() {
		s.loadQueries(k, c, &bundles[i], row)
		if bundles[i].splitRow == notSplit {
			s.total.slice(row, bundles[i].rows()).start(c, &bundles[i])
		}
	}
	return rows
}

// loadQueries fills in a bundle's queries and views, from a row on.
func (s *scratch) loadQueries(k asm.Kernels, c *Call, b *bundle, row int) {
	width := b.heads * c.KeyDim
	queries := func(t int) []float32 { return c.Query.row(b.row+t, c.Heads*c.KeyDim)[b.head*c.KeyDim:][:width] }
	for t := range b.tokens {
		asm.Prefetch(queries(t))
	}
	for t := range b.tokens {
		k.Scale(s.queries[row*c.KeyDim+t*width:][:width], queries(t), c.EffectiveScale())
		view := view{interval: c.visible(b.sequence, b.index+t)}
		for h := range b.heads {
			if len(c.Slopes) > 0 {
				view.slope, view.position = c.Slopes[b.head+h], b.sequence.position(b.index+t)
			}
			s.views[row+t*b.heads+h] = view
		}
	}
}

// tile is up to TileRows rows on their way through the current segment.
type tile struct {
	scores []float32
	out    results
	rows   [asm.TileRows]interval // the keys that each sees
	seen   interval               // covers those
}

// attend runs a band of rows, from first on, over some keys of the current segment. It leaves the band's tiles in
// s.tiles, each with e^(score − Max) in the interval of scores that it has seen.
// A row that sees nothing gets a Stat.Sum of zero, which Merge skips.
func (s *scratch) attend(k asm.Kernels, head *asm.Head, keys interval, first int, scores []float32, out results) {
	s.tiles = grow(s.tiles, ceilDiv(len(out.stats), asm.TileRows))
	for i := range s.tiles {
		t, row := &s.tiles[i], i*asm.TileRows
		t.scores, t.out = scores[row*asm.ScoreStride:], out.slice(row, min(asm.TileRows, len(out.stats)-row))
		s.locate(t, first+row)
		if t.seen.empty() {
			t.out.reset()
		} else {
			s.score(k, head, t, first+row)
		}
	}
	if !head.Latent {
		s.weighTiles(k, head, 0)
		return
	}
	for dim := 0; dim < head.ValueDim; dim += asm.TileLanes {
		panel := s.panelOf(k, head, dim, keys)
		s.weighTiles(k, &panel, dim)
	}
}

func (s *scratch) weighTiles(k asm.Kernels, values *asm.Head, dim int) {
	for i := range s.tiles {
		if t := &s.tiles[i]; !t.seen.empty() {
			s.weigh(k, values, t, dim)
		}
	}
}

// locate finds the keys that a tile's rows see.
func (s *scratch) locate(t *tile, first int) {
	if len(s.filled) == 0 {
		t.seen = interval{}
		return
	}
	rows := t.rows[:len(t.out.stats)]
	filled := interval{s.filled[0].from, s.filled[len(s.filled)-1].to}
	for r := range rows {
		rows[r] = s.views[first+r].moved(-s.start).clamp(filled)
	}
	t.seen = interval{rows[0].from, rows[len(rows)-1].to}
}

// score sets a tile's stats, and its scores to their exponentials.
func (s *scratch) score(k asm.Kernels, head *asm.Head, t *tile, first int) {
	rows := t.rows[:len(t.out.stats)]
	if s.shifted.inSegment() {
		s.multiplyShifted(k, head, t.scores, first, len(rows), t.seen)
	} else {
		s.multiply(k, head, t.scores, s.queries[first*head.KeyDim:], len(rows), t.seen)
	}
	for r, row := range rows {
		if s.transform.on() {
			s.transform.apply(k, t.scores[r*asm.ScoreStride:], row, s.views[first+r])
		}
		if row != t.seen || len(s.filled) > 1 {
			s.hide(t.scores[r*asm.ScoreStride:], row, t.seen)
		}
	}
	k.Softmax(t.out.stats, t.scores, asm.ScoreStride, t.seen.from, t.seen.to)
}

// multiply scores the keys in an interval, skipping tiles whose keys are all hidden. Filled intervals that
// share a tile go in one call, because the kernel writes all the tile's lanes.
func (s *scratch) multiply(k asm.Kernels, head *asm.Head, scores, queries []float32, rows int, all interval) {
	for i := 0; i < len(s.filled); {
		keys := s.filled[i]
		for i++; i < len(s.filled) && s.filled[i].from/asm.TileLanes == (keys.to-1)/asm.TileLanes; i++ {
			keys.to = s.filled[i].to
		}
		keys = keys.clamp(all)
		if !keys.empty() {
			k.Scores(scores, queries, rows, head, s.start+keys.from, s.start+keys.to)
		}
	}
}

// hide masks the scores in the interval all that a row does not see.
func (s *scratch) hide(scores []float32, row, all interval) {
	at := all.from
	for _, filled := range s.filled {
		if from, to := max(filled.from, row.from), min(filled.to, row.to); from < to {
			asm.Hide(scores[at:from])
			at = to
		}
	}
	asm.Hide(scores[at:all.to])
}

// weigh computes a tile's weighted sums of some values, which are the dimensions from dim on. A weight of zero does
// not hide a value, as 0 × NaN is NaN. So it goes through the keys in order, and takes each range with only the rows
// that see it.
func (s *scratch) weigh(k asm.Kernels, values *asm.Head, t *tile, dim int) {
	rows, sums, stride := t.rows[:len(t.out.stats)], t.out.sums[dim:], t.out.width
	// If all rows see the first range, that initializes their sums.
	resume := len(s.filled) > 1 || rows[len(rows)-1].from != t.seen.from
	if resume && dim == 0 {
		clear(sums)
	}
	first, end := 0, 0 // the range of rows that see the current key
	for _, filled := range s.filled {
		for at := filled.from; at < filled.to; {
			for end < len(rows) && rows[end].from <= at {
				end++
			}
			for first < end && rows[first].to <= at {
				first++
			}
			to := filled.to
			if end < len(rows) {
				to = min(to, rows[end].from)
			}
			if first < end {
				to = min(to, rows[first].to)
				k.Values(sums[first*stride:], stride, t.scores[first*asm.ScoreStride:], end-first,
					values, s.start+at, s.start+to, resume)
				resume = true
			}
			at = to
		}
	}
}

// grow returns x with length n, reusing its memory. Old elements keep their content.
func grow[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }
