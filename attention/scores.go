package attention

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/quire/quire/asm"
)

// A key's weight is known only when its row has seen all segments. So a scored
// bundle keeps its exponentials instead of overwriting them, and then sums its
// rows into a share of its own. The shares add up in a fixed order, which keeps
// the scores' bits the same on any number of workers.

// weights is what bundles' rows got in each of their segments.
type weights struct {
	stats        []asm.Stat // [segment][row]
	exponentials []float32  // [segment][row][ScoreStride]
}

// tally is a task that adds up the shares of a sequence's bundles in some segments.
type tally struct {
	sequence *Sequence
	task
}

const tallySegments = 16

// addTallies plans the scores of the sequence whose bundles are those from first on.
func (p *plan) addTallies(s *Sequence, first int) {
	for i := first; i < len(p.bundles); i++ {
		if b := &p.bundles[i]; b.unscoredRows() < b.rows() {
			from, to := b.segments()
			b.partial, p.partials = p.partials, p.partials+(to-from)*asm.Segment
		}
	}
	for from := 0; from*asm.Segment < len(s.Scores); from += tallySegments {
		part := task{first: first, end: len(p.bundles), from: from, to: from + tallySegments}
		p.tallies = append(p.tallies, tally{s, part})
	}
}

// dropTallies drops those whose bundles are all in the same tasks, which can do without.
func (p *plan) dropTallies() {
	tasks := p.tasks
	p.tallies = slices.DeleteFunc(p.tallies, func(t tally) bool {
		if t.first == t.end || p.bundles[t.first].partial == unscored {
			return false
		}
		for tasks[0].end <= t.first {
			tasks = tasks[1:]
		}
		for i := t.first; i < t.end && t.end <= tasks[0].end; i++ {
			p.bundles[i].direct, p.bundles[i].opens = true, i == t.first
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
	o.totals = grow(o.totals, o.plan.parkedRows)
	o.partials = grow(o.partials, o.plan.partials)
	o.authors = grow(o.authors, len(o.plan.tasks))
	for i := range o.scratch {
		o.scratch[i].weights.pop(len(o.scratch[i].weights.stats))
	}
	for i := range o.authors {
		o.authors[i].summed.Store(o.plan.bundles[o.plan.tasks[i].first].parked == whole)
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

// keep notes the stats of some rows, whose exponentials are garbage outside a span.
func (w weights) keep(first int, stats []asm.Stat, seen span) {
	copy(w.stats[first:], stats)
	for r := first; !seen.empty() && seen != (span{0, asm.Segment}) && r < first+len(stats); r++ {
		clear(w.row(r)[:seen.from])
		clear(w.row(r)[seen.to:])
	}
}

func (w weights) row(r int) []float32 { return w.exponentials[r*asm.ScoreStride:][:asm.Segment] }

// author says where a task of split bundles has left their weights.
type author struct {
	worker, first int
	summed        atomic.Bool
}

// scoreSplit has a worker sum its own tasks' weights, and only then any that are left:
// fetching them from another core's cache costs more than the sums.
func (o *Operator) scoreSplit(worker, _ int) {
	for _, own := range [...]bool{true, false} {
		for i, t := range o.plan.tasks {
			a := &o.authors[i]
			if own && a.worker != worker || a.summed.Load() || a.summed.Swap(true) {
				continue
			}
			w := o.scratch[a.worker].weights.from(a.first)
			for j := t.first; j < t.end; j++ {
				if b := &o.plan.bundles[j]; b.partial != unscored {
					o.fillShare(&o.scratch[worker], b, o.totals[b.parked:][:b.rows()], span{t.from, t.to}, w)
					w = w.from((t.to - t.from) * b.rows())
				}
			}
		}
	}
}

// fillShare fills in some segments of the share of a bundle whose totals are known.
func (o *Operator) fillShare(s *scratch, b *bundle, totals []asm.Stat, segments span, w weights) {
	skipped := b.unscoredRows()
	totals = totals[skipped:]
	s.factors, s.scores = grow(s.factors, len(totals)), grow(s.scores, asm.TileRows*asm.ScoreStride)
	from, _ := b.segments()
	scores := b.sequence.Scores
	if b.opens && segments.from == from { // with all that is behind its window
		clear(scores[:min(segments.to*asm.Segment, len(scores))])
	} else if b.opens {
		clear(scores[segments.from*asm.Segment : min(segments.to*asm.Segment, len(scores))])
	}
	for segment := segments.from; segment < segments.to; segment++ {
		first, share := (segment-segments.from)*b.rows()+skipped, s.scores[:asm.Segment]
		if !b.direct {
			share = o.partials[b.partial+(segment-from)*asm.Segment:][:asm.Segment]
		}
		// Rows that saw nothing hold garbage, so they are left out or cleared.
		seeing := span{len(totals), 0}
		for r, total := range totals {
			if stat := w.stats[first+r]; stat.Sum != 0 {
				s.factors[r] = float32(math.Exp(float64(stat.Max-total.Max))) / total.Sum
				seeing = span{min(seeing.from, r), r + 1}
			}
		}
		for r := seeing.from; r < seeing.to; r++ {
			if w.stats[first+r].Sum == 0 {
				s.factors[r] = 0
				clear(w.row(first + r))
			}
		}
		if seeing.empty() {
			clear(share)
		} else {
			exponentials := w.exponentials[(first+seeing.from)*asm.ScoreStride:]
			o.kernels.SumRows(share, s.factors[seeing.from:seeing.to], exponentials)
		}
		if b.direct {
			o.kernels.Add(scores[segment*asm.Segment:min((segment+1)*asm.Segment, len(scores))], share)
		}
	}
}

func (o *Operator) addPartials(_, i int) {
	t := o.plan.tallies[i]
	scores := t.sequence.Scores
	all := span{t.from * asm.Segment, min(t.to*asm.Segment, len(scores))}
	clear(scores[all.from:all.to])
	for j := t.first; j < t.end; j++ {
		b := &o.plan.bundles[j]
		from, to := b.segments()
		if part := (span{from * asm.Segment, to * asm.Segment}).clamp(all); b.partial != unscored && !part.empty() {
			o.kernels.Add(scores[part.from:part.to], o.partials[b.partial+part.from-from*asm.Segment:])
		}
	}
}
