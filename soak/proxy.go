package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// maxRestarts is how often the root's supervisor restarts an actor in a short time before it stops it instead.
const maxRestarts = 10

var errUnanswered = fmt.Errorf("the actor's Terminated came before its answer, so it is %w", messages.ErrClosed)

// proxy is a caller's own actor. It sends messages for a goroutine, and owns what they open, pin or begin.
type proxy struct {
	root     *actor.RootContext
	pid      *actor.PID
	restarts int
}

// call is a request on its way. It is also the ID of the messages.Call that carries the request.
type call struct {
	to       *actor.PID
	request  any
	deadline time.Time
	// orphaned is set if the sender may be gone when the answer comes. Then intercept delivers the answer.
	orphaned bool
	answer   chan any // with room for one
}

func newCall(to *actor.PID, request any) *call {
	return &call{to: to, request: request, answer: make(chan any, 1)}
}

func (c *call) deliver(answer any) {
	select {
	case c.answer <- answer:
	default:
	}
}

// intercept delivers a message if it answers an orphaned call. It sees dead letters, and all that proxies are sent.
func intercept(message any) {
	if reply, is := actor.UnwrapEnvelopeMessage(message).(*messages.Reply); is && reply.ID.(*call).orphaned {
		reply.ID.(*call).deliver(reply.Answer)
	}
}

// interceptor is the mailbox middleware for intercept.
type interceptor struct{}

func (interceptor) MessagePosted(message any) { intercept(message) }
func (interceptor) MessageReceived(any)       {}
func (interceptor) MailboxStarted()           {}
func (interceptor) MailboxEmpty()             {}

func (w *world) newProxy() *proxy {
	produce := func() actor.Actor { return &proxyActor{pending: map[*call]bool{}} }
	props := actor.PropsFromProducer(produce, actor.WithMailbox(actor.Unbounded(interceptor{})))
	return &proxy{root: w.system.Root, pid: w.system.Root.Spawn(props)}
}

// These end a proxy's life. They are ordinary messages, so it sends all earlier calls first.
type (
	stopNow  struct{}
	panicNow struct{}
)

func (p *proxy) stop() { p.root.Send(p.pid, stopNow{}) }

// restart makes the actor panic. Its next life serves the calls that follow.
func (p *proxy) restart() {
	p.restarts++
	p.root.Send(p.pid, panicNow{})
}

// send starts a call, with the context's deadline.
func (p *proxy) send(ctx context.Context, to *actor.PID, request any) *call {
	c := newCall(to, request)
	c.deadline, _ = ctx.Deadline()
	p.root.Send(p.pid, c)
	return c
}

// sendOrphaned starts a call that the proxy may not live to see answered.
func (p *proxy) sendOrphaned(to *actor.PID, request any) *call {
	c := newCall(to, request)
	c.orphaned = true
	p.root.Send(p.pid, c)
	return c
}

// ask sends a request and waits for its answer. It leaves the context's deadline to the runtime, even if
// that has already passed.
func ask[Answer any](ctx context.Context, p *proxy, to *actor.PID, request any) (answer Answer, err error) {
	if err := ctx.Err(); err != nil && !isLate(err) {
		return answer, err
	}
	return await[Answer](p.send(ctx, to, request))
}

func await[Answer any](c *call) (answer Answer, err error) {
	switch m := (<-c.answer).(type) {
	case *Answer:
		return *m, nil
	case *messages.Failed:
		return answer, m.Err
	default:
		return answer, fmt.Errorf("a %T was answered with a %T", c.request, m)
	}
}

// proxyActor is a proxy's state between restarts. It watches the actors that it asks, and takes a Terminated
// to mean that no answer will come.
type proxyActor struct {
	pending map[*call]bool
	watched actor.PIDSet
	bare    *call // the pending call that was sent without a messages.Call, if any
	sent    int   // calls
	gaveUp  bool  // on a call, whose late answer could be mistaken for a bare call's
}

// Receive implements actor.Actor.
func (a *proxyActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *call:
		a.request(ctx, m)
	case stopNow:
		ctx.Stop(ctx.Self())
	case panicNow:
		panic("planted")
	case *actor.Restarting, *actor.Stopping:
		// Proto.Actor keeps a stopped watcher for as long as the watched actor lives.
		a.watched.ForEach(func(_ int, pid *actor.PID) { ctx.Unwatch(pid) })
	case *actor.Terminated:
		a.watched.Remove(m.Who)
		for c := range a.pending {
			if c.to.Equal(m.Who) {
				a.gaveUp = true
				a.finish(c, &messages.Failed{Err: errUnanswered})
			}
		}
	case *actor.Started, *actor.Stopped, *actor.DeadLetterResponse:
	case *messages.Reply:
		a.finish(m.ID.(*call), m.Answer)
	default:
		a.finish(a.bare, m)
	}
}

// request sends a call. Every second one goes without a messages.Call, unless it needs an ID or a deadline.
func (a *proxyActor) request(ctx actor.Context, c *call) {
	a.sent++
	a.pending[c] = true
	ctx.Watch(c.to)
	a.watched.Add(actor.NewPID(c.to.Address, c.to.Id)) // The caller's own PID must be free to be collected.
	if a.sent%2 == 0 && a.bare == nil && !a.gaveUp && !c.orphaned && c.deadline.IsZero() {
		a.bare = c
		ctx.Request(c.to, c.request)
	} else {
		ctx.Request(c.to, &messages.Call{ID: c, Deadline: c.deadline, Request: c.request})
	}
}

func (a *proxyActor) finish(c *call, answer any) {
	if a.bare == c {
		a.bare = nil
	}
	if a.pending[c] {
		delete(a.pending, c)
		c.deliver(answer)
	}
}
