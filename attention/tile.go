package attention

import (
	"slices"

	"github.com/quire/quire/asm"
)

// tile is up to asm.TileRows consecutive rows of a bundle.
type tile struct {
	index int // of the bundle's first token
	group int // rows per token
	first int // in the bundle
	rows  int
}

// end returns the number of keys that a row sees. It never falls from row to row.
func (t tile) end(row int) int { return t.index + (t.first+row)/t.group + 1 }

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

func (r results) reset() {
	for i := range r.stats {
		r.stats[i] = asm.NoScores()
	}
	clear(r.sums)
}

func (r results) merge(k asm.Kernels, later results) {
	k.Merge(r.stats, r.sums, later.stats, later.sums, r.width)
}

// scratch is one worker's memory.
type scratch struct {
	queries []float32 // [bundle row][KeyDim], scaled
	scores  []float32 // [tile row][ScoreStride]
	part    results   // a tile, in one segment
	total   results   // the bundle, so far
}

func (s *scratch) prepare(c *Call, rows int) {
	s.queries = grow(s.queries, rows*c.KeyDim)
	s.scores = grow(s.scores, asm.TileRows*asm.ScoreStride)
	s.part.grow(asm.TileRows, c.SumWidth())
	s.total.grow(rows, c.SumWidth())
	s.total.reset()
}

// attend computes what a tile sees of one segment. A row that sees nothing
// gets a sum of zero, which Merge skips.
func (s *scratch) attend(k asm.Kernels, head *asm.Head, t tile, segment int, out results) {
	start := segment * asm.Segment
	var ends [asm.TileRows]int
	if t.end(0) >= start+asm.Segment {
		ends = [...]int{asm.Segment, asm.Segment, asm.Segment, asm.Segment, asm.Segment, asm.Segment}
	} else {
		for r := range t.rows {
			ends[r] = min(max(t.end(r)-start, 0), asm.Segment)
		}
	}
	longest := ends[t.rows-1]
	if longest == 0 {
		out.reset()
		return
	}

	k.Scores(s.scores, s.queries[t.first*head.KeyDim:], t.rows, head, start, start+longest)
	for r := 0; ends[r] < longest; r++ {
		asm.Hide(s.scores[r*asm.ScoreStride:][ends[r]:longest])
	}
	k.Softmax(out.stats, s.scores, asm.ScoreStride, 0, longest)

	// A weight of zero does not hide a value, as 0 × NaN is NaN. So the rows
	// descend a staircase, each leaving where its own keys end.
	done := 0
	for r, end := range ends[:t.rows] {
		if end > done {
			k.Values(out.sums[r*out.width:], s.scores[r*asm.ScoreStride:], t.rows-r, head, start+done, start+end, done > 0)
			done = end
		}
	}
}

// grow returns x with length n, reusing its memory. Old elements keep their content.
func grow[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }
