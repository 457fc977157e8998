// Package seqactor is the sequence actor, which alone owns a sequence's tokens,
// positions and block tables. None of its handlers blocks.
//
// Package actors starts it; callers have no use for it.
package seqactor

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var (
	errClosed = fmt.Errorf("the sequence is %w", messages.ErrClosed)
	errExact  = errors.New("the sequence is exempt from eviction")
)

// Open returns the request to spawn a sequence on what the pool has matched of a prompt.
func Open(
	plan *layout.Plan, pool private.Peer, holder *private.Holder, prompt messages.Prompt, matched *private.Matched,
) *private.Spawn {
	return spawn(opened(plan, holder, prompt, matched), pool)
}

// Adopt returns the request to spawn a sequence on content whose unedited tokens are published.
func Adopt(plan *layout.Plan, pool private.Peer, content *private.Snapshot) *private.Spawn {
	return spawn(newSequence(plan, content), pool)
}

func spawn(s *sequence, pool private.Peer) *private.Spawn {
	return &private.Spawn{
		Holder: s.holder, Reused: runs.Count(s.Runs),
		Actor: func(gone chan<- struct{}) actor.Actor { return &sequenceActor{sequence: s, pool: pool, gone: gone} },
	}
}

// sequenceActor is the actor round a sequence. It answers requests, and sends the outbox to the pool.
type sequenceActor struct {
	*sequence
	pool   private.Peer
	gone   chan<- struct{}
	closed bool

	handedOver bool // it has left an answer to the runtime

	lock    *lock            // set during compaction, eviction or a removal from all sequences
	waiting []private.Caller // requests that wait for the lock, and AwaitIdle requests that wait for the step
}

// Receive implements actor.Actor.
func (a *sequenceActor) Receive(ctx actor.Context) { _ = private.Serve(ctx, a.handle) }

func (a *sequenceActor) handle(ctx actor.Context, caller private.Caller) {
	if a.closed {
		caller.Finish(ctx, errClosed)
		return
	}
	if answer := a.query(caller.Request); answer != nil {
		caller.Answer(ctx, answer)
		return
	}
	switch m := caller.Request.(type) {
	case *private.Spawn: // The runtime has set the holder's fields.
		a.flush(ctx)
	case *actor.Started:
	case *actor.Stopping:
		a.end(ctx, caller, nil)
	case *messages.Close:
		a.close(ctx, caller, &messages.Done{Request: m, Tokens: runs.Count(a.Runs)})
	case *messages.Relabel:
		a.prompt.Label = m.Label
		caller.Finish(ctx, nil)
	case *private.Measure:
		measured, err := a.measure(&m.Prepare)
		caller.Respond(ctx, measured, err)
	case *private.EndStep:
		a.respond(ctx, caller, a.endStep(m), nil)
		a.serveWaiting(ctx)
	case *private.FoundShared:
		a.answerLocker(ctx, m.Shared)
	case *private.EndCompaction, *private.Evict, *private.DecideRemoval:
		a.unlock(ctx, caller)
	case *deadlinePassed:
		a.serveWaiting(ctx)
	default:
		if a.mustWait(caller) {
			a.wait(caller)
		} else {
			a.change(ctx, caller)
		}
	}
}

// query answers a request that reads the committed content. For any other it returns nil.
func (a *sequenceActor) query(request any) any {
	switch m := request.(type) {
	case *messages.Describe:
		description := a.describe()
		description.Request = m
		return &description
	case *messages.Count:
		return &messages.Done{Request: m, Tokens: a.count(m.Range)}
	case *messages.ListTokens:
		return &messages.Tokens{Request: m, Tokens: a.list(m.Range)}
	case *private.Inspect:
		return &private.Inspected{Content: a.Clone(), Salt: a.prompt.Salt, Description: a.describe()}
	case *private.Summarize:
		return a.summarize(m.LastTokens)
	}
	return nil
}

