package llm

import (
	"context"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// Stats returns a snapshot of the cache.
func (m *Model) Stats(ctx context.Context) (messages.Stats, error) { return m.runtime.Stats(ctx) }

// Dump returns all that is in the cache, with the text of every request in it.
func (m *Model) Dump(ctx context.Context) (*actors.Dump, error) {
	dump, err := m.runtime.Dump(ctx)
	if err == nil && m.tokenizer != nil {
		dump.Decode(m.tokenizer.Excerpt)
	}
	return dump, err
}

// Explain returns how much of a request's prompt would be reused, and why no more.
func (m *Model) Explain(ctx context.Context, request Request) (messages.Reuse, error) {
	tokens, _, err := m.prompt(ctx, &request)
	if err != nil {
		return messages.Reuse{}, err
	}
	return m.runtime.Explain(ctx, messages.Prompt{Tokens: tokens, Salt: request.Salt})
}

// Forget empties the prefix cache in memory. Running requests and pins keep what they hold.
func (m *Model) Forget(ctx context.Context) error { return m.runtime.Forget(ctx) }

// CacheBytes returns the most of the cache's budget that so many tokens take.
func (m *Model) CacheBytes(tokens int) int64 { return m.runtime.Bytes(tokens) }

// BlockMap returns who holds which block of the cache, and up to so many of the
// last tokens of every request's sequences. Unlike Dump it is light enough to poll.
func (m *Model) BlockMap(ctx context.Context, lastTokens int) (*actors.BlockMap, error) {
	return m.runtime.BlockMap(ctx, lastTokens)
}
