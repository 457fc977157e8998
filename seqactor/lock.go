package seqactor

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// lock reserves a sequence between the two messages of a compaction, an eviction or a removal from all
// sequences. Other changes wait until it is released.
type lock struct {
	locker     private.Caller
	compaction *compaction
	removal    *edit
}

func (a *sequenceActor) lockFor(ctx actor.Context, caller private.Caller) {
	_, evicts := caller.Request.(*private.ListCandidates)
	switch m, removes := caller.Request.(*private.ProposeRemoval); {
	case a.step != nil:
		caller.Finish(ctx, errInStep)
	case removes:
		removal, err := a.remove(m.Range)
		if err == nil {
			a.lock = &lock{removal: removal}
		}
		caller.Finish(ctx, err)
	case evicts && a.prompt.Exact:
		caller.Finish(ctx, errExact)
	case evicts && a.plan.Eviction.Budgeted(): // A budget evicts shared blocks too, so the pool is not asked.
		a.lock = &lock{locker: caller}
		a.answerLocker(ctx, nil)
	default:
		a.lock = &lock{locker: caller}
		blocks := a.plan.Blocks(len(a.Tokens))
		tables := blockIDs(a.Tables, 0, blocks)
		ctx.Request(a.pool.PID, &private.FindShared{Holder: a.holder, Blocks: blocks, Tables: tables})
	}
}

// answerLocker answers the request that has taken the lock, once it is known which blocks are shared.
func (a *sequenceActor) answerLocker(ctx actor.Context, shared []bool) {
	if _, evicts := a.lock.locker.Request.(*private.ListCandidates); evicts {
		a.lock.locker.Answer(ctx, a.candidates(shared))
		return
	}
	a.lock.compaction = a.planCompaction(shared)
	a.lock.locker.Answer(ctx, a.describeCompaction(a.lock.compaction))
}

func (a *sequenceActor) unlock(ctx actor.Context, caller private.Caller) {
	done := &messages.Done{}
	switch m := caller.Request.(type) {
	case *private.EndCompaction:
		a.endCompaction(a.lock.compaction, m)
	case *private.Evict:
		a.evict(m.Victims)
	case *private.DecideRemoval:
		if m.Apply {
			done.Tokens = a.apply(a.lock.removal)
		}
	}
	a.lock = nil
	a.respond(ctx, caller, done, nil)
	a.serveWaiting(ctx)
}

func (a *sequenceActor) mustWait(caller private.Caller) bool {
	_, awaitsIdle := caller.Request.(*messages.AwaitIdle)
	return a.lock != nil || awaitsIdle && a.step != nil
}

// deadlinePassed tells a sequence to fail the waiting requests whose deadlines have passed.
type deadlinePassed struct{}

func (a *sequenceActor) wait(caller private.Caller) {
	a.waiting = append(a.waiting, caller)
	if deadline := caller.Deadline(); !deadline.IsZero() {
		self := a.holder.Actor
		time.AfterFunc(time.Until(deadline), func() { self.Send(&deadlinePassed{}) })
	}
}

// serveWaiting handles, in order, the requests that no longer have to wait.
func (a *sequenceActor) serveWaiting(ctx actor.Context) {
	for i := 0; i < len(a.waiting); {
		caller := a.waiting[i]
		late := caller.Expired()
		if late == nil && a.mustWait(caller) {
			i++
			continue
		}
		a.waiting = slices.Delete(a.waiting, i, i+1)
		if late != nil {
			caller.Finish(ctx, late)
		} else {
			a.change(ctx, caller)
		}
	}
}
