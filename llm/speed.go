package llm

import (
	"slices"
	"sync"
	"time"
)

const (
	// prefillTokens is the size from which a step is bound by arithmetic, and so tells the speed of prefill.
	prefillTokens = 32
	// speedDecay is the weight that the steps before keep at each such step.
	speedDecay = 0.98
)

// speed is a moving average of the speed of prefill.
type speed struct {
	mu              sync.Mutex
	tokens, seconds float64
}

// note counts a step, if it is large enough or the first.
func (s *speed) note(tokens int, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tokens >= prefillTokens || s.tokens == 0 {
		s.tokens = s.tokens*speedDecay + float64(tokens)
		s.seconds = s.seconds*speedDecay + max(took, time.Microsecond).Seconds()
	}
}

func (s *speed) tokensPerSecond() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens / s.seconds
}

// calibrate gives the speed its first value, from the fastest of some probes. The first ones meet cold memory.
func (e *engine) calibrate(tokens int) error {
	const probes, enough = 8, 200 * time.Millisecond
	var took []time.Duration
	for begun := time.Now(); len(took) == 0 || len(took) < probes && time.Since(begun) < enough; {
		started := time.Now()
		if _, err := e.probe(tokens); err != nil {
			return err
		}
		took = append(took, time.Since(started))
	}
	e.speed.note(tokens, slices.Min(took))
	return nil
}
