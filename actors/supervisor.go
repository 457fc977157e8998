package actors

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/blockpool"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// supervisor is the runtime's own actor, parent of the pool, the sequences and
// the steps that were begun by message.
type supervisor struct {
	rt      *Runtime
	system  *actor.ActorSystem
	pool    *blockpool.Pool
	owners  owners
	claims  map[string]*claim // of its children, by the id of their PID
	spawned int               // sequences

	beginClosing func()
	cleanUp      func() // runs once all children have stopped
}

// runtimes numbers those of the process, so that no PID of one is taken for another's in a different system.
var runtimes atomic.Int64

func supervise(rt *Runtime, system *actor.ActorSystem, pool *blockpool.Pool, cleanUp func()) {
	s := &supervisor{rt: rt, system: system, pool: pool, claims: map[string]*claim{}, cleanUp: cleanUp}
	// The hook runs inside SpawnPrefix, so both peers are set before any message.
	name := "quire" + strconv.FormatInt(runtimes.Add(1), 10)
	system.Root.SpawnPrefix(propsOf(system, serve(s.handle), actor.WithOnInit(s.start)), name)
}

func (s *supervisor) start(ctx actor.Context) {
	closing := make(chan struct{})
	self := private.Peer{Root: s.system.Root, PID: ctx.Self(), Gone: closing, Name: "runtime", Cause: new(error)}
	s.rt.core.Supervisor, s.rt.core.Pool = self, self
	s.rt.core.Pool.PID = ctx.SpawnPrefix(propsOf(s.system, s.pool), "pool")

	lifetime, end := context.WithCancel(context.Background())
	s.owners = owners{supervisor: self, ctx: lifetime, byID: map[string]*owner{}}
	restarts := s.system.EventStream.Subscribe(s.owners.noteRestart)
	s.beginClosing = func() {
		close(closing)
		end()
		s.system.EventStream.Unsubscribe(restarts)
		if s.rt.prefixes != nil {
			s.rt.prefixes.Stop()
		}
	}
}

func (s *supervisor) handle(ctx actor.Context, caller private.Caller) {
	switch m := caller.Request.(type) {
	case *actor.Started:
	case *actor.Terminated:
		s.terminated(ctx, m.Who)
	case *ownerRestarted:
		s.owners.end(ctx, m.pid)
	case *claimEnded:
		s.owners.countEnded(ctx, m.owner)
	case *actor.Stopping:
		s.beginClosing()
		s.owners.endAll(ctx)
	case *actor.Stopped:
		s.cleanUp()
	case *private.HandOver:
		s.handOver(ctx, m.Caller, s.owners.claim(ctx, m.Caller, m.Owner), m.Made)
	case *private.StopSequence:
		ctx.Poison(m.PID)
	case *matched:
		s.handOver(ctx, m.caller, m.claim, m.spawn)
	default:
		if self := s.rt.core.Supervisor; self.IsGone() { // A child that is spawned now would never be stopped.
			caller.Finish(ctx, self.ErrClosed())
		} else {
			s.serve(ctx, caller)
		}
	}
}

func (s *supervisor) terminated(ctx actor.Context, who *actor.PID) {
	s.rt.core.RemoveSequence(who)
	s.owners.end(ctx, who)
	if c := s.claims[who.Id]; c != nil {
		delete(s.claims, who.Id)
		c.end()
	}
	if self := s.rt.core.Supervisor; who.Equal(s.rt.core.Pool.PID) && !self.IsGone() { // Nothing can go on without it.
		*self.Cause = s.pool.StopCause()
		ctx.Stop(ctx.Self())
	}
}

func (s *supervisor) serve(ctx actor.Context, caller private.Caller) {
	rt := s.rt
	switch m := caller.Request.(type) {
	case *private.Spawn:
		s.spawnSequence(ctx, m)
		caller.Finish(ctx, nil)
	case *messages.Open:
		go s.open(caller, s.owners.claim(ctx, caller, m.Owner), func(ctx context.Context) (any, error) {
			return rt.match(ctx, m)
		})
	case *messages.Restore:
		go s.open(caller, s.owners.claim(ctx, caller, m.Owner), func(ctx context.Context) (any, error) {
			return rt.restore(ctx, m.Reader, m.Identity)
		})
	case *messages.Begin:
		c := s.owners.claim(ctx, caller, m.Owner)
		s.claims[ctx.SpawnPrefix(propsOf(s.system, newStepActor(rt, caller, c)), "step").Id] = c
	case *messages.Unpin:
		s.unpin(ctx, caller, m)
	case *messages.GetStats:
		ctx.Forward(rt.core.Pool.PID)
	default:
		if w := rt.workFor(m); w != nil {
			go s.run(caller, w)
		} else {
			caller.Refuse(ctx, "the runtime")
		}
	}
}

