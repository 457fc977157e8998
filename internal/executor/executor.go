// Package executor runs the parallel phases of one step on the attention actors.
//
// A message for each phase would cost more than a small model's arithmetic. So actors are invited
// once, stay while there is work, and claim tasks from a counter.
package executor

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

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

	failure atomic.Pointer[error]
	parked  atomic.Bool // the caller sleeps until wake
	wake    chan struct{}
	closed  atomic.Bool

	// A cache line takes up to a quarter of a microsecond from core to core. So the
	// phase has one to itself, and all that is above changes seldom.
	_ cpu.CacheLinePad
	// The current phase. It cannot end while a claimed task is unfinished, so
	// whoever has claimed one may read these.
	do         func(worker, task int)
	tasks      int
	unclaimed  atomic.Int64
	unfinished atomic.Int64
	_          cpu.CacheLinePad
}

// New returns an executor that fails when the context, the runtime or the workers end. Close it when done.
func New(ctx context.Context, runtime private.Peer, workers *Workers, mode Mode) *Executor {
	e := &Executor{
		ctx: ctx, done: ctx.Done(), runtime: runtime, workers: workers, callerWorks: mode == CallerWorks,
		joined: make([]atomic.Bool, len(workers.All)), wake: make(chan struct{}, 1),
	}
	e.invitation.executor = e
	return e
}

// Close sends the actors back to their mailboxes.
func (e *Executor) Close() { e.closed.Store(true) }

// Workers returns the most tasks that run at once.
func (e *Executor) Workers() int { return len(e.joined) }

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
	if e.callerWorks && tasks == 1 { // Nobody else need hear of it.
		e.run(do, 0, 0, nil)
		return e.Err()
	}
	e.do, e.tasks = do, tasks
	e.unfinished.Store(int64(tasks))
	e.unclaimed.Store(int64(tasks - e.firstActor())) // The first task is the caller's, if it works.
	e.recruit(tasks - e.firstActor())
	e.finishPhase(do)
	e.do = nil // It may refer to the step's handle, which must stay collectable.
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

func (e *Executor) finishPhase(do func(worker, task int)) {
	// Deferred, so that no task is left running even if one ends this goroutine.
	defer e.awaitPhase()
	if e.callerWorks {
		e.runClaimed(do, 0, 0, nil)
		e.work(0, nil)
	}
}

func (e *Executor) awaitPhase() {
	finished := func() bool { return e.unfinished.Load() == 0 }
	if e.callerWorks && spinUntil(finished) {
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
	hasWork := func() bool { return e.unclaimed.Load() > 0 }
	mustAct := func() bool { return hasWork() || e.closed.Load() || w.invitations.Load() > 1 }
	for {
		e.work(worker, &w.Tasks)
		if spinUntil(mustAct) && hasWork() {
			continue
		}
		// A phase that begins just now either sees that the worker has left, or is seen here.
		e.joined[worker].Store(false)
		if !hasWork() {
			return
		}
		if invitedAgain := e.joined[worker].Swap(true); invitedAgain {
			return
		}
	}
}

// skipUnclaimed strikes off all tasks that have not begun, so that a failed phase ends at once however many it has.
func (e *Executor) skipUnclaimed() {
	skipped := e.unclaimed.Swap(0)
	if left := e.unfinished.Add(-skipped); left == 0 {
		e.wakeCaller()
	}
}

// work runs tasks until none is left to claim. It adds those that it has run to count, unless that is nil.
func (e *Executor) work(worker int, count *atomic.Int64) {
	for left := e.unclaimed.Load(); left > 0; left = e.unclaimed.Load() {
		if e.failure.Load() != nil {
			e.skipUnclaimed()
			return
		}
		if claimed := e.unclaimed.CompareAndSwap(left, left-1); claimed {
			e.runClaimed(e.do, worker, e.tasks-int(left), count)
		}
	}
}

// runClaimed runs a task of the current phase, and strikes it off however it ends.
func (e *Executor) runClaimed(do func(worker, task int), worker, task int, count *atomic.Int64) {
	defer func() {
		if left := e.unfinished.Add(-1); left == 0 {
			e.wakeCaller()
		}
	}()
	e.run(do, worker, task, count)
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

// spinUntil spins, then yields, and reports whether ready came true within spinTime.
func spinUntil(ready func() bool) bool {
	var since time.Time
	for {
		for range spins {
			if ready() {
				return true
			}
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > spinTime {
			return false
		}
		runtime.Gosched()
	}
}
