package soak

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/internal/race"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onProcessors runs a test at GOMAXPROCS 1, 2 and 16.
func onProcessors(t *testing.T, test func(t *testing.T, run uint64)) {
	for run, processors := range []int{1, 2, 16} {
		t.Run(fmt.Sprintf("%d processors", processors), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
			test(t, uint64(run))
		})
	}
}

func requireEvents(t *testing.T, s *soak, events ...string) {
	for _, event := range events {
		require.Positive(t, s.events[event], "the rounds are too gentle: none has a %q", event)
	}
}

func TestManyUsers(t *testing.T) {
	s := newSoak(defaultUsers)
	if race.Enabled {
		s.operations /= 3
	}
	onProcessors(t, func(t *testing.T, run uint64) {
		for seed := run; seed < 9; seed += 3 {
			require.NoError(t, s.round(t.Context(), seed))
		}
	})
	requireEvents(t, s,
		"commit", "abort", "cancel", "panic", "stall", "kill", "crash", "abandon", "reused", "same bits",
		"shortage", "evicted", "lost", "runtime closed", "pool crashed", "worker killed", "late calls",
		"by message", "opened by message", "close by message", "deadline", "owner stops", "owner restarts",
		"in flight", "sender has gone", "budget raised", "budget lowered", "not finite")
}

// With one user the seed decides nearly everything, so this is the property test of
// every edit against the naive model.
func TestOneUser(t *testing.T) {
	s := newSoak(1)
	s.operations = 400
	seeds := uint64(105)
	if race.Enabled {
		seeds = 35
	}
	for seed := range seeds {
		require.NoError(t, s.round(t.Context(), seed))
	}
	requireEvents(t, s,
		"fork", "truncate", "remove", "copy", "shift", "divide", "compacted", "remove from all", "keep", "clear",
		"cancel for all", "out of order", "pruned", "state refuses", "rotation refuses", "pin", "nothing to pin",
		"resume", "checkpoint", "explain", "scores", "diversity", "sparse", "restore", "restore damaged",
		"read error", "write error", "damage folder", "abandon step", "answer dropped", "await idle",
		"abort in a phase", "deadline in a phase", "owner lost in a phase", "fits", "does not fit",
		"budget refused", "commit refused", "span reused", "span refuses", "path kept", "cross")
	if !race.Enabled {
		requireEvents(t, s, "future times out")
	}
}

// In these rounds the runtime ends while steps that were begun by message are running.
func TestARuntimeThatEndsInMidStepIsCollected(t *testing.T) {
	s := newSoak(60)
	s.operations = 40
	play := func(seed uint64) weak.Pointer[actor.ActorSystem] {
		settings, err := settingsFor(seed, s.users)
		require.NoError(t, err)
		w, err := s.start(settings)
		require.NoError(t, err)
		require.NoError(t, w.play(t.Context(), seed))
		require.NoError(t, w.close())
		return weak.Make(w.system)
	}
	for _, seed := range []uint64{305, 324, 333} {
		system := play(seed)
		collected := func() bool {
			runtime.GC()
			return system.Value() == nil
		}
		require.Eventually(t, collected, time.Minute, 10*time.Millisecond, "seed %d", seed)
	}
}

func TestRunReportsEachRound(t *testing.T) {
	var heard []Report
	report, err := Run(t.Context(), Options{Seed: 5, Users: 20, Progress: func(r Report) { heard = append(heard, r) }})
	require.NoError(t, err)
	require.Len(t, heard, 1)
	require.Equal(t, 2, report.Rounds, "one on a new runtime, and one on the long-lived runtime")
	require.EqualValues(t, 2*roundOperations, report.Operations)
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(50*time.Millisecond, cancel).Stop()
	_, err := Run(ctx, Options{Duration: time.Hour})
	require.ErrorIs(t, err, context.Canceled)
}

func TestAFaultNamesItsSeedAndOperations(t *testing.T) {
	s := newSoak(1)
	settings, err := settingsFor(42, 1)
	require.NoError(t, err)
	w, err := s.start(settings)
	require.NoError(t, err)
	w.config.Layers[0].Scale = 3 // The model now disagrees with the runtime.
	require.Regexp(t, `(?s)^seed 42 \(.*the output is .*after:\n.*  open .*  input `, w.play(t.Context(), 42).Error())
	require.NoError(t, w.close())
}

func TestAHangIsAFault(t *testing.T) {
	s := newSoak(1)
	release := make(chan error)
	defer close(release)
	s.hangTimeout = time.Millisecond
	require.ErrorContains(t, s.watch(func() error { return <-release }), "nothing has moved")
}
