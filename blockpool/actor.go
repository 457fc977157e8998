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
	if crash := private.Serve(ctx, p.handle); crash != nil && p.crash == nil {
		p.crash = crash
	}
}

// Fate says why the actor has stopped.
func (p *Pool) Fate() error {
	if p.crash == nil {
		return errors.New("its pool was stopped")
	}
	return fmt.Errorf("its pool crashed: %w", p.crash)
}

func (p *Pool) handle(ctx actor.Context, caller private.Caller) {
	switch m := caller.Request.(type) {
	case *private.Match:
		caller.Answer(ctx, p.match(m))
	case *private.Share:
		p.share(m)
	case *private.Reserve:
		if reserved, err := p.reserve(m); err != nil {
			caller.Finish(ctx, err)
		} else {
			caller.Answer(ctx, reserved)
		}
	case *private.Publish:
		p.publish(m)
	case *private.Mark:
		p.mark(m)
	case *private.Narrow:
		p.narrow(m)
	case *private.Return:
		p.giveBack(m)
	case *private.CountSparse:
		p.sparseTokens += int64(m.Tokens)
	case *private.Release:
		p.release(m.Holder)
	case *messages.Forget:
		p.evict(math.MaxInt64)
		caller.Finish(ctx, nil)
	case *messages.Purge:
		p.purge(m)
		caller.Finish(ctx, nil)
	case *private.Borrow:
		caller.Answer(ctx, p.lend(m))
	case *private.FindShared:
		caller.Answer(ctx, p.findShared(m))
	case *messages.Explain:
		reuse := p.lookUp(&m.Prompt).Reuse
		reuse.Request = m
		caller.Answer(ctx, &reuse)
	case *private.ListBlocks:
		caller.Answer(ctx, p.listBlocks(m.Filter))
	case *private.MapBlocks:
		caller.Answer(ctx, p.mapBlocks(m.Filter))
	case *messages.GetStats:
		caller.Answer(ctx, p.stats())
	default:
		caller.Refuse(ctx, "the pool")
	}
}
