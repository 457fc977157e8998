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

// prefetch is a read of the cache folder for one job. It runs beside the engine, so that a slow
// disk holds up that job alone.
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

// prefetch reports whether the cache folder has been read for a job, and starts the read if need be.
func (e *engine) prefetch(j *job) (ready bool) {
	if !j.hasFolder {
		return true
	} else if j.prefetch != nil {
		return j.prefetch.finished()
	}
	e.prefetches = slices.DeleteFunc(e.prefetches, func(other *job) bool {
		return other.prefetch == nil || other.prefetch.finished()
	})
	if !e.mayPrefetch(j) {
		return false
	}

	ctx, cancel := context.WithCancel(j.ctx)
	p := &prefetch{cancel, make(chan struct{})}
	prompt := j.promptOf(j.branches[0], slices.Clone(j.branches[0].tokens))
	j.prefetch, e.prefetches = p, append(e.prefetches, j)
	go func() {
		defer signal(e.inbox.ready)
		defer close(p.done)
		defer cancel()
		e.runtime.Prefetch(ctx, prompt)
	}()
	if len(e.prefetches) == 1 {
		select {
		case <-p.done:
		case <-time.After(prefetchPatience):
		}
	}
	return p.finished()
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

// cancelPrefetches ends the reads that are under way, which is quick even if they hang, and reports whether
// there were any. Their jobs go on with what they have.
func (e *engine) cancelPrefetches() (cancelled bool) {
	for _, j := range e.prefetches {
		if p := j.prefetch; p != nil && !p.finished() {
			p.cancel()
			<-p.done
			cancelled = true
		}
	}
	e.prefetches = nil
	return cancelled
}
