package soak_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/soak"
)

var seeds = flag.Uint64("seeds", 6, "number of runs, each with other settings")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func requireEvents(t *testing.T, reports []soak.Report, events ...string) {
	for _, event := range events {
		happened := func(report soak.Report) bool { return report[event] > 0 }
		require.True(t, slices.ContainsFunc(reports, happened), "the runs are too gentle: none has a %q", event)
	}
}

func TestSoak(t *testing.T) {
	var reports []soak.Report
	for seed := range *seeds {
		processors := []int{2, 1, 16}[seed%3]
		t.Run(fmt.Sprintf("seed %d on %d processors", seed, processors), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
			options := soak.Options{Seed: seed, Users: 32, Operations: 200}
			if seed%5%2 == 1 {
				options.CacheDir = t.TempDir()
			}
			report, err := soak.Run(t.Context(), options)
			require.NoError(t, err)
			t.Log(report)
			reports = append(reports, report)
		})
	}
	requireEvents(t, reports, "commit", "abort", "cancel", "panic", "kill", "fork", "truncate", "reused", "shortage", "evicted",
		"remove", "copy", "shift", "divide", "out of order", "pruned", "compacted", "restore", "state refuses", "pin", "resume", "checkpoint")
}

// With one user the seed decides all but where a cancellation lands, so this is
// the property test of every edit against the naive list.
func TestEditsMatchTheNaiveList(t *testing.T) {
	var reports []soak.Report
	for seed := range 10 * *seeds {
		report, err := soak.Run(t.Context(), soak.Options{Seed: seed, Users: 1, Operations: 400})
		require.NoError(t, err)
		reports = append(reports, report)
	}
	requireEvents(t, reports, "pruned", "compacted", "remove from all", "keep", "clear")
}

func TestSoakWithEviction(t *testing.T) {
	var reports []soak.Report
	for i, policy := range eviction.Presets() {
		t.Run(policy, func(t *testing.T) {
			var own []soak.Report
			for seed := range *seeds {
				options := soak.Options{Seed: uint64(i)**seeds + seed, Users: 1, Operations: 400, Policy: policy}
				if seed%3 == 0 {
					options.Users, options.Operations = 12, 120
				}
				if seed%6 == 3 {
					options.CacheDir = t.TempDir()
				}
				report, err := soak.Run(t.Context(), options)
				require.NoError(t, err)
				own = append(own, report)
			}
			requireEvents(t, own, "lost")
			reports = append(reports, own...)
		})
	}
	requireEvents(t, reports, "rotation refuses", "reused", "restore", "compacted", "shift", "copy", "pin", "shortage")
}
