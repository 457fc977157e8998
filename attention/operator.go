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

	// The phases, bound once because binding a method allocates.
	store, attend, merge func(worker, task int)
}

// NewOperator returns an operator that computes with the given kernels.
func NewOperator(kernels asm.Kernels) *Operator {
	o := &Operator{kernels: kernels}
	o.store, o.attend, o.merge = o.storeStretch, o.attendTask, o.mergeBundle
	return o
}

// Attend runs a call on the workers, or with nil on the calling goroutine.
func (o *Operator) Attend(c *Call, workers Workers) error {
	if err := c.Check(); err != nil {
		return err
	}
	if workers == nil {
		workers = alone{}
	}
	n := workers.Workers()
	if n < 1 {
		return fmt.Errorf("attention needs at least one worker, not %d", n)
	}
	o.call = c
	o.plan.make(c, n)
	o.scratch = grow(o.scratch, n)
	o.parked.grow(o.plan.parkedRows, c.SumWidth())

	if err := workers.Parallel(len(o.plan.stores), o.store); err != nil {
		return err
	}
	if err := workers.Parallel(len(o.plan.tasks), o.attend); err != nil {
		return err
	}
	return workers.Parallel(len(o.plan.split), o.merge)
}

func (o *Operator) storeStretch(_, i int) { o.call.store(o.kernels, o.plan.stores[i]) }

func (o *Operator) attendTask(worker, i int) {
	t, s := o.plan.tasks[i], &o.scratch[worker]
	bundles := o.plan.bundles[t.first:t.end]
	for j := range bundles {
		b, from, to := &bundles[j], t.from, t.to
		if b.parked == whole {
			from, to = b.segments()
		}
		// The head is cut to the task's segments, so that prefetching goes on with the next.
		head := o.call.head(b.sequence, b.kvHead)
		head.Blocks = head.Blocks[:min(to*asm.Segment/head.BlockSize, len(head.Blocks))]
		if j+1 < len(bundles) {
			next := o.call.head(bundles[j+1].sequence, bundles[j+1].kvHead)
			next.Blocks, head.Next = next.Blocks[max(t.from*asm.Segment, bundles[j+1].seen)/head.BlockSize:], &next
		}
		o.attendSegments(s, b, &head, from, to)
		if b.parked == whole {
			o.finish(b, s.total)
		}
	}
}

// attendSegments takes a bundle through some of its segments, a tile at a time.
func (o *Operator) attendSegments(s *scratch, b *bundle, head *asm.Head, from, to int) {
	c, k := o.call, o.kernels
	group, scale := c.group(), c.scale()
	rows, width := b.tokens*group, group*c.KeyDim
	queries := func(t int) []float32 { return c.Query.row(b.row+t, c.Heads*c.KeyDim)[b.kvHead*width:][:width] }

	for t := range b.tokens {
		asm.Prefetch(queries(t))
	}
	s.prepare(c, rows)
	for t := range b.tokens {
		k.Scale(s.queries[t*width:][:width], queries(t), scale)
		view := view{from: c.firstSeen(b.sequence, b.index+t), to: b.index + t + 1}
		for h := range group {
			if len(c.Slopes) > 0 {
				view.slope, view.position = c.Slopes[b.kvHead*group+h], b.sequence.position(b.index+t)
			}
			s.views[t*group+h] = view
		}
	}
	firstSegment, _ := b.segments()
	for segment := from; segment < to; segment++ {
		s.enter(c, b, segment)
		for first := 0; first < rows; first += asm.TileRows {
			n := min(asm.TileRows, rows-first)
			if b.parked != whole {
				if part := o.parked.slice(b.parked+(segment-firstSegment)*rows+first, n); !s.attend(k, head, first, part) {
					part.reset()
				}
			} else if part := s.part.slice(0, n); s.attend(k, head, first, part) {
				s.total.slice(first, n).merge(k, part)
			}
		}
	}
}

// mergeBundle folds a split bundle's segments in the order that attendSegments would have.
func (o *Operator) mergeBundle(worker, i int) {
	b, s := &o.plan.bundles[o.plan.split[i]], &o.scratch[worker]
	rows := b.tokens * o.call.group()
	s.prepare(o.call, rows)
	from, to := b.segments()
	for segment := range to - from {
		s.total.merge(o.kernels, o.parked.slice(b.parked+segment*rows, rows))
	}
	o.finish(b, s.total)
}

// finish divides the weighted sums by the sums of their weights.
func (o *Operator) finish(b *bundle, total results) {
	group := o.call.group()
	for t := range b.tokens {
		for h := range group {
			r := t*group + h
			o.kernels.Scale(o.call.output(b.row+t, b.kvHead*group+h), total.sums[r*total.width:], 1/total.stats[r].Sum)
		}
	}
}

type alone struct{}

func (alone) Workers() int { return 1 }

func (alone) Parallel(tasks int, do func(worker, task int)) error {
	for task := range tasks {
		do(0, task)
	}
	return nil
}
