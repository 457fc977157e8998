package soak

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// envoy is a caller's own actor, which speaks to the runtime by messages and owns
// what it opens or begins.
type envoy struct {
	root    *actor.RootContext
	pid     *actor.PID
	current *errand
}

type errand struct {
	to      *actor.PID
	request any
	answer  chan any
}

// gone follows a Terminated, which overtakes any answer that is still queued.
type gone struct{ who *actor.PID }

func (w *world) newEnvoy() *envoy {
	e := &envoy{root: w.system.Root}
	e.pid = e.root.Spawn(actor.PropsFromFunc(e.receive))
	return e
}

func (e *envoy) leave() { e.root.Stop(e.pid) }

func (e *envoy) receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started, *actor.Stopping, *actor.Stopped, *actor.DeadLetterResponse:
	case *errand:
		e.current = m
		ctx.Watch(m.to)
		ctx.Request(m.to, m.request)
	case *actor.Terminated:
		ctx.Send(ctx.Self(), gone{m.Who})
	case gone:
		if e.current != nil && e.current.to.Equal(m.who) {
			e.deliver(ctx, &messages.Failed{Err: messages.ErrClosed})
		}
	default:
		e.deliver(ctx, m)
	}
}

func (e *envoy) deliver(ctx actor.Context, answer any) {
	if e.current != nil {
		ctx.Unwatch(e.current.to)
		e.current.answer <- answer
		e.current = nil
	}
}

func ask[Answer any](e *envoy, to *actor.PID, request any) (answer Answer, err error) {
	pending := make(chan any, 1)
	e.root.Send(e.pid, &errand{to, request, pending})
	switch m := (<-pending).(type) {
	case *Answer:
		return *m, nil
	case *messages.Failed:
		return answer, m.Err
	default:
		return answer, fmt.Errorf("a %T was answered with a %T", request, m)
	}
}

// visit has an actor open a sequence and fork it, and stop without closing them.
func (u *user) visit(like *sequence) error {
	e, prompt := u.newEnvoy(), u.prompt(like)
	defer e.leave()
	u.did("visit", prompt)
	opened, err := ask[messages.Opened](e, u.rt.PID(), &messages.Open{Prompt: prompt})
	if err != nil {
		return err
	}
	twin, err := ask[messages.Opened](e, opened.Sequence, &messages.Fork{})
	if err == nil && twin.Reused != opened.Reused {
		return fmt.Errorf("a fork of %d tokens has %d", opened.Reused, twin.Reused)
	}
	return err
}