// change handles the requests that must wait while the sequence is locked.
func (a *sequenceActor) change(ctx actor.Context, caller private.Caller) {
	switch m := caller.Request.(type) {
	case *private.Prepare:
		prepared, err := a.prepare(m)
		a.respond(ctx, caller, prepared, err)
	case *messages.Truncate, *messages.Remove, *messages.Shift, *messages.Divide, *private.Paste:
		e, err := a.planEdit(m)
		a.respond(ctx, caller, &messages.Done{Request: m, Tokens: a.apply(e)}, err)
	case *private.TakeSnapshot:
		snapshot, err := a.snapshot(m.Range)
		a.respond(ctx, caller, snapshot, err)
	case *messages.Checkpoint:
		a.checkpointAsBranch()
		a.respond(ctx, caller, &messages.Done{Request: m, Tokens: a.Unedited}, nil)
	case *messages.AwaitIdle:
		caller.Finish(ctx, nil)
	case *messages.Suspend:
		a.suspendFor(ctx, caller)
	case *messages.Fork:
		a.forkFor(ctx, caller, m)
	case *messages.Pin:
		a.pinFor(ctx, caller, m)
	case *private.PlanCompaction, *private.ListCandidates, *private.ProposeRemoval:
		a.lockFor(ctx, caller)
	default:
		caller.Refuse(ctx, "a sequence")
	}
}

func (a *sequenceActor) suspendFor(ctx actor.Context, caller private.Caller) {
	prompt, err := a.suspend()
	if err != nil {
		caller.Finish(ctx, err)
		return
	}
	a.close(ctx, caller, &messages.Suspended{Request: caller.Request, Prompt: prompt})
}

// forkFor leaves the spawning to the runtime, so that the fork outlives its parent.
func (a *sequenceActor) forkFor(ctx actor.Context, caller private.Caller, m *messages.Fork) {
	child, err := a.fork()
	if err != nil {
		caller.Finish(ctx, err)
		return
	}
	a.handOver(ctx, &private.HandOver{Caller: caller, Owner: m.Owner, Made: spawn(child, a.pool)})
}

func (a *sequenceActor) pinFor(ctx actor.Context, caller private.Caller, m *messages.Pin) {
	pinned, err := a.pin()
	if err != nil {
		caller.Finish(ctx, err)
		return
	}
	pinned.Request = m
	a.handOver(ctx, &private.HandOver{Caller: caller, Owner: m.Owner, Made: pinned})
}

// handOver delivers a new fork or pin. A handle gets it directly. An actor gets it through the runtime,
// which records the owner.
func (a *sequenceActor) handOver(ctx actor.Context, m *private.HandOver) {
	a.flush(ctx)
	if m.Caller.IsGoroutine() {
		m.Caller.Answer(ctx, m.Made)
	} else {
		a.handedOver = true
		ctx.Send(ctx.Parent(), m)
	}
}

// respond flushes the outbox before it answers, so that the pool is up to date for the caller's next request.
func (a *sequenceActor) respond(ctx actor.Context, caller private.Caller, answer any, err error) {
	a.flush(ctx)
	caller.Respond(ctx, answer, err)
}

func (a *sequenceActor) flush(ctx actor.Context) {
	for _, message := range a.outbox {
		ctx.Send(a.pool.PID, message)
	}
	a.outbox = nil
}

func (a *sequenceActor) close(ctx actor.Context, closer private.Caller, answer any) {
	a.assertIntegrity()
	a.publishAtClose()
	a.flush(ctx)
	a.end(ctx, closer, answer)
	if a.handedOver {
		ctx.Send(ctx.Parent(), &private.StopSequence{PID: ctx.Self()})
	} else {
		ctx.Poison(ctx.Self()) // What is queued already gets an error.
	}
}

// end ends the actor's lease, answers the closer and fails the waiting requests. The order matters: the
// closer must find the blocks released, and must have its answer before it sees gone closed.
func (a *sequenceActor) end(ctx actor.Context, closer private.Caller, answer any) {
	a.closed = true
	a.holder.EndLease(a.pool)
	closer.Answer(ctx, answer)
	close(a.gone)
	for _, caller := range a.waiting {
		caller.Finish(ctx, errClosed)
	}
	a.waiting = nil
}
