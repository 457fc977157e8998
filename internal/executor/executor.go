// Package executor runs the parallel phases of one step on the attention actors.
//
// A message for each phase would cost more than a small model's arithmetic. So actors are invited
// once, stay while there is work, and claim tasks from counters.
package executor

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	// spins is how often a waiter looks before it lets other goroutines run.
	spins = 2000
	// spinTime is how long it keeps looking before it gives up its processor. It
	// outlasts the serial work between a model's phases.
	spinTime = 200 * time.Microsecond
)

// Mode says who runs the tasks.
type Mode int

// The modes.
const (
	// CallerWorks has the goroutine that calls Parallel work too, in place of the first actor.
	CallerWorks Mode = iota
	// ActorsOnly leaves all tasks to the actors.
	ActorsOnly
)

// Executor runs one phase at a time. Its first failure ends that phase, and fails all later ones.
type Executor struct {
	ctx         context.Context
	done        <-chan struct{} // the context's
	runtime     private.Peer
	workers     *Workers
	callerWorks bool
	invitation  invitation
	joined      []atomic.Bool // by worker: invited or at work
	queues      []queue       // of the current phase
	trace       *Trace        // optional

	failure atomic.Pointer[error]
	parked  atomic.Bool // the caller sleeps until wake
	wake    chan struct{}
	closed  atomic.Bool
}

// New returns an executor that fails when the context, the runtime or the workers end. Close it when done.
func New(ctx context.Context, runtime private.Peer, workers *Workers, mode Mode) *Executor {
	e := &Executor{
		ctx: ctx, done: ctx.Done(), runtime: runtime, workers: workers, callerWorks: mode == CallerWorks,
		joined: make([]atomic.Bool, len(workers.All)), wake: make(chan struct{}, 1),
		queues: newQueues(len(workers.All)), trace: traceOf(ctx),
	}
	e.invitation.executor = e
	return e
}

// Close sends the actors back to their mailboxes.
func (e *Executor) Close() { e.closed.Store(true) }

// Workers returns the most tasks that run at once.
func (e *Executor) Workers() int {
	if e.trace != nil {
		return e.trace.workers
	}
	return len(e.joined)
}

// Fail makes tasks that have not begun be skipped. Any goroutine may call it.
func (e *Executor) Fail(err error) {
	if first := e.failure.CompareAndSwap(nil, &err); first {
		e.wakeCaller()
	}
}

