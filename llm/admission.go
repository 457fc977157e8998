package llm

import (
	"fmt"
	"io"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/internal/scheduler"
	"github.com/quire/quire/messages"
)

// stateLimit returns how many sequences a cap on state blocks leaves room for, or 0 without one.
func stateLimit(cache actors.Config) int {
	for _, layer := range cache.Layers {
		if layer.State != nil {
			return cache.MaxStateBlocks / 2 // Each has its state, and a block for the next.
		}
	}
	return 0
}

// admit gives memory to the waiting jobs that the scheduler lets have it.
func (e *engine) admit() {
	for j := range e.scheduler.Candidates() {
		if ready := e.prefetch(j); !ready {
			continue
		}
		if j.onlyFetches != nil {
			e.end(j, io.EOF)
		} else if err := e.tryToStart(j); err != nil {
			e.end(j, err)
		}
	}
}

// tryToStart admits a job or leaves it waiting. It opens the job before it asks the scheduler, since a cache
// hit lowers both the bytes that the job needs and the evictable bytes.
func (e *engine) tryToStart(j *job) error {
	if j.waves.remain() {
		stats, err := e.runtime.Stats(e.ctx)
		if err != nil {
			return err
		}
		sequences, bytes := e.scheduler.Spare(e.available(stats, j))
		j.waves.widen(j, sequences, bytes)
	}
	if err := j.open(e.ctx); err != nil {
		return err
	}
	for {
		stats, err := e.runtime.Stats(e.ctx)
		if err != nil {
			return err
		}
		switch decision, victim := e.scheduler.Admit(j, e.available(stats, j)); decision {
		case scheduler.Preempt:
			e.preempt(victim)
		case scheduler.Wait:
			j.suspend()
			return nil
		default:
			return nil
		}
	}
}

// available returns the bytes that a job could have, once the running sequences have blocks for their
// next states. It returns -1 if the cap on state blocks, which pins count against too, leaves too few for the job.
func (e *engine) available(stats messages.Stats, j *job) int64 {
	running := 0
	for _, admitted := range e.scheduler.Admitted() {
		for _, br := range admitted.active() {
			if br.stepped {
				running++
			}
		}
	}
	bytes := stats.Free + stats.Evictable
	for _, group := range stats.Groups {
		if e.layers[group.Layers[0]].State == nil {
			continue
		}
		if group.Cap > 0 && group.Held+running+j.Width() > group.Cap {
			return -1
		}
		bytes -= int64(running) * int64(group.BlockBytes)
	}
	return bytes
}

func (e *engine) preempt(j *job) {
	e.counters.preemptions.Add(1)
	j.suspend()
}

// relieve makes room after a step did not fit.
func (e *engine) relieve(shortage error) {
	if cancelled := e.cancelPrefetches(); cancelled { // They hold the blocks that they read into.
		return
	}
	switch decision, j := e.scheduler.Relieve(); decision {
	case scheduler.Preempt:
		e.preempt(j)
	case scheduler.GiveUp:
		e.rescue(j, shortage)
	}
}

// rescue handles a job that runs alone and has no room for one more token. It tries a smaller wave, then
// releases a pin, and as a last resort ends the job.
func (e *engine) rescue(j *job, shortage error) {
	if j.waves.wide() {
		j.waves.halve()
		e.preempt(j)
		e.scheduler.Requeue(j)
		return
	}
	if released := e.pins.releaseOne(); released {
		e.counters.releasedPins.Add(1)
		e.scheduler.Reconsider()
		return
	}
	if begun := j.strategy.cut(j); begun {
		e.end(j, io.EOF)
	} else {
		e.end(j, fmt.Errorf("there is no room for the request's prompt: %w", shortage))
	}
}
