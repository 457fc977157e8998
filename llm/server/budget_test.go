package server

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fill takes leases of one size until an owner gets no more.
func fill(t *testing.T, s *stage, o owner, bytes int64) (leases []*lease) {
	for {
		l, err := s.acquire(t.Context(), o, bytes, false)
		if err != nil {
			require.ErrorIs(t, err, errBusy)
			return leases
		}
		leases = append(leases, l)
	}
}

func TestAFloodLeavesRoomForSmallerRequestsAndForOthers(t *testing.T) {
	s := newStage("test", 1<<20, time.Minute)
	for _, o := range []owner{{"a", "x"}, {"a", "y"}, {"b", ""}} {
		for _, bytes := range []int64{8192, 4096, 64, 1} {
			require.NotEmpty(t, fill(t, s, o, bytes), "%v, %d bytes", o, bytes)
		}
	}
	require.Less(t, s.usedBytes(), s.size)
}

func TestTheLargestRequestFitsAndALargerIsRefusedAtOnce(t *testing.T) {
	s := newStage("test", 64<<20, time.Hour)
	_, err := s.acquire(t.Context(), owner{}, s.largest()+1, true)
	require.ErrorContains(t, err, "at most 45 are allowed")
	l, err := s.acquire(t.Context(), owner{}, s.largest(), true)
	require.NoError(t, err)
	require.ErrorIs(t, l.cover(t.Context(), s.size), errBusy)
	l.release()
	l.release()
	require.Zero(t, s.usedBytes())
}

func TestAnotherTenantsLargeRequestIsNotStarvedByAFlood(t *testing.T) {
	s, flooder := newStage("test", 1<<20, time.Minute), owner{tenant: "a"}
	leases := fill(t, s, flooder, 100_000)
	granted := make(chan error)
	go func() {
		_, err := s.acquire(t.Context(), owner{tenant: "b"}, 600_000, true)
		granted <- err
	}()
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.waiters) == 1
	}, time.Minute, time.Millisecond)
	for _, l := range leases {
		require.Empty(t, fill(t, s, flooder, 100_000))
		l.release()
		if s.byTenant["b"] > 0 {
			break
		}
	}
	require.NoError(t, <-granted)
}

func TestWaitingEndsWithThePatienceOrTheClient(t *testing.T) {
	s := newStage("test", 1<<20, time.Millisecond)
	fill(t, s, owner{}, 1000)
	_, err := s.acquire(t.Context(), owner{}, 1000, true)
	require.ErrorIs(t, err, errBusy)

	s.maxWait = time.Hour
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.acquire(ctx, owner{}, 1000, true)
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, s.waiters)
}

func TestAnotherUserIsServedAfterASecondTenantHasShrunkTheirTenantsShare(t *testing.T) {
	s := newStage("test", 1<<20, time.Minute)
	fill(t, s, owner{"a", "flooder"}, 64)
	fill(t, s, owner{"b", "flooder"}, 64)
	require.NotEmpty(t, fill(t, s, owner{"a", "bystander"}, 1000))

	for i := range 100 {
		fill(t, s, owner{"a", strconv.Itoa(i)}, 64)
	}
	require.NotEmpty(t, fill(t, s, owner{tenant: "c"}, 1000), "many users must not lock another tenant out")
}

func TestASmallBodyIsParsedWhileItsTenantsLargeOnesTakeTheirShare(t *testing.T) {
	s := newBudget(time.Minute).parsing
	for _, tenant := range []string{"a", "b"} {
		fill(t, s, parsingOwner(tenant, largeBody), 1<<10)
	}
	require.NotEmpty(t, fill(t, s, parsingOwner("a", smallBody), 256<<10))
}

func TestATenantsFirstBodyIsParsedBesideTheFloodsOfOthers(t *testing.T) {
	b := newBudget(time.Minute)
	parse := func(tenant string, length int) bool {
		whose := parsingOwner(tenant, length)
		_, err := b.parsing.acquire(t.Context(), whose, b.parsingBytes(whose, length, shape{}), false)
		return err == nil
	}
	require.True(t, parse("a", maxBodyBytes))
	require.True(t, parse("b", 250_000))
	require.True(t, parse("c", 300_000))
	require.False(t, parse("c", 300_000))
	require.True(t, parse("d", 100_000))
}

func TestAGrowingReplyWaitsForRoom(t *testing.T) {
	s := newStage("test", 64<<20, time.Minute)
	growing, err := s.acquire(t.Context(), owner{}, 1<<20, false)
	require.NoError(t, err)
	other, err := s.acquire(t.Context(), owner{}, 42<<20, false)
	require.NoError(t, err)
	covered := make(chan error)
	go func() { covered <- growing.cover(t.Context(), 20<<20) }()
	require.Eventually(t, other.blocksOthers, time.Minute, time.Millisecond)
	other.release()
	require.NoError(t, <-covered)
	growing.release()
	require.Zero(t, s.usedBytes())
}

func TestAQueryCountsOnceForEachText(t *testing.T) {
	const texts, queryBytes, tokenBytes = 2048, 500, 8 // A byte may become a token with its type.
	s := &Server{budget: newBudget(time.Minute)}
	x := &exchange{ctx: t.Context(), bodyBytes: smallBody}
	require.NoError(t, s.countRepeats(x, texts, queryBytes))
	require.GreaterOrEqual(t, s.budget.parsing.usedBytes(), int64(texts*queryBytes*tokenBytes))
	require.Greater(t, x.bodyBytes, smallBody, "it would wait for memory while it holds its tokens")
}
