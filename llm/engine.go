package llm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

var errClosed = fmt.Errorf("the model is %w", messages.ErrClosed)

// engine is the goroutine that takes requests through the model, a step at a time.
type engine struct {
	model       *model.Model
	runtime     *actors.Runtime
	kernels     asm.Kernels
	batchTokens int
	samplers    []sampler // by worker

	// Both in order of arrival; all that run came before all that wait.
	running, waiting []*job
	// full is set when memory is short, until a running job leaves.
	full bool
	// squeeze is how often a step's tokens are halved, so that a job that runs
	// alone has room for them beside its windows.
	squeeze int

	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}

	mu       sync.Mutex
	arrivals []*job
	arrived  chan struct{}
}

func startEngine(model *model.Model, runtime *actors.Runtime, kernels asm.Kernels, batchTokens int) *engine {
	e := &engine{
		model: model, runtime: runtime, kernels: kernels, batchTokens: batchTokens,
		stopped: make(chan struct{}), arrived: make(chan struct{}, 1),
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	go e.run()
	return e
}

func (e *engine) stop() {
	e.cancel()
	<-e.stopped
}

func (e *engine) submit(j *job) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return errClosed
	}
	e.arrivals = append(e.arrivals, j)
	signal(e.arrived)
	return nil
}

func (e *engine) run() {
	defer close(e.stopped)
	for e.ctx.Err() == nil {
		e.refresh()
		e.admit()
		if len(e.running) > 0 {
			e.advance()
			continue
		}
		select {
		case <-e.arrived:
		case <-e.ctx.Done():
		}
	}
	e.refresh()
	for _, j := range slices.Concat(e.running, e.waiting) {
		e.fail(j, errClosed)
	}
}

// refresh takes in new jobs and drops those that nobody waits for.
func (e *engine) refresh() {
	e.mu.Lock()
	e.waiting, e.arrivals = append(e.waiting, e.arrivals...), nil
	e.mu.Unlock()

	cancelled := func(j *job) bool { return j.ctx.Err() != nil }
	if len(e.waiting) > 0 && cancelled(e.waiting[0]) {
		e.full = false // The next may fit.
	}
	e.waiting = slices.DeleteFunc(e.waiting, cancelled)
	for _, j := range slices.Clone(e.running) {
		if cancelled(j) {
			e.retire(j)
		}
	}
}

func (e *engine) shares() (shares []int, left int) {
	pending := make([]int, len(e.running))
	for i, j := range e.running {
		pending[i] = j.pending()
	}
	return schedule(pending, e.batchTokens>>e.squeeze)
}

// admit starts waiting jobs while the next step has tokens to spare. A job that
// starts no sooner than it can be computed finds the most in the prefix cache.
func (e *engine) admit() {
	for _, left := e.shares(); left > 0 && len(e.waiting) > 0 && !e.full; {
		j := e.waiting[0]
		e.running, e.waiting = append(e.running, j), e.waiting[1:]
		switch fits, err := e.open(j); {
		case err != nil:
			e.fail(j, err)
		case !fits:
			e.preempt()
		default:
			if !j.admitted {
				j.admitted, j.usage.CachedTokens = true, j.computed
			}
			left -= j.pending()
		}
	}
}

// open gives a job its sequence, and reports whether memory has room for the
// tokens that the running jobs know already. None is set aside for answers.
func (e *engine) open(j *job) (fits bool, err error) {
	if j.sequence, err = e.runtime.Open(e.ctx, messages.Prompt{Tokens: j.tokens, Salt: j.salt}); err != nil {
		return false, err
	}
	if j.computed = j.sequence.Reused(); len(e.running) == 1 {
		return true, nil
	}
	stats, err := e.runtime.Stats(e.ctx)
	room := stats.Free + stats.Evictable
	for _, j := range e.running {
		room -= e.runtime.Bytes(len(j.tokens)) - e.runtime.Bytes(j.computed)
	}
	return room >= 0, err
}

// preempt sends the newest running job back to wait. Its tokens stay in the
// prefix cache for as long as there is room, and it resumes from there.
func (e *engine) preempt() {
	j := e.running[len(e.running)-1]
	e.retire(j)
	e.waiting, e.full = slices.Insert(e.waiting, 0, j), true
}

func (e *engine) retire(j *job) {
	if j.sequence != nil {
		j.sequence.Close()
	}
	j.sequence, e.full, e.squeeze = nil, false, 0
	e.running = slices.DeleteFunc(e.running, func(other *job) bool { return other == j })
}

func (e *engine) fail(j *job, err error) {
	if e.ctx.Err() != nil {
		err = errClosed
	}
	e.retire(j)
	j.outbox.put(Token{}, err)
}

// advance runs one step, or makes room for it.
func (e *engine) advance() {
	b := e.nextBatch()
	err := e.compute(b)
	if _, short := errors.AsType[*messages.ShortageError](err); short && len(e.running) > 1 {
		e.preempt()
		return
	} else if short && len(b.tokens) > 1 {
		e.squeeze++
		return
	}
	if err != nil {
		for _, j := range b.jobs {
			e.fail(j, err)
		}
		return
	}

	for i, j := range b.jobs {
		j.computed += len(b.inputs[i].Tokens)
	}
	for _, s := range b.samples {
		if s.err == nil {
			if s.job.accept(&s.token); s.token.Finish == "" {
				s.err = s.job.makeRoom(e.ctx)
			}
		}
		if s.err != nil {
			e.fail(s.job, s.err)
			continue
		}
		// A job retires before its last token is out, so a follow-up finds all of it cached.
		if s.token.Finish != "" {
			e.retire(s.job)
		}
		s.job.outbox.put(s.token, nil)
	}
}
