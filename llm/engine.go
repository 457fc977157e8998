package llm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// draftLogitBytes bounds the logits of a step's drafts, and of the tokens that it scores.
const draftLogitBytes = 16 << 20

var errClosed = fmt.Errorf("the model is %w", messages.ErrClosed)

// network takes a batch through a model, and returns the logits after its wanted rows, or its texts' outputs.
type network func(*actors.Step, *batch) ([]float32, error)

func networkOf(weights *model.Model) network {
	if weights.Task == Generation {
		return func(step *actors.Step, b *batch) ([]float32, error) { return weights.Forward(step, b.tokens, b.rows) }
	}
	return func(step *actors.Step, b *batch) ([]float32, error) { return weights.Pool(step, b.tokens, b.texts) }
}

// engine is the goroutine that does what the scheduler decides, a step at a time.
type engine struct {
	forward    network
	draftModel *draftModel
	vocabulary int
	runtime    *actors.Runtime
	scheduler  *scheduler.Scheduler[*job]
	inbox      inbox
	counters   counters
	pins       pins
	health     health

	layers      []messages.Layer
	ownLayers   int  // how many of them are not the draft model's
	checkpoints bool // the model has windows or state, so a prefix is reused only up to a checkpoint

	identity   string
	logger     *slog.Logger
	prefetches []*job      // jobs whose prefetches were under way when the step began
	errands    chan func() // of other goroutines, which need the model between steps
	speed      speed
	batch      batch
	samplers   []sampler // by worker

	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}
}

// newEngine takes a model whose configuration is resolved.
func newEngine(m *Model, kernels asm.Kernels) *engine {
	weights, runtime, config := m.weights, m.runtime, m.config
	limits := scheduler.Limits{
		Tokens: config.MaxBatchTokens, Sequences: config.MaxSequences,
		Drafts: max(draftLogitBytes/(4*weights.Vocabulary), 1), Admitted: stateLimit(runtime.Config()),
	}
	if weights.Task != Generation { // More would only wait for their turns, and slow the planning.
		limits.Admitted = 2 * config.MaxSequences
	}
	e := &engine{
		forward: networkOf(weights), draftModel: m.draftModel, vocabulary: weights.Vocabulary,
		runtime: runtime, stopped: make(chan struct{}), errands: make(chan func(), 1),
		identity: m.identity(), logger: slog.New(logqueue.Wrap(config.Logger)),
		samplers:  slices.Repeat([]sampler{{kernels: kernels}}, config.Workers),
		scheduler: scheduler.New[*job](limits),
		inbox:     inbox{limit: config.MaxQueue, ready: make(chan struct{}, 1), tenants: map[string]*tenantJobs{}},
		health:    health{weightBytes: m.weightBytes()},
	}
	e.layers, e.ownLayers = runtime.Config().Layers, len(weights.Layers)
	e.checkpoints = !config.NoPrefixCache && slices.ContainsFunc(e.layers, func(l messages.Layer) bool {
		return l.State != nil || l.Window > 0 && !config.KeepWindows
	})
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

func (e *engine) run() {
	defer close(e.stopped)
	for e.ctx.Err() == nil {
		e.probeIfAsked()
		for len(e.errands) > 0 {
			(<-e.errands)()
		}
		if worked := e.step(); worked {
			continue
		}
		select {
		case <-e.inbox.ready:
		case <-e.ctx.Done():
		}
	}
	e.inbox.close()
	e.scheduler.Add(e.inbox.take()...)
	e.cancelPrefetches()
	for _, j := range e.jobs() {
		e.end(j, errClosed)
	}
}

// between has the engine call a function between two steps, and waits for that.
func (e *engine) between(ctx context.Context, errand func() error) error {
	done := make(chan error, 1)
	select {
	case e.errands <- func() { done <- errand() }:
		signal(e.inbox.ready)
	case <-e.stopped:
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-e.stopped:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *engine) stop() {
	e.cancel()
	<-e.stopped
}

func (e *engine) jobs() []*job { return slices.Concat(e.scheduler.Admitted(), e.scheduler.Waiting()) }

// await submits a job that streams no tokens, and waits for its end. It runs on the caller's goroutine.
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
	e.dropFinishedPrefetches()
	e.batch.reset()
	plan := e.scheduler.Plan()
	e.guessAhead(plan)
	e.batch.fill(plan, e.scheduler.Waiting())
	e.inbox.setRunning(len(e.batch.jobs))
	if len(e.batch.jobs) == 0 {
		return false
	}
	for _, j := range e.batch.jobs {
		if !j.begun {
			j.begun = true
			j.usage.CachedTokens = min(j.branches[0].computed, len(j.prompt))
			j.usage.Queued = time.Since(j.started)
		}
	}

	started := time.Now()
	err := e.compute(&e.batch)
	if err == nil {
		e.speed.note(len(e.batch.tokens), time.Since(started))
	}
	if _, short := errors.AsType[*messages.ShortageError](err); short && !e.batch.read {
		e.relieve(err)
		return true
	}
	e.health.note(&e.batch, err)
	if bad, is := errors.AsType[*messages.NotFiniteError](err); is && !e.batch.read {
		e.handleNotFinite(bad.Input, err)
		return true
	}
	for _, j := range slices.Clone(e.batch.jobs) {
		if err != nil {
			e.end(j, err)
		} else {
			e.advance(j)
		}
	}
	return true
}

// handleNotFinite deals with an input whose numbers have failed the step, which is then taken again. A wrong draft
// may be at fault, so the input first loses its drafts. If it has none, its job ends.
func (e *engine) handleNotFinite(input int, err error) {
	j, br := e.batch.jobOf(input), e.batch.branches[input]
	if len(br.drafts) > 0 && !j.certain {
		br.drafts, br.guess = nil, nil
		return
	}
	e.end(j, err)
}

func (e *engine) dropCancelled() {
	for _, j := range e.jobs() {
		if err := j.ctx.Err(); err != nil {
			e.end(j, err)
		}
	}
}

// advance acts on what a step computed for a job.
func (e *engine) advance(j *job) {
	err := j.advance(e.ctx)
	e.counters.generated.Add(int64(len(j.out)))
	switch {
	case err != nil:
		e.end(j, err)
		return
	case len(j.branches) > 0:
	case j.waves.remain():
		j.waves.next(j)
		e.scheduler.Requeue(j)
	case j.texts.remain():
		j.texts.next(j)
		e.scheduler.Remove(j) // Each wave queues as a new request would.
		e.scheduler.Add(j)
	default:
		e.end(j, io.EOF)
		return
	}
	j.deliver(nil)
}

// end retires a job, with io.EOF if all went well. Its last tokens go out only
// then, so that a follow-up finds all of it cached.
func (e *engine) end(j *job, err error) {
	if e.ctx.Err() != nil && !errors.Is(err, io.EOF) {
		err = errClosed
	}
	j.close()
	e.scheduler.Remove(j)
	e.inbox.release(j, slices.Contains(e.batch.jobs, j))
	j.deliver(err)
}
