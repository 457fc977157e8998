package llm

import (
	"context"

	"github.com/quire/quire/actors"
)

// BlockMap returns who holds which block of the cache, and up to so many of the
// last tokens of every request's sequences. Unlike Dump it is light enough to poll.
func (m *Model) BlockMap(ctx context.Context, lastTokens int) (*actors.BlockMap, error) {
	return m.runtime.BlockMap(ctx, lastTokens)
}
