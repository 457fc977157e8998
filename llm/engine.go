package llm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/messages"
)

var errClosed = fmt.Errorf("the model is %w", messages.ErrClosed)

// network takes a step's tokens through a model, and returns the logits after the wanted rows.
type network func(step *actors.Step, tokens []int32, want []int) ([]float32, error)

// engine is the goroutine that does what the scheduler decides, a step at a time.
type engine struct {
	forward   network
	runtime   *actors.Runtime
	kernels   asm.Kernels
	scheduler *scheduler.Scheduler[*job]
	inbox     inbox
	counters  counters

	batch    batch
	samplers []sampler // by worker

	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}
}

// newEngine takes a resolved configuration.
func newEngine(forward network, runtime *actors.Runtime, kernels asm.Kernels, config Config) *engine {
	e := &engine{
		forward: forward, runtime: runtime, kernels: kernels, stopped: make(chan struct{}),
		scheduler: scheduler.New[*job](scheduler.Limits{Tokens: config.MaxBatchTokens, Sequences: config.MaxSequences}),
		inbox:     inbox{limit: config.MaxQueue, ready: make(chan struct{}, 1)},
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

func (e *engine) run() {
	defer close(e.stopped)
	for e.ctx.Err() == nil {
		if e.step() {
			continue
		}
		select {
		case <-e.inbox.ready:
		case <-e.ctx.Done():
		}
	}
	e.inbox.close()
	for _, j := range slices.Concat(e.scheduler.Running(), e.scheduler.Waiting(), e.inbox.take()) {
		e.end(j, errClosed)
	}
}

func (e *engine) stop() {
	e.cancel()
	<-e.stopped
}

// await runs a job that answers no tokens, from the caller's goroutine, and waits for its end.
func (e *engine) await(j *job) error {
	if err := e.inbox.put(j); err != nil {
		return err
	}
	if _, err := j.outbox.take(j.ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// step runs one step or makes room for it, and reports whether there was work.
func (e *engine) step() bool {
	e.scheduler.Add(e.inbox.take()...)
	e.dropCancelled()
	e.admit()
	e.counters.running.Store(int64(len(e.scheduler.Running())))
	if len(e.scheduler.Running()) == 0 {
		return false
	}

	e.batch.fill(e.scheduler.Plan(), e.scheduler.Waiting())
	defer e.batch.reset()
	err := e.compute(&e.batch)
	if _, short := errors.AsType[*messages.ShortageError](err); short {
		e.relieve(err)
		return true
	}
	for _, j := range e.batch.jobs {
		if err != nil {
			e.end(j, err)
		} else {
			e.advance(j)
		}
	}
	return true
}

func (e *engine) dropCancelled() {
	for _, j := range slices.Concat(e.scheduler.Running(), e.scheduler.Waiting()) {
		if err := j.ctx.Err(); err != nil {
			e.end(j, err)
		}
	}
}

// admit starts waiting jobs. Each is opened first, since only then is it known
// how much of it is cached, and how much of that was counted as available.
func (e *engine) admit() {
	for j, ok := e.scheduler.Next(); ok; j, ok = e.scheduler.Next() {
		var stats messages.Stats
		err := j.open(e.ctx)
		if err == nil {
			stats, err = e.runtime.Stats(e.ctx)
		}
		switch {
		case err != nil:
			e.end(j, err)
		case !e.scheduler.Admit(e.available(stats, j)):
			j.close()
		case !j.admitted:
			j.admitted, j.usage.CachedTokens, j.usage.Queued = true, j.lanes[0].computed, time.Since(j.started)
			e.inbox.release()
		}
	}
}

// available returns the bytes that a job could have. Pins count against the cap
// on state blocks too, and if that leaves none for it, bytes are of no use.
func (e *engine) available(stats messages.Stats, j *job) int64 {
	for _, group := range stats.Groups {
		if group.Cap > 0 && group.Held+j.Width() > group.Cap {
			return -1
		}
	}
	return stats.Free + stats.Evictable
}

func (e *engine) relieve(shortage error) {
	switch remedy, j := e.scheduler.Relieve(); remedy {
	case scheduler.Preempt:
		e.counters.preemptions.Add(1)
		j.close()
	case scheduler.GiveUp:
		if j.unshift(e.ctx) {
			return
		}
		if j.strategy.cut(j) {
			shortage = io.EOF
		} else {
			shortage = fmt.Errorf("pins, or the request's own samples, leave no room for its prompt: %w", shortage)
		}
		e.end(j, shortage)
	}
}

// advance acts on what a step computed for a job.
func (e *engine) advance(j *job) {
	err := j.advance(e.ctx)
	switch e.counters.generated.Add(int64(len(j.out))); {
	case err != nil:
		e.end(j, err)
	case len(j.lanes) == 0:
		e.end(j, io.EOF)
	default:
		j.deliver(nil)
	}
}

// end retires a job, with io.EOF if all went well. Its last tokens go out only
// then, so that a follow-up finds all of it cached.
func (e *engine) end(j *job, err error) {
	if e.ctx.Err() != nil && !errors.Is(err, io.EOF) {
		err = errClosed
	}
	j.close()
	e.scheduler.Remove(j)
	e.counters.running.Store(int64(len(e.scheduler.Running())))
	if !j.admitted {
		e.inbox.release()
	}
	j.deliver(err)
}
