// Package seqactor is the sequence actor, which alone owns a sequence's tokens,
// positions and block tables. None of its handlers blocks.
//
// Package actors starts it; callers have no use for it.
package seqactor

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var errClosed = fmt.Errorf("the sequence is %w", messages.ErrClosed)

// Open returns the request to spawn a sequence that matches a prompt against
// the pool's cache and then answers the caller.
func Open(plan *kind.Plan, pool, owner *actor.PID, m *messages.Open, caller private.Caller) *private.Spawn {
	s := &sequence{plan: plan, holder: private.NewHolder(), prompt: private.Matchable(m, plan.ComputesEnds()), promptLength: len(m.Prompt.Tokens)}
	a := &shell{sequence: s, pool: pool, owner: owner, waiting: &caller, engaged: true, again: m.Resume}
	return &private.Spawn{Holder: s.holder, Props: actor.PropsFromFunc(a.receive), Caller: caller}
}

// Adopt returns the request to spawn a sequence on content that its holder has
// already, and whose pristine tokens are published.
func Adopt(plan *kind.Plan, pool, owner *actor.PID, m *private.Snapped) *private.Spawn {
	s := &sequence{plan: plan, holder: m.Holder, prompt: m.Prompt}
	s.resume(m.Content, m.Pristine)
	return s.spawn(pool, owner)
}

func (s *sequence) spawn(pool, owner *actor.PID) *private.Spawn {
	a := &shell{sequence: s, pool: pool, owner: owner}
	return &private.Spawn{Holder: s.holder, Props: actor.PropsFromFunc(a.receive), Ready: &messages.Opened{Reused: runs.Count(s.Runs)}}
}

// shell makes an actor of a sequence.
type shell struct {
	*sequence
	pool, owner *actor.PID
	again       bool // it resumes a suspended sequence
	retired     bool
	waiting     *private.Caller // for the pool's answer

	// While the runtime works on the sequence for someone else, the owner's
	// requests are put off, since it could not know why they were refused.
	engaged  bool
	putOff   []private.Caller
	proposed *edit
}

func (a *shell) receive(ctx actor.Context) { _ = private.Serve(ctx, a.handle) }

func (a *shell) handle(ctx actor.Context, caller private.Caller) {
	if a.retired {
		caller.Finish(ctx, errClosed)
		return
	}
	switch m := caller.Request.(type) {
	case *private.Spawn:
		a.start(ctx)
	case *private.Matched:
		a.opened(ctx, m)
	case *messages.Close, *actor.Terminated: // The only actor that it watches is its owner.
		a.close(ctx, caller, &messages.Done{Request: m, Tokens: runs.Count(a.Runs)})
	case *actor.Started: // It starts at Spawn, once the runtime knows it.
	case *actor.Stopping:
		a.retire(ctx, caller, nil)

	case *messages.Describe:
		description := a.describe()
		description.Request = m
		caller.Answer(ctx, &description)
	case *messages.Count:
		caller.Answer(ctx, &messages.Done{Request: m, Tokens: a.count(m.Range)})
	case *messages.ListTokens:
		caller.Answer(ctx, &messages.Tokens{Request: m, Tokens: a.list(m.Range)})
	case *private.Inspect:
		caller.Answer(ctx, &private.Inspected{Content: clone(&a.Content), Spare: a.spare, Salt: a.prompt.Salt, Description: a.describe()})
	case *private.Sketch:
		caller.Answer(ctx, a.sketch(m.Tokens))
	case *messages.Relabel:
		a.prompt.Label = m.Label
		caller.Finish(ctx, nil)

	case *private.FoundShared:
		if _, tidy := a.waiting.Request.(*private.Tidy); tidy {
			a.waiting.Answer(ctx, a.compact(m.Places))
		} else {
			a.waiting.Answer(ctx, a.survey(m.Places))
		}
		a.waiting = nil
	case *private.Settle:
		a.settle(m)
		a.done(ctx, caller)(len(m.Tokens), nil)
		a.disengage(ctx)
	case *private.Decide:
		if !m.Apply {
			a.proposed = &edit{}
		}
		a.done(ctx, caller)(a.apply(a.proposed, nil))
		a.disengage(ctx)

	default:
		if a.engaged {
			a.putOff = append(a.putOff, caller)
		} else {
			a.change(ctx, caller)
		}
	}
}

