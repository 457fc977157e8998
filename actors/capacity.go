package actors

import (
	"context"
	"runtime"
	"sort"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/reclaim"
	"github.com/quire/quire/internal/step"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Bytes returns the most of the budget that a sequence takes on its own while it
// grows to n tokens one at a time. With windows, longer steps need more while they last.
func (rt *Runtime) Bytes(n int) int64 { return rt.core.Plan.Bytes(n) }

// LeastBytes is Bytes if eviction takes all that it may.
func (rt *Runtime) LeastBytes(n int) int64 { return rt.core.Plan.LeastBytes(n) }

// Capacity returns the most tokens that one sequence can reach without eviction.
func (rt *Runtime) Capacity() int {
	budget := rt.budgetBytes()
	return sort.Search(layout.Unbounded, func(n int) bool { return rt.Bytes(n+1) > budget })
}

// Fit says whether Begin would find memory for a batch now, in all groups, without compacting or a
// lossy policy. It takes and evicts nothing.
func (rt *Runtime) Fit(ctx context.Context, batch []Input) (messages.Fit, error) {
	defer runtime.KeepAlive(batch)
	inputs, err := rt.checkBatch(batch)
	if err != nil {
		return messages.Fit{}, err
	}
	if err := rt.core.Check(ctx); err != nil {
		return messages.Fit{}, err
	}
	fit, err := step.Fit(rt.core, inputs)
	return orZero(fit), err
}

// Room returns the most tokens that one step could give an empty sequence now, as Fit would judge it.
func (rt *Runtime) Room(ctx context.Context) (int, error) { return rt.room(ctx, nil) }

// Room returns the most tokens that one step could append to the sequence now, as Fit would judge it.
func (s *Sequence) Room(ctx context.Context) (int, error) {
	defer runtime.KeepAlive(s)
	return s.rt.room(ctx, s.holder)
}

func (rt *Runtime) room(ctx context.Context, sequence *private.Holder) (int, error) {
	if err := rt.core.Check(ctx); err != nil {
		return 0, err
	}
	return step.Room(rt.core, sequence)
}

// SetBudget changes the budget for all blocks. A lower one evicts cached blocks, and gives their memory
// back to the system. If sequences and pins hold more than it, even after compacting, the error is
// a *messages.ShortageError and the budget stays.
func (rt *Runtime) SetBudget(ctx context.Context, bytes int64) error {
	if err := checkBudget(rt.core.Plan, bytes); err != nil {
		return err
	}
	return reclaim.WithRoom(ctx, rt.core, func() error {
		rt.budget.Lock()
		defer rt.budget.Unlock()
		_, err := private.Ask[messages.Done](ctx, rt.core.Pool, &messages.SetBudget{Bytes: bytes})
		if err == nil {
			rt.budget.bytes = bytes
		}
		return err
	})
}
