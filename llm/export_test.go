package llm

import (
	"context"
	"time"

	"github.com/quire/quire/actors"
)

// Runtime returns the model's runtime.
func (m *Model) Runtime() *actors.Runtime { return m.runtime }

// Submit has requests arrive before the same step, which makes their schedule
// repeatable. Each has its own cancel, and a function that waits for its answers.
func (m *Model) Submit(
	ctx context.Context, requests []Request,
) (cancels []func(), waits []func() ([]Result, error), err error) {
	var jobs []*job
	for _, request := range requests {
		ctx, cancel := context.WithCancel(ctx)
		cancels = append(cancels, cancel)
		j, err := m.answerJob(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		jobs, waits = append(jobs, j), append(waits, func() ([]Result, error) { return collect(j.stream) })
	}
	return cancels, waits, m.engine.inbox.put(jobs...)
}

// BeforeStep has the engine call a function in each step, before it computes.
// Call it before the first request.
func (m *Model) BeforeStep(do func()) {
	m.engine.inbox.mu.Lock()
	defer m.engine.inbox.mu.Unlock()
	m.engine.forward = func(step *actors.Step, b *batch) ([]float32, error) {
		do()
		return networkOf(m.weights)(step, b)
	}
}

// AfterForward has the engine call a function in each step, once the logits are computed and before they are read.
// Call it before the first request.
func (m *Model) AfterForward(do func(step *actors.Step, tokens []int32) error) {
	m.engine.inbox.mu.Lock()
	defer m.engine.inbox.mu.Unlock()
	m.engine.forward = func(step *actors.Step, b *batch) ([]float32, error) {
		logits, err := networkOf(m.weights)(step, b)
		if err != nil {
			return nil, err
		}
		return logits, do(step, b.tokens)
	}
}

// SubmitOne submits a request, and also returns a function that reports whether it has ended.
func (m *Model) SubmitOne(ctx context.Context, request Request) (wait func() ([]Result, error), done func() bool) {
	j, err := m.answerJob(ctx, request)
	if err == nil {
		err = m.engine.inbox.put(j)
	}
	if err != nil {
		return func() ([]Result, error) { return nil, err }, func() bool { return true }
	}
	return func() ([]Result, error) { return collect(j.stream) }, func() bool {
		j.outbox.mu.Lock()
		defer j.outbox.mu.Unlock()
		return j.outbox.err != nil
	}
}

// ExpireStep makes the step that runs overdue.
func (m *Model) ExpireStep() { m.engine.health.deadline.Store(new(time.Time)) }

// DraftNoForcedText has the model decode what a grammar forces token by token. Call it before the first request.
func (m *Model) DraftNoForcedText() { m.drafter.forced = 0 }
