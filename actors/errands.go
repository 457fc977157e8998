package actors

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// errand returns the work behind a message that must wait for several actors or
// for I/O, which the runtime's actor must not. For other messages it returns nil.
func (rt *Runtime) errand(caller private.Caller, system *actor.ActorSystem) func(context.Context) (any, error) {
	counted := func(work func(context.Context) (int, error)) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			tokens, err := work(ctx)
			return &messages.Done{Request: caller.Request, Tokens: tokens}, err
		}
	}
	switch m := caller.Request.(type) {
	case *messages.Copy:
		return counted(func(ctx context.Context) (int, error) {
			return rt.sequenceAt(m.From).CopyTo(ctx, rt.sequenceAt(m.To), m.Range.From, m.Range.To)
		})
	case *messages.RemoveAll:
		return counted(func(ctx context.Context) (int, error) { return rt.Remove(ctx, m.Range.From, m.Range.To) })
	case *messages.Keep:
		return counted(func(ctx context.Context) (int, error) { return rt.Keep(ctx, rt.sequenceAt(m.Sequence)) })
	case *messages.Unpin:
		return counted(func(context.Context) (int, error) {
			holder, ok := orZero(m.Pinned).Hold.(*private.Holder)
			if !ok {
				return 0, errors.New("there is nothing to unpin: send the answer to Pin")
			}
			rt.endLease(holder)
			return m.Pinned.Tokens, nil
		})
	case *messages.Clear:
		return counted(rt.Clear)
	case *messages.Forget:
		return counted(func(ctx context.Context) (int, error) { return 0, rt.Forget(ctx) })
	case *messages.Purge:
		return counted(func(ctx context.Context) (int, error) { return 0, rt.purge(ctx, m) })
	case *messages.Compact:
		return counted(func(ctx context.Context) (int, error) {
			if m.Sequence == nil {
				return rt.compactAll(ctx, false), nil
			}
			return rt.sequenceAt(m.Sequence).compact(ctx, false)
		})
	case *messages.Save:
		return counted(func(ctx context.Context) (int, error) {
			return 0, rt.sequenceAt(m.Sequence).Save(ctx, m.Writer, m.Identity)
		})
	case *messages.Restore:
		owner := caller.Owner(system, m.Owner)
		return func(ctx context.Context) (any, error) {
			opened, err := rt.restore(ctx, m.Reader, m.Identity, owner)
			if err == nil {
				opened.Request = m
			}
			return opened, err
		}
	case *messages.Explain:
		return func(ctx context.Context) (any, error) {
			reuse, err := rt.Explain(ctx, m.Prompt)
			reuse.Request = m
			return &reuse, err
		}
	case *messages.CountTokens:
		return func(ctx context.Context) (any, error) {
			count, err := rt.CountTokens(ctx)
			return &count, err
		}
	case *messages.GetDump:
		return func(ctx context.Context) (any, error) { return rt.Dump(ctx) }
	case *messages.GetBlockMap:
		return func(ctx context.Context) (any, error) { return rt.BlockMap(ctx, m.LastTokens) }
	}
	return nil
}

func (rt *Runtime) runErrand(caller private.Caller, errand func(context.Context) (any, error)) {
	defer func() {
		if value := recover(); value != nil { // The caller's reader or writer, for one.
			caller.Finish(rt.self.root, &messages.PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	if answer, err := errand(context.Background()); err != nil {
		caller.Finish(rt.self.root, err)
	} else {
		caller.Answer(rt.self.root, answer)
	}
}
