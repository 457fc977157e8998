package llm

import (
	"errors"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// batch is one step's work. Its slices are reused from step to step.
type batch struct {
	jobs []*job

	// By input.
	branches []*branch
	inputs   []actors.Input
	keep     []int // tokens to commit

	tokens   []int32      // by row
	rows     []int        // the rows whose logits are wanted
	texts    []model.Text // that end at those rows, where the model embeds or reranks
	readings []reading
	guesses  []guess // the last drafts that are yet to come from the draft model
	read     bool    // the strategies have read the logits, which must happen only once
}

// reading is the logits of a branch that reaches its last known token: a row for
// that token, and one for each draft.
type reading struct {
	job         *job
	input       int
	first, rows int // its range in batch.rows
	accepted    int // drafts that were right
	stored      int // drafts that can be committed: all but a draft model's last guess
}

func (b *batch) reset() {
	clear(b.jobs)
	clear(b.branches)
	clear(b.inputs)
	clear(b.readings)
	clear(b.texts)
	clear(b.guesses[:cap(b.guesses)])
	*b = batch{
		jobs: b.jobs[:0], branches: b.branches[:0], inputs: b.inputs[:0], keep: b.keep[:0],
		tokens: b.tokens[:0], rows: b.rows[:0], texts: b.texts[:0], readings: b.readings[:0],
		guesses: b.guesses[:0],
	}
}

// fill turns the scheduler's plan into inputs. The waiting jobs decide where checkpoints go.
func (b *batch) fill(plan []scheduler.Share[*job], waiting []*job) {
	for i, share := range plan {
		j := share.Job
		br := j.active()[share.Sequence]
		if i == 0 || plan[i-1].Job != j {
			b.jobs = append(b.jobs, j)
		}
		input := actors.Input{Sequence: br.sequence, Tokens: br.tokens[br.computed:][:share.Tokens]}
		if share.Sequence == 0 {
			input.Checkpoints = j.branchPoints(share.Tokens, waiting)
		}
		if share.Drafts > 0 {
			input.Tokens = slices.Concat(input.Tokens, br.drafts[:share.Drafts])
			for accepted := 0; accepted < share.Drafts && !j.certain; accepted++ {
				input.Drafts = append(input.Drafts, share.Tokens+accepted)
			}
		}
		b.branches = append(b.branches, br)
		b.inputs = append(b.inputs, input)
		b.keep = append(b.keep, share.Tokens)
		b.tokens = append(b.tokens, input.Tokens...)

		if share.Tokens == br.pending() && br != j.trunk && !br.replaying() {
			r := reading{job: j, input: i, first: len(b.rows), rows: 1 + share.Drafts, stored: share.Drafts}
			if br.guess != nil && share.Drafts > 0 {
				r.stored--
				beforeLast := len(b.tokens) - 2 // The last row holds the placeholder.
				b.guesses = append(b.guesses, guess{branch: br, ahead: r.stored, row: beforeLast})
			}
			for row := len(b.tokens) - r.rows; row < len(b.tokens); row++ {
				b.rows = append(b.rows, row)
			}
			b.readings = append(b.readings, r)
			if j.texts != nil {
				b.texts = append(b.texts, j.texts.rowsOf(br, len(b.tokens)-share.Tokens, len(b.tokens)))
			}
		}
	}
}

// jobOf returns the job that an input belongs to.
func (b *batch) jobOf(input int) *job {
	owns := func(j *job) bool { return slices.Contains(j.active(), b.branches[input]) }
	return b.jobs[slices.IndexFunc(b.jobs, owns)]
}

// compute takes a batch through the model, has the logits read, and commits all but the drafts that were wrong.
//
// State that is not finite shows only at the commit, which aborts the whole step. The strategies have drawn their
// tokens by then. So the step is computed again, to the same bits, and committed without the input at fault.
func (e *engine) compute(b *batch) error {
	err := e.runStep(b)
	for b.read && len(b.jobs) > 1 {
		bad, is := errors.AsType[*messages.NotFiniteError](err)
		if !is || b.keep[bad.Input] == 0 {
			break
		}
		b.keep[bad.Input] = 0
		b.branches[bad.Input].err = err
		e.health.doubt()
		e.cancelPrefetches() // They could take the blocks that the step has just returned.
		err = e.runStep(b)
	}
	if err != nil {
		return err
	}
	for i, br := range b.branches {
		br.computed += b.keep[i]
		br.stepped = true
	}
	e.counters.count(b)
	return nil
}

// runStep takes a batch from Begin to Commit. It has the logits read, unless an earlier run has.
func (e *engine) runStep(b *batch) error {
	defer e.health.watch(len(b.tokens))()
	step, err := e.runtime.Begin(e.ctx, b.inputs)
	if err != nil {
		return err
	}
	defer e.noteLosses(step)
	defer step.Abort()
	if err := e.guessLast(step, b); err != nil {
		return e.blameDraftModel(err)
	}
	logits, err := e.forward(step, b)
	if err != nil {
		return err
	}
	if !b.read {
		if err := e.readLogits(step, b, logits); err != nil {
			return err
		}
	}
	return e.blameDraftModel(step.CommitFirst(b.keep))
}

// readLogits hands each reading's logits to its job's strategy, and adds the accepted drafts to b.keep.
func (e *engine) readLogits(step *actors.Step, b *batch, logits []float32) error {
	b.read = true
	return step.Parallel(len(b.readings), func(worker, i int) {
		r := &b.readings[i]
		br := b.branches[r.input]
		vocabulary := len(logits) / len(b.rows)
		own := logits[r.first*vocabulary:][:r.rows*vocabulary]
		r.accepted, br.err = r.job.strategy.read(&e.samplers[worker], r.job, br, slices.Chunk(own, vocabulary))
		b.keep[r.input] += min(r.accepted, r.stored)
	})
}

// noteLosses tells the branches what eviction has taken from them.
func (e *engine) noteLosses(step *actors.Step) {
	for _, loss := range step.Losses() {
		e.counters.evicted.Add(int64(loss.Tokens))
		for _, j := range e.scheduler.Admitted() {
			for _, br := range j.active() {
				if br.sequence.PID().Equal(loss.Sequence) {
					br.evicted += loss.Tokens
				}
			}
		}
	}
}
