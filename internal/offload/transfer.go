package offload

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/store"
	"github.com/quire/quire/internal/store/stream"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// A prefix goes from one runtime to another as the files that a cache folder would have, and is
// loaded from those as from a folder.

var errForeign = errors.New("its files are damaged, or of another identity, layout or kernel tier")

// transferStore returns a store that serves one transfer, and logs nothing.
func transferStore(rt *core.Runtime, storage store.Storage, identity string) (*store.Store, error) {
	return store.New(store.Config{
		Storage: storage, Limit: math.MaxInt64, Identity: identity, Kernels: rt.Kernels.Tier(), Plan: rt.Plan,
		Logger: slog.New(slog.DiscardHandler),
	})
}

// Export writes what memory has of a prompt beyond its first tokens.
func Export(ctx context.Context, rt *core.Runtime, w io.Writer, hit *private.ListHit, identity string) error {
	files, err := transferStore(rt, nil, identity)
	if err != nil {
		return err
	}
	listed, err := private.Ask[private.ListedHit](ctx, rt.Pool, hit)
	if err != nil {
		return err
	}
	entries := make([]stream.Entry, len(listed.Blocks))
	for i := range entries {
		e := &entries[i]
		e.Name, e.Bytes, e.Header, err = files.Header(&listed.Blocks[i].WriteBack)
		if err != nil {
			return err
		}
	}
	if err := stream.WriteListing(w, entries); err != nil {
		return err
	}

	buffers := make([][]byte, len(rt.Plan.All()))
	for i := 0; i < len(entries) && ctx.Err() == nil; i++ {
		blocks, err := copyLent(rt, buffers, &listed.Blocks[i])
		if err != nil {
			return err
		}
		file, err := files.Encode(blocks)
		if err != nil {
			return err
		}
		if _, err := w.Write(file[len(entries[i].Header):]); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Import brings what a source has of a prompt into the prefix cache, and returns how many tokens that adds.
func Import(
	ctx context.Context, rt *core.Runtime, source messages.Source, prompt *messages.Prompt, identity string,
) (tokens int, err error) {
	inMemory, err := peek(ctx, rt, prompt)
	if err != nil || inMemory.Reason == messages.LastToken || inMemory.Reason == messages.Disabled {
		return 0, err
	}
	r, err := source(ctx, *prompt, inMemory.Tokens)
	if err != nil {
		return 0, err
	}
	defer func() { _ = r.Close() }() // All that counts has been read.
	storage, err := stream.Open(ctx, r)
	if err != nil || storage.Empty() {
		return 0, err
	}
	files, err := transferStore(rt, storage, identity)
	if err != nil {
		return 0, err
	}
	files.Survey(ctx)
	if !files.KnowsAny() {
		return 0, errForeign
	}

	inMemory, err = peek(ctx, rt, prompt) // It may have changed while the listing came.
	if err != nil {
		return 0, err
	}
	l := newLoad(ctx, rt, files, prompt)
	if hit, worthwhile := l.find(inMemory); worthwhile {
		err = l.bringIn(ctx, hit, inMemory.Tokens)
	}
	return int(files.Stats().HitTokens), err
}
