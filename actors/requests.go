package actors

import (
	"context"
	"runtime/debug"

	"github.com/quire/quire/messages"
)

// A message to the runtime does what the handles' method does. As that waits for other actors or for
// I/O, which the runtime's actor must not, it runs on a goroutine.

// work returns the answer to a message.
type work func(context.Context) (any, error)

// safely turns a panic into an error. The caller's reader or writer may cause one.
func (w work) safely(ctx context.Context) (answer any, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &messages.PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return w(ctx)
}

// workFor returns the work behind a message that takes no memory for its sender, or nil for any other.
func (rt *Runtime) workFor(request any) work {
	if change := rt.changeFor(request); change != nil {
		return func(ctx context.Context) (any, error) {
			tokens, err := change(ctx)
			return &messages.Done{Request: request, Tokens: tokens}, err
		}
	}
	switch m := request.(type) {
	case *messages.Explain:
		return func(ctx context.Context) (any, error) {
			reuse, err := rt.Explain(ctx, m.Prompt)
			reuse.Request = m
			return &reuse, err
		}
	case *messages.CheckFit:
		return func(ctx context.Context) (any, error) {
			fit, err := rt.Fit(ctx, rt.batchOf(m.Batch))
			fit.Request = m
			return &fit, err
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

// changeFor is workFor for the messages whose answer is Done, with a count of tokens.
func (rt *Runtime) changeFor(request any) func(context.Context) (int, error) {
	switch m := request.(type) {
	case *messages.Copy:
		return func(ctx context.Context) (int, error) {
			return rt.sequenceAt(m.From).CopyTo(ctx, rt.sequenceAt(m.To), m.Range.From, m.Range.To)
		}
	case *messages.RemoveAll:
		return func(ctx context.Context) (int, error) { return rt.Remove(ctx, m.Range.From, m.Range.To) }
	case *messages.Keep:
		return func(ctx context.Context) (int, error) { return rt.Keep(ctx, rt.sequenceAt(m.Sequence)) }
	case *messages.Clear:
		return rt.Clear
	case *messages.Forget:
		return func(ctx context.Context) (int, error) { return 0, rt.Forget(ctx) }
	case *messages.Purge:
		return func(ctx context.Context) (int, error) { return 0, rt.purge(ctx, m) }
	case *messages.SetBudget:
		return func(ctx context.Context) (int, error) { return 0, rt.SetBudget(ctx, m.Bytes) }
	case *messages.Save:
		return func(ctx context.Context) (int, error) {
			return 0, rt.sequenceAt(m.Sequence).Save(ctx, m.Writer, m.Identity)
		}
	case *messages.Compact:
		if m.Sequence == nil {
			return rt.Compact
		}
		return rt.sequenceAt(m.Sequence).Compact
	case *messages.GetRoom:
		if m.Sequence == nil {
			return rt.Room
		}
		return rt.sequenceAt(m.Sequence).Room
	}
	return nil
}

// batchOf returns a batch with handles in place of PIDs.
func (rt *Runtime) batchOf(inputs []messages.Input) []Input {
	batch := make([]Input, len(inputs))
	for i, in := range inputs {
		batch[i] = Input{
			Tokens: in.Tokens, Positions: in.Positions,
			Drafts: in.Drafts, Checkpoints: in.Checkpoints, Scored: in.Scored, Parents: in.Parents,
		}
		if in.Source != nil {
			batch[i].Source = rt.sources().sequenceAt(in.Source)
		}
		if in.Sequence != nil {
			batch[i].Sequence = rt.sequenceAt(in.Sequence)
		}
	}
	return batch
}
