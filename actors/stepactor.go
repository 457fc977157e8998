package actors

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/step"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// stepActor stands in for a handle when a step is begun by message. It runs one request at a time on
// a goroutine, so that it can always hear an Abort, and leaves all arithmetic to the workers.
type stepActor struct {
	rt       *Runtime
	claim    *claim
	executor *executor.Executor
	self     private.Peer
	stopped  chan struct{}
	running  sync.WaitGroup // the goroutine of a request

	begin *messages.Begin  // keeps the sequences' PIDs from being collected
	step  *Step            // once it has begun; it is the running request's
	queue []private.Caller // the first is running
	ended bool
}

// requestDone tells a step's actor that its first request has been answered.
type requestDone struct{}

// abandoned tells it that nobody will commit the step any more.
type abandoned struct{}

func newStepActor(rt *Runtime, begin private.Caller, c *claim) actor.Actor {
	a := &stepActor{
		rt: rt, claim: c, begin: begin.Request.(*messages.Begin), queue: []private.Caller{begin},
		stopped:  make(chan struct{}),
		executor: rt.core.NewExecutor(context.Background(), executor.ActorsOnly),
	}
	return serve(a.handle)
}

func (a *stepActor) handle(ctx actor.Context, caller private.Caller) {
	switch caller.Request.(type) {
	case *actor.Started:
		a.self = private.Peer{Root: a.rt.core.Supervisor.Root, PID: ctx.Self(), Gone: a.stopped, Name: "step"}
		a.runFirst()
	case *requestDone:
		a.queue = slices.Delete(a.queue, 0, 1) // This clears it: a future would keep the step's PID alive.
		a.runNext(ctx)
	case *messages.Abort, *abandoned:
		if !slices.ContainsFunc(a.queue, mayCommit) {
			a.executor.Fail(step.ErrEnded)
		}
		a.enqueue(ctx, caller)
	case *actor.Stopping:
		close(a.stopped)
		a.claim.end()
		a.running.Wait() // The claim's end interrupts it. Until it has answered, it may use the caller's slices.
		for _, waiting := range a.queue[min(len(a.queue), 1):] {
			waiting.Finish(ctx, step.ErrEnded)
		}
		a.begin, a.queue = nil, nil // Their PIDs' cleanups refer to the runtime, which would never be collected.
	case *actor.Stopped:
	default:
		a.enqueue(ctx, caller)
	}
}

// mayCommit reports whether a request is a Commit whose deadline has not passed.
func mayCommit(caller private.Caller) bool {
	_, commits := caller.Request.(*messages.Commit)
	return commits && caller.Expired() == nil
}

func (a *stepActor) enqueue(ctx actor.Context, caller private.Caller) {
	a.queue = append(a.queue, caller)
	switch {
	case a.ended:
		a.answerLate(ctx)
	case len(a.queue) == 1:
		a.runFirst()
	}
}

// runNext follows a request. Once the step has ended the actor stops, after what is in its mailbox.
func (a *stepActor) runNext(ctx actor.Context) {
	a.ended = a.step == nil || a.step.step.Ended()
	switch {
	case a.ended:
		a.begin = nil // Proto.Actor may refer to an actor long after it has stopped.
		a.answerLate(ctx)
		ctx.Poison(ctx.Self())
	case len(a.queue) > 0:
		a.runFirst()
	}
}

// answerLate answers the requests that come after the step's end.
func (a *stepActor) answerLate(ctx actor.Context) {
	for _, caller := range a.queue {
		if _, aborts := caller.Request.(*messages.Abort); aborts {
			caller.Finish(ctx, nil)
		} else {
			caller.Finish(ctx, step.ErrEnded)
		}
	}
	a.queue = nil
}

func (a *stepActor) runFirst() {
	caller := a.queue[0]
	a.running.Go(func() { a.run(caller) })
}

// run carries out a request and answers it. It is for a goroutine.
func (a *stepActor) run(caller private.Caller) {
	defer a.self.Send(&requestDone{})
	ctx, cancel := caller.Context(a.claim.ctx)
	defer cancel()
	w := work(func(ctx context.Context) (any, error) { return a.start(ctx, caller) })
	if a.step != nil {
		w = func(context.Context) (any, error) { return a.carryOutInTime(caller) }
	}
	answer, err := w.safely(ctx)
	caller.Respond(a.self.Root, answer, err)
}

// carryOutInTime aborts the step if a request is still running at its deadline.
func (a *stepActor) carryOutInTime(caller private.Caller) (any, error) {
	if caller.Deadline().IsZero() {
		return a.carryOut(caller)
	}
	if err := caller.Expired(); err != nil {
		return nil, err
	}
	timer := time.AfterFunc(time.Until(caller.Deadline()), func() { a.executor.Fail(context.DeadlineExceeded) })
	answer, err := a.carryOut(caller)
	inTime := timer.Stop()
	switch caller.Request.(type) {
	case *messages.Commit, *messages.Abort: // Their outcome stands.
		return answer, err
	}
	if !inTime { // Even a phase that has just finished has lost its step.
		a.step.Abort()
		return nil, context.DeadlineExceeded
	}
	return answer, err
}

func (a *stepActor) carryOut(caller private.Caller) (any, error) {
	done := &messages.Done{Request: caller.Request}
	switch m := caller.Request.(type) {
	case *messages.Attend:
		return done, a.step.AttendWith(*m)
	case *messages.Recur:
		return done, a.step.Recur(m.Layer, m.Parts, m.Do)
	case *messages.Parallel:
		return done, a.step.Parallel(m.Tasks, m.Do)
	case *messages.GetScores:
		scores, err := a.step.Scores(m.Layer, m.Input)
		scores.Request = m
		return &scores, err
	case *messages.GetDiversity:
		rows, err := a.step.Diversity(m.Layer, m.Input, m.Start, m.Size)
		return &messages.Diversity{Request: m, Rows: rows}, err
	case *messages.Commit:
		atBegin := len(a.step.Losses())
		err := a.step.CommitFirst(m.Keep)
		done.Losses = a.step.Losses()[atBegin:]
		return done, err
	case *messages.Abort, *abandoned:
		a.step.Abort()
		return done, nil
	}
	return nil, fmt.Errorf("a step does not take a %T", caller.Request)
}

func (a *stepActor) start(ctx context.Context, caller private.Caller) (*messages.Began, error) {
	s, err := a.rt.begin(ctx, a.executor, a.rt.batchOf(a.begin.Batch))
	if err != nil {
		return nil, cmp.Or(a.claim.undeliverable(a.self.Root.ActorSystem(), caller), err)
	}
	if err := a.claim.undeliverable(a.self.Root.ActorSystem(), caller); err != nil {
		s.Abort()
		return nil, err
	}
	a.step = s
	context.AfterFunc(a.claim.ctx, func() {
		s.Abort()
		a.self.Send(&abandoned{})
	})
	pid := actor.NewPID(a.self.PID.Address, a.self.PID.Id) // Only the caller has this one.
	runtime.AddCleanup(pid, func(self private.Peer) { self.Send(&abandoned{}) }, a.self)
	return &messages.Began{
		Request: caller.Request, Step: pid, Positions: s.Positions(), Axes: s.step.Axes, Losses: s.Losses(),
	}, nil
}
