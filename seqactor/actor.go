// Package seqactor is the sequence actor, which alone owns a sequence's tokens
// and block tables. None of its handlers blocks.
//
// Package actors starts it; callers have no use for it.
package seqactor

import (
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
)

var errClosed = fmt.Errorf("the sequence is %w", messages.ErrClosed)

// Open returns the request to spawn a sequence that matches a prompt against
// the pool's cache and then answers the caller.
func Open(plan *kind.Plan, pool, owner *actor.PID, prompt messages.Prompt, caller messages.Caller) *messages.Spawn {
	prompt.Tokens, prompt.Keys = slices.Clone(prompt.Tokens), slices.Clone(prompt.Keys)
	s := &sequence{plan: plan, holder: messages.NewHolder(), promptLength: len(prompt.Tokens)}
	a := &shell{sequence: s, pool: pool, owner: owner, opener: caller, prompt: &prompt}
	return &messages.Spawn{Holder: s.holder, Props: actor.PropsFromFunc(a.receive), Caller: caller}
}

// shell makes an actor of a sequence.
type shell struct {
	*sequence
	pool, owner *actor.PID
	retired     bool

	// Until the pool has matched the prompt:
	opener messages.Caller
	prompt *messages.Prompt
}

func (a *shell) receive(ctx actor.Context) { messages.Serve(ctx, a.handle) }

func (a *shell) handle(ctx actor.Context, caller messages.Caller) {
	if a.retired {
		caller.Finish(ctx, errClosed)
		return
	}
	switch m := caller.Request.(type) {
	case *actor.Started:
		a.start(ctx)
	case *messages.Matched:
		a.resume(a.prompt.Tokens[:m.Length], m.Tables, m.Length)
		a.opener.Answer(ctx, &messages.Opened{Request: a.opener.Request, Sequence: ctx.Self(), Reused: m.Length})
		a.opener, a.prompt = messages.Caller{}, nil
	case *messages.Prepare:
		if prepared, err := a.prepare(m.Tokens); err != nil {
			caller.Finish(ctx, err)
		} else {
			caller.Answer(ctx, prepared)
		}
	case *messages.Settle:
		a.settle(m)
		a.finish(ctx, caller, nil)
	case *messages.Truncate:
		a.finish(ctx, caller, a.truncate(m.Length))
	case *messages.Fork:
		a.spawnTwin(ctx, caller, m)
	case *messages.Describe:
		caller.Answer(ctx, &messages.Description{Request: m, Length: len(a.tokens)})
	case *messages.Close, *actor.Terminated: // The only actor that it watches is its owner.
		a.publish(len(a.tokens))
		a.flush(ctx)
		a.retire(ctx)
		caller.Finish(ctx, nil)
		ctx.Poison(ctx.Self()) // What is queued already gets an error.
	case *actor.Stopping:
		a.retire(ctx)
	default:
		caller.Refuse(ctx, "a sequence")
	}
}

func (a *shell) start(ctx actor.Context) {
	if a.owner != nil {
		ctx.Watch(a.owner)
	}
	if a.prompt != nil {
		ctx.Request(a.pool, &messages.Match{Holder: a.holder, Prompt: *a.prompt})
	}
}

// spawnTwin leaves the spawning to the runtime, so that the twin outlives its parent.
func (a *shell) spawnTwin(ctx actor.Context, caller messages.Caller, m *messages.Fork) {
	twin, err := a.fork()
	if err != nil {
		caller.Finish(ctx, err)
		return
	}
	a.flush(ctx)
	b := &shell{sequence: twin, pool: a.pool, owner: caller.Owner(ctx.ActorSystem(), m.Owner)}
	ctx.Send(ctx.Parent(), &messages.Spawn{
		Holder: twin.holder, Props: actor.PropsFromFunc(b.receive), Caller: caller,
		Ready: &messages.Opened{Request: m, Reused: len(twin.tokens)},
	})
}

// finish tells the pool before it answers, so that the pool knows by the time
// the caller can ask it anything.
func (a *shell) finish(ctx actor.Context, caller messages.Caller, err error) {
	a.flush(ctx)
	caller.Finish(ctx, err)
}

func (a *shell) flush(ctx actor.Context) {
	for _, message := range a.outbox {
		ctx.Send(a.pool, message)
	}
	a.outbox = nil
}

func (a *shell) retire(ctx actor.Context) {
	a.retired = true
	a.holder.Retire(ctx, a.pool)
	a.opener.Finish(ctx, errClosed)
	if a.owner != nil {
		ctx.Unwatch(a.owner)
	}
}
