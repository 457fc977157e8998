package llm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// A step counts as stuck after stuckAfter, and a second more for every slowestBytesPerSecond bytes
// of weights that its tokens pass. That is several times what plain Go takes on one core.
const (
	stuckAfter            = time.Minute
	slowestBytesPerSecond = 200 << 20
)

// Health returns an error if no request could make progress: the model is closed, a step is stuck,
// or not even a single token gets finite logits. It computes such a token at the first call and after
// a request has failed, and otherwise returns at once.
func (m *Model) Health(ctx context.Context) error {
	h := &m.engine.health
	if _, err := m.runtime.Stats(ctx); err != nil {
		return err
	}
	if deadline := h.deadline.Load(); deadline != nil && time.Now().After(*deadline) {
		return errors.New("a step has been running for far longer than it should take")
	}
	verdict := h.ask()
	signal(m.engine.inbox.ready)
	select {
	case <-verdict.known:
		return verdict.err
	case <-m.engine.stopped:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// health is what the engine has seen of whether the model works.
type health struct {
	weightBytes int64
	deadline    atomic.Pointer[time.Time] // of the step that runs, if one does

	mu      sync.Mutex
	verdict *verdict // nil while nobody has asked since the last failure
}

type verdict struct {
	known chan struct{}
	err   error
	done  bool // known is closed
}

func (h *health) ask() *verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.verdict == nil {
		h.verdict = &verdict{known: make(chan struct{})}
	}
	return h.verdict
}

func (h *health) asked() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.verdict != nil && !h.verdict.done
}

// decide sets the verdict, and wakes whoever waits for it.
func (h *health) decide(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v := h.verdict; v != nil && v.done && errors.Is(v.err, err) {
		return
	}
	if h.verdict == nil || h.verdict.done {
		h.verdict = &verdict{known: make(chan struct{})}
	}
	h.verdict.err, h.verdict.done = err, true
	close(h.verdict.known)
}

// doubt drops a good verdict, so that the next call of Health probes again. It sets no bad one, since a request
// may fail by its own input.
func (h *health) doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v := h.verdict; v != nil && v.done && v.err == nil {
		h.verdict = nil
	}
}

// note updates the verdict from a step's outcome. Any finite logits prove that the model works.
func (h *health) note(b *batch, err error) {
	for _, r := range b.readings {
		if err == nil && b.branches[r.input].err == nil {
			h.decide(nil)
			return
		}
	}
	if err != nil || len(b.readings) > 0 {
		h.doubt()
	}
}

// watch starts the clock for a step of some tokens, and returns the function that stops it.
func (h *health) watch(tokens int) (stop func()) {
	seconds := int64(tokens) * h.weightBytes / slowestBytesPerSecond
	h.deadline.Store(new(time.Now().Add(stuckAfter + time.Duration(seconds)*time.Second)))
	return func() { h.deadline.Store(nil) }
}

func (e *engine) probeIfAsked() {
	if !e.health.asked() {
		return
	}
	_, err := e.probe(1)
	if _, short := errors.AsType[*messages.ShortageError](err); short { // Others are being served.
		err = nil
	} else if err != nil {
		err = fmt.Errorf("the model cannot compute a token: %w", err)
	}
	e.health.decide(err)
}

// probe takes some tokens through the model, and returns the logits after them, which are valid until the next
// step. It leaves no trace in the cache or the counters.
func (e *engine) probe(count int) ([]float32, error) {
	defer e.health.watch(count)()
	sequence, err := e.runtime.Resume(e.ctx, messages.Prompt{Label: "health", Exact: true, MemoryOnly: true})
	if err != nil {
		return nil, err
	}
	defer sequence.Close()
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = int32(i % e.vocabulary)
	}
	step, err := e.runtime.Begin(e.ctx, []actors.Input{{Sequence: sequence, Tokens: tokens}})
	if err != nil {
		return nil, err
	}
	defer step.Abort()
	b := &batch{tokens: tokens, rows: []int{count - 1}, texts: []model.Text{{To: count}}}
	if err := e.guessLast(step, b); err != nil {
		return nil, e.blameDraftModel(err)
	}
	logits, err := e.forward(step, b)
	if err != nil {
		return nil, err
	}
	if _, finite := argmax(e.samplers[0].kernels, logits); !finite {
		return nil, errNotFinite
	}
	return logits, nil
}
