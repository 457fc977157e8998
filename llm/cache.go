package llm

import (
	"context"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// Stats returns a snapshot of the cache.
func (m *Model) Stats(ctx context.Context) (messages.Stats, error) { return m.runtime.Stats(ctx) }

// FolderStats returns the figures of CacheDir.
func (m *Model) FolderStats() messages.FolderStats { return m.runtime.FolderStats() }

// Dump returns all that is in the cache, with the text of every request in it.
func (m *Model) Dump(ctx context.Context) (*actors.Dump, error) {
	return m.withText(m.runtime.Dump(ctx))
}

// DumpOf is Dump as if the cache held only one tenant's requests.
func (m *Model) DumpOf(ctx context.Context, tenant string) (*actors.Dump, error) {
	return m.withText(m.runtime.DumpOf(ctx, tenantSalt(tenant)))
}

func (m *Model) withText(dump *actors.Dump, err error) (*actors.Dump, error) {
	if err == nil && m.tokenizer != nil {
		dump.Decode(m.tokenizer.Excerpt)
	}
	return dump, err
}

// Explain returns how much of a request's prompt would be reused, and why no more.
func (m *Model) Explain(ctx context.Context, request Request) (messages.Reuse, error) {
	p, err := m.prompt(ctx, &request)
	if err != nil {
		return messages.Reuse{}, err
	}
	return m.runtime.Explain(ctx, p.scope.prompt(p.tokens))
}

// Forget empties the prefix cache in memory. Running requests and pins keep what they hold.
func (m *Model) Forget(ctx context.Context) error { return m.runtime.Forget(ctx) }

// Purge is Forget for one tenant's prompts, and removes them from CacheDir too.
func (m *Model) Purge(ctx context.Context, tenant string) error {
	return m.runtime.Purge(ctx, tenantSalt(tenant))
}

// PurgeAll is Purge for all prompts, with a tenant or without.
func (m *Model) PurgeAll(ctx context.Context) error { return m.runtime.PurgeAll(ctx) }

// CacheBytes returns the most bytes of the cache's budget that a sequence of that length takes.
func (m *Model) CacheBytes(tokens int) int64 { return m.runtime.Bytes(tokens) }

// BlockMap returns who holds which block of the cache, and up to lastTokens tokens from the
// end of each request's sequences. Unlike Dump it is light enough to poll.
func (m *Model) BlockMap(ctx context.Context, lastTokens int) (*actors.BlockMap, error) {
	return m.runtime.BlockMap(ctx, lastTokens)
}

// BlockMapOf is to BlockMap what DumpOf is to Dump.
func (m *Model) BlockMapOf(ctx context.Context, tenant string, lastTokens int) (*actors.BlockMap, error) {
	return m.runtime.BlockMapOf(ctx, tenantSalt(tenant), lastTokens)
}
