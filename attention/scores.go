package attention

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/quire/quire/asm"
)

// A key's attention weight is known only once its row has seen all segments. So a scored bundle keeps
// its exponentials instead of overwriting them, and then sums its rows into partial scores of its own.
// The partial scores are added in a fixed order, which keeps the bits the same on any number of workers.

// weights is a stack of unnormalized attention weights, for each segment and row of some bundles.
type weights struct {
	stats        []asm.Stat // [segment][row]
	exponentials []float32  // [segment][row][ScoreStride]
}

// scoreSum is a task that adds up the partial scores of a sequence's bundles, over a range of segments.
type scoreSum struct {
	sequence *Sequence
	task
}

const scoreSumSegments = 16

// planScores reserves the partial scores of a sequence's bundles, which start at first, and plans their sums.
func (p *plan) planScores(s *Sequence, first int) {
	for i := first; i < len(p.bundles); i++ {
		if b := &p.bundles[i]; b.unscoredRows() < b.rows() {
			from, to := b.segments()
			b.partial, p.partials = p.partials, p.partials+(to-from)*asm.Segment
		}
	}
	for from := 0; from*asm.Segment < len(s.Scores); from += scoreSumSegments {
		part := task{first: first, end: len(p.bundles), from: from, to: from + scoreSumSegments}
		p.scoreSums = append(p.scoreSums, scoreSum{s, part})
	}
}

// dropLocalScoreSums drops the sums of the sequences whose bundles all lie in the same tasks.
// Those tasks add to the scores directly.
func (p *plan) dropLocalScoreSums() {
	tasks := p.tasks
	p.scoreSums = slices.DeleteFunc(p.scoreSums, func(t scoreSum) bool {
		if t.first == t.end || p.bundles[t.first].partial == unscored {
			return false
		}
		for tasks[0].end <= t.first {
			tasks = tasks[1:]
		}
		for i := t.first; i < t.end && t.end <= tasks[0].end; i++ {
			p.bundles[i].direct, p.bundles[i].clears = true, i == t.first
		}
		return p.bundles[t.first].direct
	})
}

// unscoredRows returns how many rows come before the scored ones.
func (b *bundle) unscoredRows() int {
	s := b.sequence
	return max(s.Past+s.New-s.Scored-b.index, 0) * b.heads
}

func (o *Operator) prepareScores() {
	o.totals = grow(o.totals, o.plan.splitRows)
	o.partials = grow(o.partials, o.plan.partials)
	o.splitWeights = grow(o.splitWeights, len(o.plan.tasks))
	for i := range o.scratch {
		o.scratch[i].weights.pop(len(o.scratch[i].weights.stats))
	}
	for i := range o.splitWeights {
		o.splitWeights[i].summed.Store(o.plan.bundles[o.plan.tasks[i].first].splitRow == notSplit)
	}
}

// push adds rows, and returns them.
func (w *weights) push(rows int) weights {
	first := len(w.stats)
	w.stats = slices.Grow(w.stats, rows)[:first+rows]
	w.exponentials = slices.Grow(w.exponentials, rows*asm.ScoreStride)[:(first+rows)*asm.ScoreStride]
	return w.from(first)
}

func (w *weights) pop(rows int) {
	w.stats, w.exponentials = w.stats[:len(w.stats)-rows], w.exponentials[:len(w.exponentials)-rows*asm.ScoreStride]
}

func (w weights) from(row int) weights {
	return weights{w.stats[row:], w.exponentials[row*asm.ScoreStride:]}
}

// keep records the stats of some rows, and zeroes their exponentials outside seen, which are garbage.
func (w weights) keep(first int, stats []asm.Stat, seen interval) {
	copy(w.stats[first:], stats)
	for r := first; !seen.empty() && seen != (interval{0, asm.Segment}) && r < first+len(stats); r++ {
		clear(w.row(r)[:seen.from])
		clear(w.row(r)[seen.to:])
	}
}

