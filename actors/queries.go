package actors

import (
	"context"
	"runtime"

	"github.com/quire/quire/internal/inspect"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Queries are answered from committed state, and are safe while steps run.

// Len returns the number of tokens, whether or not a window has let their keys go.
func (s *Sequence) Len(ctx context.Context) (int, error) { return s.Count(ctx, 0, messages.End) }

// Count returns the number of tokens at positions from up to to, which may be messages.End.
func (s *Sequence) Count(ctx context.Context, from, to int) (int, error) {
	return s.askTokens(ctx, &messages.Count{Range: messages.Range{From: from, To: to}})
}

// Tokens returns the tokens in a range, with their positions.
func (s *Sequence) Tokens(ctx context.Context, from, to int) ([]messages.Token, error) {
	list, err := ask[messages.Tokens](ctx, s, &messages.ListTokens{Range: messages.Range{From: from, To: to}})
	return orZero(list).Tokens, err
}

// Describe returns the sequence's length, span and holes, and what each group still holds.
func (s *Sequence) Describe(ctx context.Context) (messages.Description, error) {
	answer, err := ask[messages.Description](ctx, s, &messages.Describe{})
	description := orZero(answer)
	description.Request = nil
	return description, err
}

// SetLabel names the sequence in dumps.
func (s *Sequence) SetLabel(ctx context.Context, label string) error {
	_, err := s.askTokens(ctx, &messages.Relabel{Label: label})
	return err
}

// AwaitIdle returns once the sequence is in no step, or the context has ended.
func (s *Sequence) AwaitIdle(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := private.AwaitWithin[messages.Done](ctx, s.holder.Actor.Send(&messages.AwaitIdle{}))
	runtime.KeepAlive(s)
	return err
}

// Stats returns a snapshot of the pool. It costs one message.
func (rt *Runtime) Stats(ctx context.Context) (messages.Stats, error) {
	stats, err := private.Ask[messages.Stats](ctx, rt.core.Pool, &messages.GetStats{})
	return orZero(stats), err
}

// Explain returns how much of a prompt Open would reuse, and why no more. It changes nothing, not even
// the order of eviction. With a CacheDir it reads the files that Open would.
func (rt *Runtime) Explain(ctx context.Context, prompt messages.Prompt) (messages.Reuse, error) {
	prompt, err := rt.accept(prompt)
	if err != nil {
		return messages.Reuse{}, err
	}
	if rt.prefixes != nil && !prompt.MemoryOnly {
		return rt.prefixes.Explain(ctx, &prompt)
	}
	peeked, err := private.Ask[private.Peeked](ctx, rt.core.Pool, &private.Peek{Prompt: prompt})
	return orZero(peeked).Reuse, err
}

// CountTokens returns the tokens of all sequences. It asks each of them.
func (rt *Runtime) CountTokens(ctx context.Context) (messages.TokenCount, error) {
	return inspect.CountTokens(ctx, rt.core)
}
