package attention

import (
	"fmt"
	"sync/atomic"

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
	kernels      asm.Kernels
	call         *Call
	plan         plan
	scratch      []scratch // by worker
	splitResults results   // per segment of each split bundle, until they are merged

	unshifters unshifters
	unshifter  *unshifter // the call's, or nil if it has no shift
	notFinite  atomic.Pointer[NotFiniteError]

	masks      masks
	similarity similarity

	// For scores.
	totals       []asm.Stat   // the final stats of split bundles' rows, indexed from bundle.splitRow
	partials     []float32    // the partial scores of all scored bundles
	splitWeights []weightsRef // by task

	// The phases, bound once because binding a method allocates.
	store, attend, merge, score, sumScores func(worker, task int)
}

// NewOperator returns an operator that computes with the given kernels.
func NewOperator(kernels asm.Kernels) *Operator {
	o := &Operator{kernels: kernels}
	o.store = o.storeTokens
	o.attend = o.attendTask
	o.merge = o.mergeBundle
	o.score = o.scoreSplit
	o.sumScores = o.addPartials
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
	o.call, o.unshifter = c, o.unshifters.prepare(c)
	o.notFinite.Store(nil)
	o.plan.make(c, &o.masks, workers.Workers())
	o.scratch = grow(o.scratch, workers.Workers())
	o.splitResults.grow(o.plan.splitRows, c.SumWidth())
	if o.plan.partials > 0 {
		o.prepareScores()
	}

	if err := workers.Parallel(len(o.plan.stores), o.store); err != nil {
		return err
	}
	if err := o.notFinite.Load(); err != nil {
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
	if len(o.plan.scoreSums) == 0 {
		return nil
	}
	return workers.Parallel(len(o.plan.scoreSums), o.sumScores)
}

// mergeBundle merges a split bundle's segments, in the order that attendVisit uses for an unsplit one.
func (o *Operator) mergeBundle(worker, i int) {
	b := &o.plan.bundles[o.plan.split[i]]
	total := &o.scratch[worker].total
	total.grow(b.rows(), o.call.SumWidth())
	total.start(o.call, b)
	from, to := b.segments()
	for segment := range to - from {
		total.merge(o.kernels, o.splitResults.slice(b.splitRow+segment*b.rows(), b.rows()))
	}
	o.finish(b, *total)
	if b.partial != unscored {
		copy(o.totals[b.splitRow:], total.stats)
	}
}

// finish divides the weighted sums by the sums of their weights.
func (o *Operator) finish(b *bundle, total results) {
	for t := range b.tokens {
		for h := range b.heads {
			r, output := t*b.heads+h, o.call.output(b.row+t, b.head+h)
			if total.stats[r].Sum == 0 { // It has seen no key.
				clear(output)
			} else {
				o.kernels.Scale(output, total.sums[r*total.width:], 1/total.stats[r].Sum)
			}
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
