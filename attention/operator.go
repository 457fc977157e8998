package attention

import (
	"fmt"

	"github.com/quire/quire/asm"
)

// Workers runs an operator's work.
type Workers interface {
	// Workers returns the most calls that Parallel makes at once.
	Workers() int
	// Parallel calls do for each task below tasks and returns when all are done.
	// Calls that overlap have different worker numbers, below Workers().
	Parallel(tasks int, do func(worker, task int)) error
}

// Operator is the fast path. Its output has the same bits however tokens are
// batched and chunked, at any block size and on any number of workers.
//
// It keeps scratch memory, so that calls allocate nothing once it has grown. Use
// one Operator for one call at a time.
type Operator struct {
	kernels asm.Kernels
	call    *Call
	plan    plan
	scratch []scratch // by worker
	parked  results   // of the segments of split bundles

	masks      masks
	similarity similarity

	// For scores.
	totals   []asm.Stat // of each split bundle's rows, from its first parked one on
	partials []float32  // each scored bundle's share
	authors  []author   // by task

	// The phases, bound once because binding a method allocates.
	store, attend, merge, score, tally func(worker, task int)
}

// NewOperator returns an operator that computes with the given kernels.
func NewOperator(kernels asm.Kernels) *Operator {
	o := &Operator{kernels: kernels}
	o.store, o.attend, o.merge, o.score, o.tally = o.storeStretch, o.attendTask, o.mergeBundle, o.scoreSplit, o.addPartials
	return o
}

// Attend runs a call on the workers, or with nil on the calling goroutine.
func (o *Operator) Attend(c *Call, workers Workers) error {
	if err := c.Check(); err != nil {
		return err
	}
	workers, err := orAlone(workers)
	if err != nil {
		return err
	}
	if err := o.masks.estimate(o.kernels, c, workers); err != nil {
		return err
	}
	o.call = c
	o.plan.make(c, &o.masks, workers.Workers())
	o.scratch = grow(o.scratch, workers.Workers())
	if o.parked.grow(o.plan.parkedRows, c.SumWidth()); o.plan.partials > 0 {
		o.prepareScores()
	}

	if err := workers.Parallel(len(o.plan.stores), o.store); err != nil {
		return err
	}
	if err := workers.Parallel(len(o.plan.tasks), o.attend); err != nil {
		return err
	}
	if err := workers.Parallel(len(o.plan.split), o.merge); err != nil {
		return err
	}
	if len(o.plan.split) > 0 && o.plan.partials > 0 {
		if err := workers.Parallel(len(o.scratch), o.score); err != nil {
			return err
		}
	}
	if len(o.plan.tallies) == 0 {
		return nil
	}
	return workers.Parallel(len(o.plan.tallies), o.tally)
}

func (o *Operator) storeStretch(_, i int) { o.call.store(o.kernels, o.plan.stores[i]) }

func (o *Operator) attendTask(worker, i int) {
	t, s := o.plan.tasks[i], &o.scratch[worker]
	bundles := o.plan.bundles[t.first:t.end]
	if o.plan.partials > 0 && bundles[0].parked != whole {
		o.authors[i].worker, o.authors[i].first = worker, len(s.weights.stats)
	}
	var common results
	if t.shared > 0 {
		common = o.attendShared(s, bundles, t.shared)
	}
	for j, row := 0, 0; j < len(bundles); j, row = j+1, row+bundles[j].rows() {
		b, from, to := &bundles[j], t.from, t.to
		var total results
		if t.shared > 0 {
			_, to = b.segments()
			from, total = t.shared, common.slice(row, b.rows())
		} else if b.parked == whole {
			from, to = b.segments()
			total = s.startTotal(o.call, b)
		}
		// The head is cut to the task's segments, so that prefetching goes on with the next.
		head := o.call.head(b.sequence, b.kvHead)
		head.Blocks = head.Blocks[:min(to*asm.Segment/head.BlockSize, len(head.Blocks))]
		if j+1 < len(bundles) {
			next := o.call.head(bundles[j+1].sequence, bundles[j+1].kvHead)
			next.Blocks, head.Next = next.Blocks[max(max(t.from, t.shared)*asm.Segment, bundles[j+1].seen)/head.BlockSize:], &next
		}
		var kept weights
		if b.partial != unscored {
			kept = s.weights.push((to - from) * b.rows())
		}
		if o.attendSegments(s, b, &head, from, to, total, kept); b.parked != whole {
			continue
		}
		if o.finish(b, total); b.partial != unscored {
			o.fillShare(s, b, total.stats, span{from, to}, kept)
			s.weights.pop(len(kept.stats))
		}
	}
}

// attendSegments takes a bundle through some of its segments, a tile at a time.
// They are merged into total, unless the bundle is split.
func (o *Operator) attendSegments(s *scratch, b *bundle, head *asm.Head, from, to int, total results, kept weights) {
	c, k, rows := o.call, o.kernels, b.rows()
	s.makeRoom(c, rows)
	s.loadQueries(k, c, b, 0)
	firstSegment, _ := b.segments()
	for segment := from; segment < to; segment++ {
		if s.enter(c, b, segment); len(s.filled) == 0 && b.parked == whole && b.partial == unscored {
			continue
		}
		for first := 0; first < rows; first += asm.TileRows {
			n, at := min(asm.TileRows, rows-first), (segment-from)*rows+first
			part, scores := s.part.slice(0, n), s.scores
			if b.parked != whole {
				part = o.parked.slice(b.parked+(from-firstSegment)*rows+at, n)
			}
			if b.partial != unscored {
				scores = kept.exponentials[at*asm.ScoreStride:]
			}
			seen := s.attend(k, head, first, scores, part)
			if seen.empty() {
				part.forget()
			} else if b.parked == whole {
				total.slice(first, n).merge(k, part)
			}
			if b.partial != unscored {
				kept.keep(at, part.stats, seen)
			}
		}
	}
}

// mergeBundle folds a split bundle's segments in the order that attendSegments would have.
func (o *Operator) mergeBundle(worker, i int) {
	b := &o.plan.bundles[o.plan.split[i]]
	total := o.scratch[worker].startTotal(o.call, b)
	from, to := b.segments()
	for segment := range to - from {
		total.merge(o.kernels, o.parked.slice(b.parked+segment*b.rows(), b.rows()))
	}
	if o.finish(b, total); b.partial != unscored {
		copy(o.totals[b.parked:], total.stats)
	}
}

// finish divides the weighted sums by the sums of their weights.
func (o *Operator) finish(b *bundle, total results) {
	for t := range b.tokens {
		for h := range b.heads {
			r := t*b.heads + h
			o.kernels.Scale(o.call.output(b.row+t, b.head+h), total.sums[r*total.width:], 1/total.stats[r].Sum)
		}
	}
}

// orAlone returns the workers, or for nil the calling goroutine.
func orAlone(workers Workers) (Workers, error) {
	if workers == nil {
		return alone{}, nil
	} else if n := workers.Workers(); n < 1 {
		return nil, fmt.Errorf("attention needs at least one worker, not %d", n)
	}
	return workers, nil
}

type alone struct{}

func (alone) Workers() int { return 1 }

func (alone) Parallel(tasks int, do func(worker, task int)) error {
	for task := range tasks {
		do(0, task)
	}
	return nil
}
