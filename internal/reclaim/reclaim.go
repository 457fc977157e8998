// Package reclaim finds memory that sequences hold and can do without: by compacting their holes, and by
// a lossy eviction policy if one is on. Blocks that nobody holds are the pool's to evict.
//
// It works on the calling goroutine, in the two messages to each sequence that package private describes.
package reclaim

import (
	"context"
	"errors"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/step"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// WithRoom calls try, and if that is short of memory calls it again after freeing what can be freed
// without loss.
func WithRoom(ctx context.Context, rt *core.Runtime, try func() error) error {
	err := try()
	if _, short := errors.AsType[*messages.ShortageError](err); !short {
		return err
	}
	rt.WriteBackCopy.Lock()
	defer rt.WriteBackCopy.Unlock()
	if _, err := CompactAll(ctx, rt); err != nil {
		return err
	}
	return try() // Even if nothing has moved: whoever had the lock may have made room.
}

// ForBatch is WithRoom for the beginning of a step, which may also evict. It returns what that has taken.
func ForBatch(
	ctx context.Context, rt *core.Runtime, batch []step.Input, begin func() error,
) (losses []messages.Loss, err error) {
	for {
		err := WithRoom(ctx, rt, begin)
		var lost []messages.Loss
		if over, is := errors.AsType[*private.OverBudgetError](err); is { // The policy failed after its last commit.
			lost, err = evictToBudget(ctx, rt, over.Sequence)
		} else if shortage, is := errors.AsType[*messages.ShortageError](err); is {
			shortage.Losses = losses
			lost, err = evictForShortage(ctx, rt, shortage, batch)
		} else {
			return losses, err
		}
		if err != nil {
			return losses, err
		}
		losses = append(losses, lost...)
	}
}

// AfterCommit does what the sequences of a step have asked for, and returns what eviction has taken.
// The commit stands whatever happens here. A sequence that stays over its budget has its next step fail
// with the cause, and one that stays fragmented asks again.
func AfterCommit(rt *core.Runtime, outcomes []step.Outcome) (losses []messages.Loss) {
	ctx := context.Background()
	for _, outcome := range outcomes {
		var lost []messages.Loss
		var evictErr, compactErr error
		if outcome.OverBudget {
			lost, evictErr = evictToBudget(ctx, rt, outcome.Sequence)
		}
		if outcome.Fragmented {
			_, compactErr = Compact(ctx, rt, outcome.Sequence)
		}
		losses = append(losses, lost...)
		if err := errors.Join(unlessPassedOver(evictErr), unlessPassedOver(compactErr)); err != nil {
			rt.Logger.Warn("cannot reclaim memory after a commit", "sequence", outcome.Sequence.Number, "error", err)
		}
	}
	return losses
}

// unlessPassedOver returns nil for the errors that only say that a sequence is not to be had now, or
// that there is no room for the copies of its published blocks.
func unlessPassedOver(err error) error {
	_, short := errors.AsType[*messages.ShortageError](err)
	if short || errors.Is(err, messages.ErrBusy) || errors.Is(err, messages.ErrClosed) {
		return nil
	}
	return err
}
