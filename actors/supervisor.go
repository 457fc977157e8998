package actors

import (
	"context"
	"errors"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/blockpool"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
	"github.com/quire/quire/seqactor"
)

// supervisor is the runtime's own actor, parent of the pool, the sequences and
// the steps that were begun by message.
type supervisor struct {
	rt      *Runtime
	pool    *blockpool.Pool
	cleanUp func() // runs once all children have stopped
	spawned int
}

func supervise(rt *Runtime, system *actor.ActorSystem, pool *blockpool.Pool, cleanUp func()) {
	s := &supervisor{rt: rt, pool: pool, cleanUp: cleanUp}
	// The hook runs inside SpawnPrefix, so both peers are set before any message.
	system.Root.SpawnPrefix(serve(s.handle, actor.WithOnInit(func(ctx actor.Context) {
		rt.self = peer{root: system.Root, pid: ctx.Self(), gone: rt.closing, name: "runtime", fate: new(error)}
		rt.pool = rt.self
		rt.pool.pid = ctx.SpawnPrefix(actor.PropsFromFunc(pool.Receive), "pool")
	})), "quire")
}

func (s *supervisor) handle(ctx actor.Context, caller private.Caller) {
	rt := s.rt
	switch m := caller.Request.(type) {
	case *messages.Open:
		s.open(ctx, caller, m)
	case *private.Spawn:
		if m.Caller.Request == nil {
			m.Caller = caller
		}
		s.spawnSequence(ctx, m)
	case *messages.Begin:
		if s.admit(ctx, caller) {
			step := &stepActor{rt: rt, beginner: caller, batch: m.Batch, owner: caller.Owner(ctx.ActorSystem(), m.Owner)}
			ctx.SpawnPrefix(serve(step.handle), "step")
		}
	case *messages.GetStats:
		if s.admit(ctx, caller) {
			ctx.Forward(rt.pool.pid)
		}
	case *actor.Terminated:
		rt.sequences.Delete(m.Who.Id)
		if m.Who.Equal(rt.pool.pid) && !isClosed(rt.closing) { // Without its ledger nothing can go on.
			*rt.self.fate = s.pool.Fate()
			ctx.Stop(ctx.Self())
		}
	case *actor.Stopping:
		close(rt.closing)
		if rt.disk != nil {
			rt.disk.cancel()
		}
	case *actor.Stopped:
		rt.mapped.Lock()
		s.cleanUp()
		rt.mapped.Unlock()
		close(rt.closed)
	default:
		if errand := rt.errand(caller, ctx.ActorSystem()); errand == nil {
			caller.Refuse(ctx, "the runtime")
		} else if s.admit(ctx, caller) {
			go rt.runErrand(caller, errand)
		}
	}
}

func (s *supervisor) open(ctx actor.Context, caller private.Caller, m *messages.Open) {
	rt := s.rt
	if err := checkPrompt(m.Prompt); err != nil {
		caller.Finish(ctx, err)
		return
	}
	spawn := seqactor.Open(rt.plan, rt.pool.pid, caller.Owner(ctx.ActorSystem(), m.Owner), m, caller)
	if rt.disk == nil || m.Prompt.MemoryOnly || ctx.Sender() == nil { // A handle has read the disk itself.
		s.spawnSequence(ctx, spawn)
		return
	}
	go func() {
		rt.disk.load(context.Background(), private.Matchable(m, rt.plan.ComputesEnds()))
		if isClosed(rt.closing) {
			caller.Finish(rt.self.root, rt.self.errClosed())
		} else {
			rt.self.root.Send(rt.self.pid, spawn)
		}
	}()
}

// admit refuses work once closing has begun: a child spawned now would never be stopped.
func (s *supervisor) admit(ctx actor.Context, caller private.Caller) bool {
	if isClosed(s.rt.closing) {
		caller.Finish(ctx, s.rt.self.errClosed())
		return false
	}
	return true
}

func (s *supervisor) spawnSequence(ctx actor.Context, m *private.Spawn) {
	if !s.admit(ctx, m.Caller) {
		return
	}
	s.spawned++
	m.Holder.Number = s.spawned
	pid := ctx.SpawnPrefix(m.Props, "sequence")
	sequence := peer{root: s.rt.self.root, pid: pid, gone: m.Holder.Gone(), name: "sequence"}
	s.rt.sequences.Store(pid.Id, &Sequence{rt: s.rt, actor: sequence, holder: m.Holder})
	ctx.Send(pid, m)
	if m.Ready != nil {
		m.Ready.Request, m.Ready.Sequence = m.Caller.Request, pid
		m.Caller.Answer(ctx, m.Ready)
	}
}

func checkPrompt(prompt messages.Prompt) error {
	g := prompt.Granularity
	if g.Multiple < 0 || g.ExactFrom < 0 || !slices.IsSorted(g.Boundaries) {
		return errors.New("a granularity takes no negative count, and its boundaries must be in rising order")
	}
	return private.CheckKeys(prompt.Keys, len(prompt.Tokens))
}