// change handles the requests that need the sequence to themselves.
func (a *shell) change(ctx actor.Context, caller private.Caller) {
	done := a.done(ctx, caller)
	switch m := caller.Request.(type) {
	case *private.Prepare:
		prepared, err := a.prepare(m)
		a.answer(ctx, caller, prepared, err)
	case *messages.Truncate:
		done(a.apply(a.truncate(m.Length)))
	case *messages.Remove:
		done(a.apply(a.remove(m.Range)))
	case *messages.Shift:
		done(a.apply(a.shift(m.Range, m.Delta)))
	case *messages.Divide:
		done(a.apply(a.divide(m.Range, m.Divisor)))
	case *private.Paste:
		done(a.apply(a.paste(m.Content)))
	case *private.Snapshot:
		snapped, err := a.snapshot(m.Range)
		a.answer(ctx, caller, snapped, err)
	case *messages.Checkpoint:
		a.checkpoint()
		done(a.Pristine, nil)
	case *messages.Pin:
		pinned, err := a.pin()
		if err == nil {
			pinned.Request = m
		}
		a.answer(ctx, caller, pinned, err)
	case *messages.Suspend:
		if prompt, err := a.suspend(); err != nil {
			done(0, err)
		} else {
			a.close(ctx, caller, &messages.Suspended{Request: m, Prompt: prompt})
		}
	case *messages.Fork:
		a.spawnTwin(ctx, caller, m)
	case *private.Propose:
		var err error
		a.proposed, err = a.remove(m.Range)
		a.engaged = err == nil
		done(0, err)
	case *private.Tidy:
		a.findShared(ctx, caller)
	case *private.Survey:
		switch {
		case a.prompt.Exact:
			done(0, errors.New("the sequence is exempt from eviction"))
		case a.plan.Eviction.Budgeted() && a.step == nil: // It may give up its hold on any block.
			a.engaged = true
			caller.Answer(ctx, a.survey(nil))
		default:
			a.findShared(ctx, caller)
		}
	default:
		caller.Refuse(ctx, "a sequence")
	}
}

// findShared engages the sequence for a request that is answered once the pool has.
func (a *shell) findShared(ctx actor.Context, caller private.Caller) {
	if a.step != nil {
		caller.Finish(ctx, errInStep)
		return
	}
	a.engaged, a.waiting = true, &caller
	places := a.plan.Blocks(len(a.Tokens))
	ctx.Request(a.pool, &private.FindShared{Holder: a.holder, Places: places, Tables: blockIDs(a.Tables, 0, places)})
}

func (a *shell) start(ctx actor.Context) {
	if a.owner != nil {
		ctx.Watch(a.owner)
	}
	if a.waiting != nil {
		ctx.Request(a.pool, &private.Match{Holder: a.holder, Prompt: a.prompt, Again: a.again})
	}
}

func (a *shell) opened(ctx actor.Context, m *private.Matched) {
	content := private.Content{Tokens: a.prompt.Tokens[:m.Length], Tables: m.Tables, State: m.State, Pristine: m.Length}
	if m.Length > 0 {
		content.Runs = []private.Run{{Count: m.Length}}
	}
	a.resume(content, m.Length)
	a.awaited = a.promptLength - m.Length
	for _, length := range []int{a.plan.Reusable(a.promptLength), m.Known, m.Length} {
		a.addLandmark(length)
	}
	a.waiting.Answer(ctx, &messages.Opened{Request: a.waiting.Request, Sequence: ctx.Self(), Reused: m.Length})
	a.waiting, a.prompt.Tokens = nil, nil
	a.disengage(ctx)
}

// spawnTwin leaves the spawning to the runtime, so that the twin outlives its parent.
func (a *shell) spawnTwin(ctx actor.Context, caller private.Caller, m *messages.Fork) {
	twin, err := a.fork()
	if err != nil {
		caller.Finish(ctx, err)
		return
	}
	a.flush(ctx)
	spawn := twin.spawn(a.pool, caller.Owner(ctx.ActorSystem(), m.Owner))
	spawn.Caller = caller
	ctx.Send(ctx.Parent(), spawn)
}

func (a *shell) disengage(ctx actor.Context) {
	a.engaged, a.proposed = false, nil
	for len(a.putOff) > 0 && !a.engaged {
		next := a.putOff[0]
		a.putOff = a.putOff[1:]
		a.change(ctx, next)
	}
}

// answer tells the pool first, so that it knows by the time the caller can ask it anything.
func (a *shell) answer(ctx actor.Context, caller private.Caller, answer any, err error) {
	if a.flush(ctx); err != nil {
		caller.Finish(ctx, err)
	} else {
		caller.Answer(ctx, answer)
	}
}

func (a *shell) done(ctx actor.Context, caller private.Caller) func(tokens int, err error) {
	return func(tokens int, err error) {
		a.answer(ctx, caller, &messages.Done{Request: caller.Request, Tokens: tokens}, err)
	}
}

func (a *shell) flush(ctx actor.Context) {
	for _, message := range a.outbox {
		ctx.Send(a.pool, message)
	}
	a.outbox = nil
}

func (a *shell) close(ctx actor.Context, closer private.Caller, answer any) {
	a.leave()
	a.flush(ctx)
	a.retire(ctx, closer, answer)
	ctx.Poison(ctx.Self()) // What is queued already gets an error.
}

// retire has the pool told before the closer, and the closer before anyone gives up waiting.
func (a *shell) retire(ctx actor.Context, closer private.Caller, answer any) {
	a.retired = true
	a.holder.EndLease(ctx, a.pool)
	closer.Answer(ctx, answer)
	a.holder.MarkGone()
	if a.waiting != nil {
		a.waiting.Finish(ctx, errClosed)
	}
	for _, caller := range a.putOff {
		caller.Finish(ctx, errClosed)
	}
	if a.putOff = nil; a.owner != nil {
		ctx.Unwatch(a.owner)
	}
}
