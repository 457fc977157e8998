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
	o.store, o.attend, o.merge = o.storeBundle, o.attendTask, o.mergeBundle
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

	if err := workers.Parallel(len(o.plan.bundles), o.store); err != nil {
		return err
	}
	if err := workers.Parallel(len(o.plan.tasks), o.attend); err != nil {
		return err
	}
	return workers.Parallel(len(o.plan.split), o.merge)
}

func (o *Operator) storeBundle(_, i int) {
	b := &o.plan.bundles[i]
	o.call.store(o.kernels, b.sequence, b.kvHead, b.row, b.index, b.tokens)
}

// attendTask takes a bundle through some of its segments, a tile at a time.
func (o *Operator) attendTask(worker, i int) {
	c, k, t := o.call, o.kernels, o.plan.tasks[i]
	b, s := &o.plan.bundles[t.bundle], &o.scratch[worker]
	rows, head := b.tokens*c.group(), c.head(b.sequence, b.kvHead)

	s.prepare(c, rows)
	scale := c.scale()
	for r := range rows {
		k.Scale(s.queries[r*c.KeyDim:][:c.KeyDim], c.query(c.locate(b, r)), scale)
	}
	for segment := t.from; segment < t.to; segment++ {
		for first := 0; first < rows; first += asm.TileRows {
			tile := tile{index: b.index, group: c.group(), first: first, rows: min(asm.TileRows, rows-first)}
			if b.parked != whole {
				s.attend(k, &head, tile, segment, o.parked.slice(b.parked+segment*rows+first, tile.rows))
			} else if tile.end(tile.rows-1) > segment*asm.Segment {
				part := s.part.slice(0, tile.rows)
				s.attend(k, &head, tile, segment, part)
				s.total.slice(first, tile.rows).merge(k, part)
			}
		}
	}
	if b.parked == whole {
		o.finish(b, s.total)
	}
}

// mergeBundle folds a split bundle's segments in the order that attendTask would have.
func (o *Operator) mergeBundle(worker, i int) {
	b, s := &o.plan.bundles[o.plan.split[i]], &o.scratch[worker]
	rows := b.tokens * o.call.group()
	s.prepare(o.call, rows)
	for segment := range b.segments() {
		s.total.merge(o.kernels, o.parked.slice(b.parked+segment*rows, rows))
	}
	o.finish(b, s.total)
}

func (o *Operator) finish(b *bundle, total results) {
	for r, stat := range total.stats {
		o.kernels.Scale(o.call.output(o.call.locate(b, r)), total.sums[r*total.width:], 1/stat.Sum)
	}
}

// locate returns the call's row and the query head behind a bundle's row.
func (c *Call) locate(b *bundle, r int) (row, head int) {
	group := c.group()
	return b.row + r/group, b.kvHead*group + r%group
}

type alone struct{}

func (alone) Workers() int { return 1 }

func (alone) Parallel(tasks int, do func(worker, task int)) error {
	for task := range tasks {
		do(0, task)
	}
	return nil
}
