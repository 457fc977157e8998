package llm

import (
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
)

// batch is one step's work. Its memory serves step after step.
type batch struct {
	jobs []*job

	// By input.
	lanes  []*lane
	inputs []actors.Input
	keep   []int // tokens to commit

	tokens   []int32 // by row
	rows     []int   // those whose logits are wanted
	readings []reading
	read     bool // the logits have been, so the step cannot be taken again
}

// reading is the logits of a lane that reaches its last known token: a row for
// that token, and one for each draft.
type reading struct {
	job         *job
	input       int
	first, rows int // among the wanted
	accepted    int // drafts
}

func (b *batch) reset() {
	clear(b.jobs)
	clear(b.lanes)
	clear(b.inputs)
	clear(b.readings)
	*b = batch{b.jobs[:0], b.lanes[:0], b.inputs[:0], b.keep[:0], b.tokens[:0], b.rows[:0], b.readings[:0], false}
}

func (b *batch) fill(plan []scheduler.Share[*job], waiting []*job) {
	for i, share := range plan {
		j, l := share.Job, share.Job.active()[share.Sequence]
		if i == 0 || plan[i-1].Job != j {
			b.jobs = append(b.jobs, j)
		}
		input := actors.Input{Sequence: l.sequence, Tokens: l.tokens[l.computed:][:share.Tokens]}
		if share.Sequence == 0 {
			input.Checkpoints = j.branches(share.Tokens, waiting)
		}
		if share.Drafts > 0 {
			input.Tokens = slices.Concat(input.Tokens, l.drafts[:share.Drafts])
			for accepted := 0; accepted < share.Drafts && !j.certain; accepted++ {
				input.Drafts = append(input.Drafts, share.Tokens+accepted)
			}
		}
		b.lanes, b.inputs, b.keep = append(b.lanes, l), append(b.inputs, input), append(b.keep, share.Tokens)
		b.tokens = append(b.tokens, input.Tokens...)

		if share.Tokens == l.pending() && l != j.trunk && !l.replaying() {
			r := reading{job: j, input: i, first: len(b.rows), rows: 1 + share.Drafts}
			for row := len(b.tokens) - r.rows; row < len(b.tokens); row++ {
				b.rows = append(b.rows, row)
			}
			b.readings = append(b.readings, r)
		}
	}
}

// jobOf returns the job that an input belongs to.
func (b *batch) jobOf(input int) *job {
	return b.jobs[slices.IndexFunc(b.jobs, func(j *job) bool { return slices.Contains(j.active(), b.lanes[input]) })]
}

// compute takes a batch through the model, has the logits read, and commits all
// but the drafts that were wrong.
func (e *engine) compute(b *batch) error {
	defer e.health.watch(len(b.tokens))()
	step, err := e.runtime.Begin(e.ctx, b.inputs)
	if err != nil {
		return err
	}
	defer e.noteLosses(step)
	defer step.Abort()
	logits, err := e.forward(step, b.tokens, b.rows)
	if err != nil {
		return err
	}

	for len(e.samplers) < step.Workers() {
		e.samplers = append(e.samplers, sampler{kernels: e.kernels})
	}
	b.read = true
	err = step.Parallel(len(b.readings), func(worker, i int) {
		r, vocabulary := &b.readings[i], len(logits)/len(b.rows)
		l, own := b.lanes[r.input], logits[r.first*vocabulary:][:r.rows*vocabulary]
		r.accepted, l.err = r.job.strategy.read(&e.samplers[worker], r.job, l, slices.Chunk(own, vocabulary))
	})
	if err != nil {
		return err
	}
	for _, r := range b.readings {
		b.keep[r.input] += r.accepted
	}
	if err := step.CommitFirst(b.keep); err != nil {
		return err
	}
	for i, l := range b.lanes {
		l.computed, l.stepped = l.computed+b.keep[i], true
	}
	e.counters.count(b)
	return nil
}

// noteLosses tells the lanes what eviction has taken from them.
func (e *engine) noteLosses(step *actors.Step) {
	for _, loss := range step.Losses() {
		e.counters.evicted.Add(int64(loss.Tokens))
		for _, j := range e.scheduler.Admitted() {
			for _, l := range j.active() {
				if l.sequence.PID().Equal(loss.Sequence) {
					l.evicted += loss.Tokens
				}
			}
		}
	}
}
