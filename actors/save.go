package actors

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/quire/quire/internal/offload"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
	"github.com/quire/quire/seqactor"
)

// Save writes the sequence as it is now; it may go on meanwhile. Identity names
// the weights and all else that its keys and values depend on.
func (s *Sequence) Save(ctx context.Context, w io.Writer, identity string) error {
	defer runtime.KeepAlive(s)
	return offload.Save(ctx, s.rt.core, s.holder, w, identity)
}

// Restore opens a sequence that was saved under the same identity, by a runtime with the same layers,
// block size and type. It goes on with the same bits. It reads no further than the sequence's end, so
// several can follow each other.
//
// Its tokens enter the prefix cache, unless the runtime has another Config.Identity, or another kernel
// tier has computed them.
func (rt *Runtime) Restore(ctx context.Context, r io.Reader, identity string) (*Sequence, error) {
	return rt.spawn(rt.restore(ctx, r, identity))
}

func (rt *Runtime) restore(ctx context.Context, r io.Reader, identity string) (*private.Spawn, error) {
	mayShare := rt.config.Identity == "" || rt.config.Identity == identity
	saved, err := offload.Restore(ctx, rt.core, r, identity, mayShare)
	if err != nil {
		return nil, fmt.Errorf("cannot restore the sequence: %w", err)
	}
	return seqactor.Adopt(rt.core.Plan, rt.core.Pool, saved), nil
}

// Prefetch brings what the cache folder has of a prompt into the prefix cache, as Open does. A
// scheduler that must not wait calls it from another goroutine, and then opens with
// Prompt.MemoryOnly. Whatever goes wrong is a miss. While it runs, it holds the blocks that it reads.
func (rt *Runtime) Prefetch(ctx context.Context, prompt messages.Prompt) {
	if rt.prefixes == nil {
		return
	}
	if accepted, err := rt.accept(prompt); err == nil {
		rt.prefixes.Load(ctx, &accepted)
	}
}

// Purge is Forget for the prefixes under one salt, and removes them from the cache folder too.
// What sequences and pins hold stays in memory, and may be saved again.
func (rt *Runtime) Purge(ctx context.Context, salt string) error {
	return rt.purge(ctx, &messages.Purge{Salt: salt})
}

// PurgeAll is Purge for every salt. The files of other models stay.
func (rt *Runtime) PurgeAll(ctx context.Context) error {
	return rt.purge(ctx, &messages.Purge{All: true})
}

func (rt *Runtime) purge(ctx context.Context, m *messages.Purge) error {
	_, err := private.Ask[messages.Done](ctx, rt.core.Pool, m)
	if err != nil || rt.prefixes == nil {
		return err
	}
	return rt.prefixes.Purge(ctx, m)
}

// FolderStats returns the cache folder's figures, which are zero without one.
func (rt *Runtime) FolderStats() messages.FolderStats {
	if rt.prefixes == nil {
		return messages.FolderStats{}
	}
	return rt.prefixes.Stats()
}
