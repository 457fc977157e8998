package actors_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/messages"
)

func TestForksShareUntilTheyWrite(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	parent := r.fill(count(0, 10)...)
	left, right := parent.fork(), parent.fork()
	require.Equal(t, 10, left.Reused())
	r.requireBlocks(3, 0)

	parent.add(20)
	r.requireBlocks(3, 0) // The parent appends where the forks do not look.
	left.add(30)
	r.requireBlocks(4, 0)

	parent.Close()
	right.add(40)
	r.requireBlocks(4, 0) // The last holder needs no copy.
	left.check()
	right.check()
}

func TestOrphanedForksCopyOneTailBetweenThem(t *testing.T) {
	r := start(t, 2, withoutPrefixCache)
	parent := r.fill(0, 1)
	left, right := parent.fork(), parent.fork()
	parent.Close()
	r.step(left.with(10), right.with(20))
	left.check()
	right.check()
}

func TestTruncationSparesForks(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	s := r.fill(count(0, 14)...)
	twin := s.fork()
	s.truncate(5)
	s.add(50, 51)
	twin.check()
	twin.truncate(0)
	r.requireBlocks(2, 0)
	twin.add(1)
	s.check()

	require.EqualError(t, errorOf(s.Truncate(t.Context(), 8)), "cannot truncate a sequence of 7 tokens to 8")
	require.Error(t, errorOf(s.Truncate(t.Context(), -1)))
}

func TestASequenceInAStepIsBusy(t *testing.T) {
	r := start(t, 16)
	s, idle := r.fill(0, 1, 2), r.fill(5)
	step := r.begin(s.with(3, 4))

	length, err := s.Len(t.Context())
	require.NoError(t, err)
	require.Equal(t, 3, length, "queries see committed state")
	require.ErrorIs(t, errorOf(s.Truncate(t.Context(), 1)), messages.ErrBusy)
	_, err = s.Fork(t.Context())
	require.ErrorIs(t, err, messages.ErrBusy)
	_, err = r.tryBegin(idle.with(6), s.with(9))
	require.EqualError(t, err, "input 1: the sequence is busy: it is in a step")

	idle.add(6) // Steps on different sequences overlap, even from one goroutine.
	r.attend(step, s.with(3, 4))
	require.NoError(t, step.Commit())
}

func TestClosedHandlesReturnErrors(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0, 1, 2)
	s.Close()
	s.Close()

	_, err := s.Len(t.Context())
	require.EqualError(t, err, "the sequence is closed")
	_, err = s.Fork(t.Context())
	require.ErrorIs(t, err, messages.ErrClosed)
	require.ErrorIs(t, errorOf(s.Truncate(t.Context(), 0)), messages.ErrClosed)
	_, err = r.tryBegin(s.with(3))
	require.EqualError(t, err, "input 0: the sequence is closed")
}

func TestACancelledContextChangesNothing(t *testing.T) {
	r := start(t, 16)
	s := r.fill(0, 1, 2)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := r.Open(ctx, messages.Prompt{})
	require.ErrorIs(t, err, context.Canceled)
	_, err = s.Fork(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, errorOf(s.Truncate(ctx, 0)), context.Canceled)
	require.Equal(t, 1, r.stats().Sequences)
	s.check()
}

func TestAbandonedHandlesGiveTheirBlocksBack(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	kept := r.fill(0, 1)
	func() {
		dropped, err := r.Open(t.Context(), messages.Prompt{})
		require.NoError(t, err)
		step, err := r.tryBegin(input{&tracked{Sequence: dropped}, count(0, 20)}, kept.with(count(2, 9)...))
		require.NoError(t, err)
		require.NoError(t, step.Parallel(4, func(int, int) { step.Positions() }))
		r.requireBlocks(8, 0)
	}()
	eventually(t, "the step and the sequence are collected", func() bool {
		runtime.GC()
		return r.stats().Sequences == 1
	})
	r.requireBlocks(1, 0)
	kept.check()
}
