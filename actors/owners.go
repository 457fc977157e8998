package actors

import (
	"context"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var errOwnerGone = fmt.Errorf("the request's owner has stopped or restarted, so what it opened is %w",
	messages.ErrClosed)

// owners knows the actors that own sequences, steps and pins. It is the supervisor's.
type owners struct {
	supervisor private.Peer
	ctx        context.Context   // ends when the runtime closes
	byID       map[string]*owner // those that have a claim
}

// owner is one life of an actor, from a start or restart on.
type owner struct {
	pid    *actor.PID
	ctx    context.Context
	end    context.CancelFunc
	claims int
}

// claim stands for a sequence, step or pin that was asked for by message. Whatever ends it releases that:
// its owner's end, an answer that reaches nobody, or the garbage collector.
type claim struct {
	ctx   context.Context
	end   context.CancelFunc
	named bool // its request names an owner
}

// To the supervisor.
type (
	claimEnded     struct{ owner *owner }
	ownerRestarted struct{ pid *actor.PID }
)

// claim returns a claim for a request that may name an owner.
func (all *owners) claim(ctx actor.Context, caller private.Caller, named *actor.PID) *claim {
	c, pid := &claim{named: named != nil}, caller.Owner(ctx.ActorSystem(), named)
	if pid == nil {
		c.ctx, c.end = context.WithCancel(all.ctx)
		return c
	}
	o := all.byID[pid.Id]
	if o == nil {
		o = &owner{pid: pid}
		o.ctx, o.end = context.WithCancel(all.ctx)
		all.byID[pid.Id] = o
		ctx.Watch(pid)
	}
	o.claims++
	c.ctx, c.end = context.WithCancel(o.ctx)
	context.AfterFunc(c.ctx, func() { all.supervisor.Send(&claimEnded{o}) })
	return c
}

// countEnded forgets an owner after its last claim.
func (all *owners) countEnded(ctx actor.Context, o *owner) {
	o.claims--
	if o.claims == 0 && all.byID[o.pid.Id] == o {
		all.end(ctx, o.pid)
	}
}

// end ends all claims of an actor, if it has any.
func (all *owners) end(ctx actor.Context, pid *actor.PID) {
	if o := all.byID[pid.Id]; o != nil {
		delete(all.byID, pid.Id)
		ctx.Unwatch(pid)
		o.end()
	}
}

// endAll stops watching every owner.
func (all *owners) endAll(ctx actor.Context) {
	for _, o := range all.byID {
		all.end(ctx, o.pid)
	}
}

// noteRestart hears the system's events. A restart sends no Terminated, but it loses the actor's state.
func (all *owners) noteRestart(event any) {
	if e, supervised := event.(*actor.SupervisorEvent); supervised && e.Directive == actor.RestartDirective {
		all.supervisor.Send(&ownerRestarted{e.Child})
	}
}

// undeliverable returns why what a claim stands for cannot be handed to its caller, if there is a reason.
func (c *claim) undeliverable(system *actor.ActorSystem, caller private.Caller) error {
	if c.ctx.Err() != nil || !caller.Listens(system) {
		return errOwnerGone
	}
	return caller.Expired()
}