func (w weights) row(r int) []float32 { return w.exponentials[r*asm.ScoreStride:][:asm.Segment] }

// weightsRef says where a task of split bundles has left their weights.
type weightsRef struct {
	worker, first int         // the worker whose scratch has them, and their first row there
	summed        atomic.Bool // a worker has claimed them
}

// scoreSplit turns the weights of split bundles into partial scores. A worker takes its own tasks first and
// then any that are left, since fetching weights from another core's cache costs more than summing them.
func (o *Operator) scoreSplit(worker, _ int) {
	for _, own := range [...]bool{true, false} {
		for i, t := range o.plan.tasks {
			a := &o.splitWeights[i]
			if own && a.worker != worker || a.summed.Load() || a.summed.Swap(true) {
				continue
			}
			w := o.scratch[a.worker].weights.from(a.first)
			for j := t.first; j < t.end; j++ {
				if b := &o.plan.bundles[j]; b.partial != unscored {
					o.fillPartial(&o.scratch[worker], b, o.totals[b.splitRow:][:b.rows()], interval{t.from, t.to}, w)
					w = w.from((t.to - t.from) * b.rows())
				}
			}
		}
	}
}

// fillPartial computes a bundle's partial scores over some segments, given its rows' final stats.
func (o *Operator) fillPartial(s *scratch, b *bundle, totals []asm.Stat, segments interval, w weights) {
	skipped := b.unscoredRows()
	totals = totals[skipped:]
	s.factors, s.scores = grow(s.factors, len(totals)), grow(s.scores, asm.TileRows*asm.ScoreStride)
	from, _ := b.segments()
	scores := b.sequence.Scores
	if b.clears && segments.from == from { // Also clear the scores before its window.
		clear(scores[:min(segments.to*asm.Segment, len(scores))])
	} else if b.clears {
		clear(scores[segments.from*asm.Segment : min(segments.to*asm.Segment, len(scores))])
	}
	for segment := segments.from; segment < segments.to; segment++ {
		first := (segment-segments.from)*b.rows() + skipped
		partial := s.scores[:asm.Segment]
		if !b.direct {
			partial = o.partials[b.partial+(segment-from)*asm.Segment:][:asm.Segment]
		}
		// Rows that saw nothing hold garbage, so they are left out or cleared.
		seeing := interval{len(totals), 0}
		for r, total := range totals {
			if stat := w.stats[first+r]; stat.Sum != 0 {
				s.factors[r] = float32(math.Exp(float64(stat.Max-total.Max))) / total.Sum
				seeing = interval{min(seeing.from, r), r + 1}
			}
		}
		for r := seeing.from; r < seeing.to; r++ {
			if w.stats[first+r].Sum == 0 {
				s.factors[r] = 0
				clear(w.row(first + r))
			}
		}
		if seeing.empty() {
			clear(partial)
		} else {
			exponentials := w.exponentials[(first+seeing.from)*asm.ScoreStride:]
			o.kernels.SumRows(partial, s.factors[seeing.from:seeing.to], exponentials)
		}
		if b.direct {
			o.kernels.Add(scores[segment*asm.Segment:min((segment+1)*asm.Segment, len(scores))], partial)
		}
	}
}

// addPartials runs one scoreSum.
func (o *Operator) addPartials(_, i int) {
	t := o.plan.scoreSums[i]
	scores := t.sequence.Scores
	all := interval{t.from * asm.Segment, min(t.to*asm.Segment, len(scores))}
	clear(scores[all.from:all.to])
	for j := t.first; j < t.end; j++ {
		b := &o.plan.bundles[j]
		from, to := b.segments()
		if part := (interval{from * asm.Segment, to * asm.Segment}).clamp(all); b.partial != unscored && !part.empty() {
			o.kernels.Add(scores[part.from:part.to], o.partials[b.partial+part.from-from*asm.Segment:])
		}
	}
}
