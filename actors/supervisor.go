package actors

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/blockpool"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/seqactor"
)

// supervisor is the runtime's own actor, parent of the pool, the sequences and
// the steps that were begun by message.
type supervisor struct {
	rt      *Runtime
	cleanUp func() // runs once all children have stopped
}

func supervise(rt *Runtime, system *actor.ActorSystem, pool *blockpool.Pool, cleanUp func()) {
	s := &supervisor{rt: rt, cleanUp: cleanUp}
	// The hook runs inside SpawnPrefix, so both peers are set before any message.
	system.Root.SpawnPrefix(serve(s.handle, actor.WithOnInit(func(ctx actor.Context) {
		rt.self = peer{root: system.Root, pid: ctx.Self(), gone: rt.closing, name: "runtime"}
		rt.pool = rt.self
		rt.pool.pid = ctx.SpawnPrefix(actor.PropsFromFunc(pool.Receive), "pool")
	})), "quire")
}

func (s *supervisor) handle(ctx actor.Context, caller messages.Caller) {
	rt := s.rt
	switch m := caller.Request.(type) {
	case *messages.Open:
		if err := checkKeys(m.Prompt.Keys); err != nil {
			caller.Finish(ctx, err)
			return
		}
		s.spawnSequence(ctx, seqactor.Open(rt.plan, rt.pool.pid, caller.Owner(ctx.ActorSystem(), m.Owner), m.Prompt, caller))
	case *messages.Spawn:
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
		rt.holders.Delete(m.Who.Id)
		if m.Who.Equal(rt.pool.pid) { // Without its ledger nothing can go on.
			ctx.Stop(ctx.Self())
		}
	case *actor.Stopping:
		rt.mapped.Lock()
		close(rt.closing)
		rt.mapped.Unlock()
	case *actor.Stopped:
		s.cleanUp()
		close(rt.closed)
	default:
		caller.Refuse(ctx, "the runtime")
	}
}

// admit refuses work once closing has begun: a child spawned now would never be stopped.
func (s *supervisor) admit(ctx actor.Context, caller messages.Caller) bool {
	if isClosed(s.rt.closing) {
		caller.Finish(ctx, s.rt.self.errClosed())
		return false
	}
	return true
}

func (s *supervisor) spawnSequence(ctx actor.Context, m *messages.Spawn) {
	if !s.admit(ctx, m.Caller) {
		return
	}
	register := func(child actor.Context) { s.rt.holders.Store(child.Self().Id, m.Holder) }
	pid := ctx.SpawnPrefix(m.Props.Configure(actor.WithOnInit(register)), "sequence")
	if m.Ready != nil {
		m.Ready.Sequence = pid
		m.Caller.Answer(ctx, m.Ready)
	}
}

func checkKeys(keys []messages.Key) error {
	for i, key := range keys {
		if key.From < 0 || key.To < key.From {
			return fmt.Errorf("key %d of the prompt covers [%d, %d), which is no range of tokens", i, key.From, key.To)
		}
	}
	return nil
}
