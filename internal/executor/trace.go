package executor

import (
	"context"
	"slices"
	"time"
)

// Trace is the phases of some steps, planned for many workers and timed on one processor. Its replay is
// a model of those steps on a machine with that many cores.
type Trace struct {
	phases  [][]time.Duration // of their tasks
	workers int
	elapsed time.Duration // in phases, with the timing itself
}

// NewTrace returns an empty trace. The steps that it records have that many workers, whatever their runtime has.
func NewTrace(workers int) *Trace { return &Trace{workers: workers} }

type traceKey struct{}

// WithTrace has the steps that begin with the context run every task on the caller, and record it.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

func traceOf(ctx context.Context) *Trace {
	t, _ := ctx.Value(traceKey{}).(*Trace)
	return t
}

func (e *Executor) runTraced(tasks int, do func(worker, task int)) {
	began := time.Now()
	var times []time.Duration
	for task := 0; task < tasks && e.Err() == nil; task++ {
		start := time.Now()
		e.run(do, 0, task, nil) // As one worker, whose scratch stays in the cache as each core's would.
		times = append(times, time.Since(start))
	}
	e.trace.phases = append(e.trace.phases, times)
	e.trace.elapsed += time.Since(began)
}

// KeepShorter takes each task's time from another trace of the same steps where that is shorter,
// which leaves out interruptions. It reports whether the two have the same tasks.
func (t *Trace) KeepShorter(other *Trace) bool {
	sameLength := func(a, b []time.Duration) bool { return len(a) == len(b) }
	if !slices.EqualFunc(t.phases, other.phases, sameLength) {
		return false
	}
	for i, times := range t.phases {
		for task := range times {
			times[task] = min(times[task], other.phases[i][task])
		}
	}
	return true
}

// Elapsed returns how long the recording of the phases took. The rest of a step's time is serial.
func (t *Trace) Elapsed() time.Duration { return t.elapsed }

// Phases returns the number of phases.
func (t *Trace) Phases() int { return len(t.phases) }

func sum(times []time.Duration) (total time.Duration) {
	for _, task := range times {
		total += task
	}
	return total
}

// Replay returns how long the phases would take, if each task kept its time and the workers claimed them as
// they do. A hop is the time that a cache line takes from core to core.
func (t *Trace) Replay(hop time.Duration) (total time.Duration) {
	for _, times := range t.phases {
		if len(times) <= 1 || t.workers == 1 {
			total += sum(times)
		} else {
			total += replayPhase(times, t.workers, hop)
		}
	}
	return total
}

// replayPhase charges a hop for filling a queue, for claiming a task, for striking it off, and for the caller's
// look at the end. Those on one queue take turns.
func replayPhase(times []time.Duration, workers int, hop time.Duration) (end time.Duration) {
	queues := newQueues(workers)
	claimed, lineFree := make([]int, len(queues)), make([]time.Duration, len(queues))
	used := queuesFor(min(len(times), workers))
	for i := range used {
		lineFree[i] = time.Duration(i+1) * hop
	}
	free := make([]time.Duration, workers)
	free[0] = lineFree[used-1]
	for range times {
		worker := slices.Index(free, slices.Min(free))
		q := worker / queueWorkers
		for claimed[q] == queues[q].share(len(times)) {
			q = (q + 1) % len(queues)
		}
		start := max(free[worker], lineFree[q]) + hop
		lineFree[q], free[worker] = start+hop, start+times[queues[q].task(claimed[q])]+hop
		claimed[q]++
		end = max(end, free[worker])
	}
	return end + hop
}
