// Package blockpool is the pool actor, which alone allocates blocks, counts who
// holds them and evicts. It never waits for anyone.
//
// Package actors starts it; callers have no use for it.
package blockpool

import (
	"errors"
	"fmt"
	"math"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Receive makes the pool an actor.
func (p *Pool) Receive(ctx actor.Context) {
	crash := private.Serve(ctx, func(ctx actor.Context, caller private.Caller) {
		answer, err := p.handle(caller.Request)
		caller.Respond(ctx, answer, err)
	})
	if p.crash == nil {
		p.crash = crash
	}
}

// StopCause says why the actor has stopped.
func (p *Pool) StopCause() error {
	if p.crash == nil {
		return errors.New("its pool was stopped")
	}
	return fmt.Errorf("its pool crashed: %w", p.crash)
}

// handle carries out a request, and returns its answer.
func (p *Pool) handle(request any) (any, error) {
	switch m := request.(type) {
	case *private.Reserve:
		return p.reserve(m)
	case *private.CheckFit:
		return p.checkFit(&m.Reserve), nil
	case *private.Match:
		return p.match(m), nil
	case *private.Peek:
		return p.peek(&m.Prompt), nil
	case *private.FindShared:
		return p.findShared(m), nil
	case *private.ListHoles:
		return p.listHoles(), nil
	case *private.NextWriteBack:
		return p.nextWriteBack(m), nil
	case *private.ListHit:
		return p.listHit(m), nil
	case *private.ListedBlock:
		return p.lendListed(m)
	case *private.ListValuable:
		return p.listValuable(m), nil
	case *private.ListBlocks:
		return p.listBlocks(m.Filter), nil
	case *private.MapBlocks:
		return p.mapBlocks(m.Filter), nil
	case *messages.GetStats:
		return p.stats(), nil
	}
	return &messages.Done{Request: request}, p.apply(request)
}

// apply carries out a request whose answer is Done.
func (p *Pool) apply(request any) error {
	switch m := request.(type) {
	case *private.Share:
		p.share(m)
	case *private.LimitSlots:
		p.limitSlots(m)
	case *private.Return:
		p.takeBack(m)
	case *private.Release:
		p.release(m.Holder)
		p.assertIntegrity()
	case *private.SetHoles:
		p.setHoles(m.Holder, m.Holes)
	case *private.Publish:
		p.publish(m)
	case *private.PublishState:
		p.publishState(m)
	case *private.MarkBranch:
		p.markBranch(m)
	case *private.EndWriteBack:
		p.endWriteBack()
	case *private.RetryWriteBack:
		p.writeBack.retry()
	case *private.WatchPrefixes:
		p.index.setWatch(m.Watch)
	case *private.CountSparse:
		p.sparseTokens += int64(m.Tokens)
	case *messages.Forget:
		p.evict(math.MaxInt64)
	case *messages.Purge:
		p.purge(m)
	case *messages.SetBudget:
		return p.setBudget(m.Bytes)
	default:
		return fmt.Errorf("the pool does not take a %T", request)
	}
	return nil
}