// run does a message's work and answers it. It is for a goroutine.
func (s *supervisor) run(caller private.Caller, w work) {
	ctx, cancel := caller.Context(context.Background())
	defer cancel()
	answer, err := w.safely(ctx)
	caller.Respond(s.system.Root, answer, err)
}

// matched brings the supervisor the blocks for a sequence that was asked for by message.
type matched struct {
	caller private.Caller
	claim  *claim
	spawn  *private.Spawn
}

// open does work that returns a *private.Spawn, and has the supervisor hand the sequence over. It is
// for a goroutine.
func (s *supervisor) open(caller private.Caller, c *claim, w work) {
	ctx, cancel := caller.Context(c.ctx)
	defer cancel()
	spawn, err := w.safely(ctx)
	switch self := s.rt.core.Supervisor; {
	case self.IsGone():
		err = self.ErrClosed()
	case err == nil:
		self.Send(&matched{caller, c, spawn.(*private.Spawn)})
		return
	case c.ctx.Err() != nil:
		err = errOwnerGone
	}
	c.end()
	caller.Finish(s.system.Root, err)
}

func (s *supervisor) spawnSequence(ctx actor.Context, m *private.Spawn) {
	gone := make(chan struct{})
	s.spawned++
	m.Holder.Number = s.spawned
	pid := ctx.SpawnPrefix(propsOf(s.system, m.Actor(gone)), "sequence")
	m.Holder.Actor = private.Peer{Root: s.system.Root, PID: pid, Gone: gone, Name: "sequence"}
	ctx.Send(pid, m)
	s.rt.core.AddSequence(m.Holder)
}

// handOver answers a caller by message with a new sequence or pin, which lasts as long as the claim.
func (s *supervisor) handOver(ctx actor.Context, caller private.Caller, c *claim, made any) {
	if self := s.rt.core.Supervisor; self.IsGone() {
		caller.Finish(ctx, self.ErrClosed())
		return
	}
	var answer any
	var release func()
	switch m := made.(type) {
	case *private.Spawn:
		answer, release = s.claimSequence(ctx, caller, c, m)
	case *messages.Pinned:
		answer, release = s.claimPin(c, m)
	}
	context.AfterFunc(c.ctx, release)
	err := c.undeliverable(s.system, caller)
	if err != nil {
		c.end()
	}
	caller.Respond(ctx, answer, err)
}

func (s *supervisor) claimSequence(
	ctx actor.Context, caller private.Caller, c *claim, m *private.Spawn,
) (answer *messages.Opened, release func()) {
	s.spawnSequence(ctx, m)
	sequence := m.Holder.Actor
	s.claims[sequence.PID.Id] = c
	pid := actor.NewPID(sequence.PID.Address, sequence.PID.Id) // Only the caller has this one.
	runtime.AddCleanup(pid, func(c *claim) { c.end() }, c)
	return &messages.Opened{Request: caller.Request, Sequence: pid, Reused: m.Reused},
		func() { sequence.Send(&messages.Close{}) }
}

// claimedPin is the Hold of a pin that was made by message.
type claimedPin struct {
	*Pin
	claim *claim
}

func (s *supervisor) claimPin(c *claim, m *messages.Pinned) (answer *messages.Pinned, release func()) {
	pin := s.rt.pinOf(m)
	held := &claimedPin{pin, c}
	if !c.named { // A named owner may never see the answer, so only its end counts.
		runtime.AddCleanup(held, func(c *claim) { c.end() }, c)
	}
	m.Hold = held
	return m, pin.Unpin
}

func (s *supervisor) unpin(ctx actor.Context, caller private.Caller, m *messages.Unpin) {
	held, isPin := orZero(m.Pinned).Hold.(*claimedPin)
	if !isPin {
		caller.Finish(ctx, errors.New("there is nothing to unpin: send the answer to Pin"))
		return
	}
	held.Unpin() // At once, so that the pool knows before the caller does.
	held.claim.end()
	caller.Answer(ctx, &messages.Done{Request: m, Tokens: held.Tokens()})
}
