package llm

import "sync/atomic"

// Counters is what the engine has done since the model was opened.
type Counters struct {
	Steps          int64
	ComputedTokens int64 // taken through the model, drafts included
	DraftedTokens  int64
	AcceptedTokens int64 // of the drafted
	Preemptions    int64
}

// Counters returns the engine's counters. They include every request that has returned.
func (m *Model) Counters() Counters {
	c := &m.engine.counters
	return Counters{
		Steps: c.steps.Load(), ComputedTokens: c.computed.Load(),
		DraftedTokens: c.drafted.Load(), AcceptedTokens: c.accepted.Load(), Preemptions: c.preemptions.Load(),
	}
}

type counters struct{ steps, computed, drafted, accepted, preemptions atomic.Int64 }

func (c *counters) count(b *batch) {
	c.steps.Add(1)
	c.computed.Add(int64(len(b.tokens)))
	c.drafted.Add(int64(len(b.rows) - len(b.readings)))
	for _, r := range b.readings {
		c.accepted.Add(int64(r.accepted))
	}
}
