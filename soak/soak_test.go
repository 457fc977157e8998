package soak_test

import (
	"flag"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quire/quire/soak"
)

var seeds = flag.Uint64("seeds", 6, "number of runs, each with other settings")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSoak(t *testing.T) {
	for seed := range *seeds {
		processors := []int{2, 1, 16}[seed%3]
		t.Run(fmt.Sprintf("seed %d on %d processors", seed, processors), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
			report, err := soak.Run(t.Context(), soak.Options{Seed: seed, Users: 32, Operations: 150})
			require.NoError(t, err)
			t.Log(report)
			for _, event := range []string{"commit", "abort", "cancel", "panic", "kill", "fork", "truncate", "reused", "shortage", "evicted"} {
				require.Positive(t, report[event], "the run is too gentle: it has no %s", event)
			}
		})
	}
}
