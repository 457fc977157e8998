package llm

import (
	"context"
	"slices"
	"time"
)

const (
	// prefetchPatience is how long the engine waits for a prefetch, which takes less if there is nothing to read.
	prefetchPatience = time.Millisecond
	// Prompts that share sharedRead tokens are read one after the other, so that those are read once.
	sharedRead = 256
)

// prefetch is a read of the cache folder for one job, and then of its source. It runs beside the engine, so
// that a slow disk or peer holds up that job alone.
type prefetch struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (p *prefetch) finished() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// prefetch reports whether a job's prefetch is done, and starts it if need be.
func (e *engine) prefetch(j *job) (ready bool) {
	if j.prefetch != nil {
		return j.prefetch.finished()
	} else if !j.hasFolder && j.source == nil {
		return true
	}
	e.dropFinishedPrefetches()
	if !e.mayPrefetch(j) {
		return false
	}

	ctx, cancel := context.WithCancel(j.ctx)
	p := &prefetch{cancel, make(chan struct{})}
	prompt := j.promptOf(j.branches[0], slices.Clone(j.branches[0].tokens))
	if j.onlyFetches != nil {
		prompt = *j.onlyFetches
	}
	source := j.source
	j.source = nil
	j.prefetch, e.prefetches = p, append(e.prefetches, j)
	go func() {
		defer signal(e.inbox.ready)
		defer close(p.done)
		defer cancel()
		e.runtime.Prefetch(ctx, prompt)
		if source == nil {
			return
		}
		tokens, err := e.runtime.Import(ctx, source, prompt, e.identity)
		e.counters.imported.Add(int64(tokens))
		if err != nil && ctx.Err() == nil {
			e.counters.failedImports.Add(1)
			e.logger.Warn("computing blocks that a peer did not deliver", "error", err)
		}
	}()
	if len(e.prefetches) == 1 {
		select {
		case <-p.done:
		case <-time.After(prefetchPatience):
		}
	}
	return p.finished()
}

func (e *engine) dropFinishedPrefetches() {
	e.prefetches = slices.DeleteFunc(e.prefetches, func(j *job) bool {
		return j.prefetch == nil || j.prefetch.finished()
	})
}

// mayPrefetch reports whether a job's read may start beside those under way. It must not share a long prefix
// with any of them. It must also be the shortest, unless memory has room for all.
func (e *engine) mayPrefetch(j *job) bool {
	if len(e.prefetches) == 0 {
		return true
	}
	bytes := e.runtime.Bytes(j.Length())
	shortest := true
	for _, other := range e.prefetches {
		if j.scope.reusable(j.prompt, &other.scope, other.prompt) >= sharedRead {
			return false
		}
		bytes += e.runtime.Bytes(other.Length())
		shortest = shortest && j.Length() < other.Length()
	}
	stats, err := e.runtime.Stats(e.ctx)
	return shortest || err != nil || bytes <= stats.Free+stats.Evictable
}

// cancelPrefetches ends the reads that are under way, which is quick even if they hang. Their jobs go on with what
// they have. It reports whether any may have held blocks during the last step, as one that has just ended may.
func (e *engine) cancelPrefetches() (cancelled bool) {
	for _, j := range e.prefetches {
		if p := j.prefetch; p != nil {
			p.cancel()
			<-p.done
			cancelled = true
		}
	}
	e.prefetches = nil
	return cancelled
}
