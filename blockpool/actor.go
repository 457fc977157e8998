// Package blockpool is the pool actor, which alone allocates blocks, counts who
// holds them and evicts. It never waits for anyone.
//
// Package actors starts it; callers have no use for it.
package blockpool

import (
	"math"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
)

// Receive makes the pool an actor.
func (p *Pool) Receive(ctx actor.Context) { messages.Serve(ctx, p.handle) }

func (p *Pool) handle(ctx actor.Context, caller messages.Caller) {
	switch m := caller.Request.(type) {
	case *messages.Match:
		caller.Answer(ctx, p.match(m))
	case *messages.Share:
		p.share(m)
	case *messages.Reserve:
		if reserved, err := p.reserve(m); err != nil {
			caller.Finish(ctx, err)
		} else {
			caller.Answer(ctx, reserved)
		}
	case *messages.Publish:
		p.publish(m)
	case *messages.Mark:
		p.mark(m)
	case *messages.Narrow:
		p.narrow(m)
	case *messages.Return:
		p.giveBack(m)
	case *messages.CountSparse:
		p.sparseTokens += int64(m.Tokens)
	case *messages.Release:
		p.release(m.Holder)
	case *messages.Forget:
		p.evict(math.MaxInt64)
		caller.Finish(ctx, nil)
	case *messages.Borrow:
		caller.Answer(ctx, p.lend(m))
	case *messages.FindShared:
		caller.Answer(ctx, p.findShared(m))
	case *messages.Explain:
		reuse := p.lookUp(&m.Prompt).Reuse
		reuse.Request = m
		caller.Answer(ctx, &reuse)
	case *messages.ListBlocks:
		caller.Answer(ctx, p.listBlocks())
	case *messages.MapBlocks:
		caller.Answer(ctx, p.mapBlocks())
	case *messages.GetStats:
		caller.Answer(ctx, p.stats())
	default:
		caller.Refuse(ctx, "the pool")
	}
}
