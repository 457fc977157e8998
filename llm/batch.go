package llm

import "github.com/quire/quire/actors"

// batch is one step's work.
type batch struct {
	jobs   []*job
	inputs []actors.Input // by job
	tokens []int32        // by row
	// Jobs that reach their last known token get the next, from that row's logits.
	samples []sample
	rows    []int
}

type sample struct {
	job   *job
	token Token
	err   error
}

func (e *engine) nextBatch() *batch {
	var b batch
	shares, _ := e.shares()
	for i, j := range e.running {
		if shares[i] == 0 {
			continue
		}
		tokens := j.tokens[j.computed:][:shares[i]]
		b.jobs, b.inputs = append(b.jobs, j), append(b.inputs, actors.Input{Sequence: j.sequence, Tokens: tokens})
		b.tokens = append(b.tokens, tokens...)
		if shares[i] == j.pending() {
			b.samples, b.rows = append(b.samples, sample{job: j}), append(b.rows, len(b.tokens)-1)
		}
	}
	return &b
}

// compute takes a batch through the model, samples, and commits.
func (e *engine) compute(b *batch) error {
	step, err := e.runtime.Begin(e.ctx, b.inputs)
	if err != nil {
		return err
	}
	defer step.Abort()
	logits, err := e.model.Forward(step, b.tokens, b.rows)
	if err != nil {
		return err
	}

	for len(e.samplers) < step.Workers() {
		e.samplers = append(e.samplers, sampler{kernels: e.kernels})
	}
	err = step.Parallel(len(b.samples), func(worker, i int) {
		s, vocabulary := &b.samples[i], e.model.Vocabulary
		s.token, s.err = e.samplers[worker].sample(&s.job.choice, logits[i*vocabulary:][:vocabulary], s.job.prompt, s.job.answer)
	})
	if err != nil {
		return err
	}
	return step.Commit()
}
