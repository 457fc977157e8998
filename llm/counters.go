package llm

import "sync/atomic"

// Counters is what the engine has done since the model was opened.
type Counters struct {
	Steps           int64
	ComputedTokens  int64 // taken through the model, drafts included
	GeneratedTokens int64
	DraftedTokens   int64
	AcceptedTokens  int64 // drafts that were right
	Preemptions     int64
	EvictedTokens   int64 // taken from running sequences by an eviction policy
	ReleasedPins    int64 // pins that gave way to a request
	ImportedTokens  int64 // that came from a Source
	FailedImports   int64

	// Requests now: those in the current step, and all others.
	Running, Waiting int64
}

// Counters returns the engine's counters. They include every request that has returned.
func (m *Model) Counters() Counters {
	c := &m.engine.counters
	running, waiting := m.engine.inbox.counts()
	return Counters{
		Steps: c.steps.Load(), ComputedTokens: c.computed.Load(),
		DraftedTokens: c.drafted.Load(), AcceptedTokens: c.accepted.Load(), Preemptions: c.preemptions.Load(),
		EvictedTokens: c.evicted.Load(), GeneratedTokens: c.generated.Load(),
		ImportedTokens: c.imported.Load(), FailedImports: c.failedImports.Load(),
		ReleasedPins: c.releasedPins.Load(), Running: int64(running), Waiting: int64(waiting),
	}
}

type counters struct {
	steps, computed, generated, drafted, accepted, preemptions, evicted, releasedPins atomic.Int64

	imported, failedImports atomic.Int64
}

func (c *counters) count(b *batch) {
	c.steps.Add(1)
	c.computed.Add(int64(len(b.tokens)))
	for _, r := range b.readings {
		if !r.job.certain {
			c.drafted.Add(int64(r.rows - 1))
			c.accepted.Add(int64(r.accepted))
		}
	}
}