// Err returns the first failure, if any.
func (e *Executor) Err() error {
	if err := e.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Check is Err after a look at the context, the runtime and the workers.
func (e *Executor) Check() error {
	select {
	case <-e.done:
		e.Fail(e.ctx.Err())
	default:
	}
	switch {
	case e.runtime.IsGone():
		e.Fail(e.runtime.ErrClosed())
	case e.workers.Supervisor.IsGone():
		e.Fail(e.workers.Supervisor.ErrClosed())
	}
	return e.Err()
}

// Parallel runs one phase. It ends when the tasks are done, whichever workers turned up.
func (e *Executor) Parallel(tasks int, do func(worker, task int)) error {
	if err := e.Check(); err != nil || tasks == 0 {
		return err
	}
	if e.trace != nil {
		e.runTraced(tasks, do)
		return e.Err()
	}
	if e.callerWorks && tasks == 1 { // Nobody else need hear of it.
		e.run(do, 0, 0, nil)
		return e.Err()
	}
	used := e.queues[:queuesFor(min(tasks, e.Workers()))]
	used[0].fill(do, tasks, e.firstActor()) // The first task is the caller's, if it works.
	for i := 1; i < len(used); i++ {
		used[i].fill(do, tasks, 0)
	}
	e.recruit(tasks - e.firstActor())
	e.finishPhase(used, do)
	for i := range used {
		used[i].do = nil // It may refer to the step's handle, which must stay collectable.
	}
	return e.Err()
}

func (e *Executor) firstActor() int {
	if e.callerWorks {
		return 1
	}
	return 0
}

// recruit gets up to some actors for the phase. If the idle ones are too few it invites
// all, and whoever is free first comes.
func (e *Executor) recruit(wanted int) {
	for worker := e.firstActor(); worker < len(e.joined); worker++ {
		if e.joined[worker].Load() {
			wanted--
		}
	}
	for worker := e.firstActor(); worker < len(e.joined) && wanted > 0; worker++ {
		if invited := e.invite(worker, false); invited {
			wanted--
		}
	}
	for worker := e.firstActor(); worker < len(e.joined) && wanted > 0; worker++ {
		e.invite(worker, true)
	}
}

// invite invites an actor that has not joined, and reports whether it did.
func (e *Executor) invite(worker int, evenIfBusy bool) bool {
	if e.joined[worker].Load() {
		return false
	}
	if rejoined := e.joined[worker].Swap(true); rejoined {
		return false
	}
	invited := e.workers.invite(worker, &e.invitation, evenIfBusy)
	if !invited {
		e.joined[worker].Store(false)
	}
	return invited
}

func (e *Executor) finishPhase(used []queue, do func(worker, task int)) {
	// Deferred, so that no task is left running even if one ends this goroutine.
	defer e.awaitPhase(used)
	if e.callerWorks {
		e.runClaimed(&used[0], do, 0, 0, nil)
		e.work(0, nil)
	}
}

func (e *Executor) awaitPhase(used []queue) {
	finished := func() bool {
		for i := range used {
			if used[i].unfinished.Load() > 0 {
				return false
			}
		}
		return true
	}
	if e.callerWorks && spinUntil(finished, finished) {
		return
	}
	e.parked.Store(true)
	workersGone, done := e.workers.Supervisor.Gone, e.done
	for !finished() {
		if e.Check() != nil {
			e.work(0, nil) // This only strikes off what is left.
			workersGone, done = nil, nil
		}
		select {
		case <-e.wake:
		case <-workersGone:
		case <-done:
		}
	}
	e.parked.Store(false)
}

func (e *Executor) wakeCaller() {
	if e.parked.Load() {
		select {
		case e.wake <- struct{}{}:
		default:
		}
	}
}

// join is an attention actor's part. It works until the executor has nothing more to do, or has a
// pause while other invitations wait.
func (e *Executor) join(worker int) {
	w := &e.workers.All[worker]
	own := &e.queues[worker/queueWorkers]
	mustAct := func() bool { return own.unclaimed.Load() > 0 || e.closed.Load() || w.invitations.Load() > 1 }
	for {
		e.work(worker, &w.Tasks)
		if spinUntil(mustAct, e.hasWork) && e.hasWork() {
			continue
		}
		// A phase that begins just now either sees that the worker has left, or is seen here.
		e.joined[worker].Store(false)
		if !e.hasWork() {
			return
		}
		if invitedAgain := e.joined[worker].Swap(true); invitedAgain {
			return
		}
	}
}

func (e *Executor) hasWork() bool {
	for i := range e.queues {
		if e.queues[i].unclaimed.Load() > 0 {
			return true
		}
	}
	return false
}

// work runs tasks until none is left to claim, first from the worker's own queue. It adds those that it has run to
// count, unless that is nil.
func (e *Executor) work(worker int, count *atomic.Int64) {
	for i := range e.queues {
		q := &e.queues[(worker/queueWorkers+i)%len(e.queues)]
		for left := q.unclaimed.Load(); left > 0; left = q.unclaimed.Load() {
			if e.failure.Load() != nil {
				e.strikeOff(q, q.unclaimed.Swap(0)) // A failed phase ends at once, however many tasks it has.
				break
			}
			if claimed := q.unclaimed.CompareAndSwap(left, left-1); claimed {
				e.runClaimed(q, q.do, worker, q.task(q.tasks-int(left)), count)
			}
		}
	}
}

// runClaimed runs a task of the current phase, and strikes it off however it ends.
func (e *Executor) runClaimed(q *queue, do func(worker, task int), worker, task int, count *atomic.Int64) {
	defer e.strikeOff(q, 1)
	e.run(do, worker, task, count)
}

func (e *Executor) strikeOff(q *queue, tasks int64) {
	if left := q.unfinished.Add(-tasks); left == 0 {
		e.wakeCaller()
	}
}

var errGoexit = errors.New("a task ended its goroutine")

func (e *Executor) run(do func(worker, task int), worker, task int, count *atomic.Int64) {
	returned := false
	defer func() {
		if value := recover(); value != nil {
			e.Fail(&messages.PanicError{Value: value, Stack: debug.Stack()})
		} else if !returned {
			e.Fail(errGoexit)
		}
	}()
	if e.Check() == nil {
		do(worker, task)
		if count != nil {
			count.Add(1)
		}
	}
	returned = true
}

// spinUntil spins, then yields, and reports whether either condition came true within spinTime. It checks
// readyElsewhere only before it yields, since that reads cache lines which other workers write.
func spinUntil(ready, readyElsewhere func() bool) bool {
	var since time.Time
	for {
		for range spins {
			if ready() {
				return true
			}
		}
		if readyElsewhere() {
			return true
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > spinTime {
			return false
		}
		runtime.Gosched()
	}
}
