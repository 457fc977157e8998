package actors

import (
	"context"
	"fmt"
	"io"

	"github.com/quire/quire/internal/offload"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Export writes the blocks with which another runtime can reuse as much of a prompt as this one's memory could.
// It leaves out those that the other has, which are its first have tokens. Identity is as in Sequence.Save.
//
// It holds no block, so it fails if one is evicted before its turn. Call Prefetch first to include the cache folder.
func (rt *Runtime) Export(ctx context.Context, w io.Writer, prompt messages.Prompt, have int, identity string) error {
	prompt, err := rt.accept(prompt)
	if err != nil {
		return err
	}
	return offload.Export(ctx, rt.core, w, &private.ListHit{Prompt: prompt, Have: max(have, 0)}, identity)
}

// Import is Prefetch from another runtime, with the same identity, layers, block size, type and kernel tier.
// What arrives is checked as the files of a cache folder are, and has as much time.
//
// It returns how many more of the prompt's tokens are now cached. After an error, those that came before it stay.
func (rt *Runtime) Import(
	ctx context.Context, source messages.Source, prompt messages.Prompt, identity string,
) (tokens int, err error) {
	prompt, err = rt.accept(prompt)
	if err == nil && rt.config.Identity != "" && rt.config.Identity != identity {
		err = fmt.Errorf("the identity is %q, but the runtime's is %q", identity, rt.config.Identity)
	}
	if err == nil {
		tokens, err = offload.Import(ctx, rt.core, source, &prompt, identity)
	}
	if err != nil {
		return tokens, fmt.Errorf("cannot import the prefix: %w", err)
	}
	return tokens, nil
}

// WatchPrefixes has watch called for each prefix of whole blocks in memory or in the cache folder, and then for
// each that is gained or lost. It replaces any earlier function, and nil ends the calls. The pool calls it, so it must
// return at once and not use the runtime. It must be safe for concurrent use.
func (rt *Runtime) WatchPrefixes(ctx context.Context, watch func(messages.PrefixEvent)) error {
	_, err := private.Ask[messages.Done](ctx, rt.core.Pool, &private.WatchPrefixes{Watch: watch})
	if err == nil && rt.prefixes != nil {
		rt.prefixes.Watch(watch)
	}
	return err
}

// PrefixDigests returns the digests by which a messages.PrefixEvent would name a prompt's prefixes: those of
// one whole block, of two, and so on.
func (rt *Runtime) PrefixDigests(prompt messages.Prompt) ([][32]byte, error) {
	prompt, err := rt.accept(prompt)
	if err != nil {
		return nil, err
	}
	blockSize := rt.core.Plan.BlockSize
	prefixes := private.NewPrefixes(&prompt, blockSize)
	digests := make([][32]byte, len(prompt.Tokens)/blockSize)
	for i := range digests {
		digests[i] = prefixes.Digest((i + 1) * blockSize)
	}
	return digests, nil
}

// ValuablePrefixes returns the prefixes in memory that are most worth exporting before the runtime closes, up to
// a count and a size. First come those that most sequences have resumed from, and then the most recently used.
// Each is a prompt for Export and Import.
func (rt *Runtime) ValuablePrefixes(ctx context.Context, count int, bytes int64) ([]messages.Prompt, error) {
	request := &private.ListValuable{Count: max(count, 0), Bytes: bytes}
	valuable, err := private.Ask[private.Valuable](ctx, rt.core.Pool, request)
	return orZero(valuable).Prompts, err
}
