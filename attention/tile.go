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

func (r results) reset() {
	for i := range r.stats {
		r.stats[i] = asm.NoScores()
	}
	clear(r.sums)
}

func (r results) merge(k asm.Kernels, later results) {
	k.Merge(r.stats, r.sums, later.stats, later.sums, r.width)
}

// view is the indices of the keys that a row sees, holes aside, and its ALiBi.
// Neither end ever falls from row to row.
type view struct {
	from, to int
	slope    float32
	position int
}

type span struct{ from, to int }

// scratch is one worker's memory.
type scratch struct {
	queries []float32 // [bundle row][KeyDim], scaled
	views   []view    // [bundle row]
	scores  []float32 // [tile row][ScoreStride]
	part    results   // a tile, in one segment
	total   results   // the bundle, so far

	// The current segment, with indices counted from its start.
	start     int
	filled    []span // between its holes
	alibi     bool
	origin    int // of positions, which keeps them exact as floats
	positions [asm.Segment]float32
	bias      [asm.Segment]float32
}

func (s *scratch) prepare(c *Call, rows int) {
	s.queries, s.views = grow(s.queries, rows*c.KeyDim), grow(s.views, rows)
	s.scores = grow(s.scores, asm.TileRows*asm.ScoreStride)
	s.part.grow(asm.TileRows, c.SumWidth())
	s.total.grow(rows, c.SumWidth())
	s.total.reset()
}

// enter makes a segment the current one.
func (s *scratch) enter(c *Call, b *bundle, segment int) {
	s.start, s.filled, s.alibi = segment*asm.Segment, s.filled[:0], len(c.Slopes) > 0
	for run := range b.sequence.runs(s.start, s.start+asm.Segment) {
		from := run.Index - s.start
		if len(s.filled) == 0 {
			s.origin = run.Position
		}
		if last := len(s.filled) - 1; last >= 0 && s.filled[last].to == from {
			s.filled[last].to += run.Count
		} else {
			s.filled = append(s.filled, span{from, from + run.Count})
		}
		for i := 0; s.alibi && i < run.Count; i++ {
			s.positions[from+i] = float32(run.Position + i - s.origin)
		}
	}
}

// attend computes what a tile of rows, from first on, sees of the current
// segment, and reports whether that is anything. A row that sees nothing gets a
// sum of zero, which Merge skips.
func (s *scratch) attend(k asm.Kernels, head *asm.Head, first int, out results) bool {
	var tile [asm.TileRows]span
	rows := tile[:len(out.stats)]
	for r, view := range s.views[first:][:len(rows)] {
		rows[r] = span{min(max(view.from-s.start, 0), asm.Segment), min(max(view.to-s.start, 0), asm.Segment)}
	}
	all := span{rows[0].from, rows[len(rows)-1].to}
	if all.from >= all.to {
		return false
	}

	k.Scores(s.scores, s.queries[first*head.KeyDim:], len(rows), head, s.start+all.from, s.start+all.to)
	dense := len(s.filled) == 1 && s.filled[0].from <= all.from && all.to <= s.filled[0].to
	for r, row := range rows {
		if s.alibi {
			s.addBias(k, s.scores[r*asm.ScoreStride:], row, s.views[first+r])
		}
		if row != all || !dense {
			s.hide(s.scores[r*asm.ScoreStride:], row, all)
		}
	}
	k.Softmax(out.stats, s.scores, asm.ScoreStride, all.from, all.to)
	s.weigh(k, head, rows, out, dense && rows[len(rows)-1].from == all.from)
	return true
}

func (s *scratch) addBias(k asm.Kernels, scores []float32, row span, view view) {
	bias := s.bias[row.from:row.to]
	k.Affine(bias, s.positions[row.from:], 1, float32(s.origin-view.position))
	k.Scale(bias, bias, view.slope)
	k.Add(scores[row.from:row.to], bias)
}

// hide hides those of all the tile's scores that a row does not see.
func (s *scratch) hide(scores []float32, row, all span) {
	at := all.from
	for _, filled := range s.filled {
		if from, to := max(filled.from, row.from), min(filled.to, row.to); from < to {
			asm.Hide(scores[at:from])
			at = to
		}
	}
	asm.Hide(scores[at:all.to])
}

// weigh sums the values. A weight of zero does not hide one, as 0 × NaN is NaN,
// so it goes through the keys in order with just the rows that see each stretch.
// If the rows all start together, the first stretch can start their sums.
func (s *scratch) weigh(k asm.Kernels, head *asm.Head, rows []span, out results, together bool) {
	if !together {
		clear(out.sums)
	}
	resume := !together
	first, end := 0, 0 // the rows that see the key at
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
				k.Values(out.sums[first*out.width:], s.scores[first*asm.ScoreStride:], end-first, head, s.start+at, s.start+to, resume)
				resume = true
			}
			at = to
		}
	}
}

// grow returns x with length n, reusing its memory. Old elements keep their content.
func grow[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }
