package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/quire/quire/soak/httpsoak"
)

// httpSoakFlags are the flags of the HTTP soak. They ignore the environment, whose variables are
// meant for a real server.
type httpSoakFlags struct {
	Model       string   `env:"-" short:"m" placeholder:"MODEL" help:"The model to serve (default: a tiny random one)."`
	CacheMemory byteSize `env:"-" placeholder:"SIZE" help:"Budget of its cache (default: two full contexts)."`
	Only        []string `env:"-" placeholder:"NAME" help:"Play one round, with these floods and faults, or with all."`
}

type serverSoak func(context.Context, httpsoak.Options) (httpsoak.Report, error)

func (f *httpSoakFlags) run(c *console, soak serverSoak, seed uint64, duration time.Duration) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	report, err := soak(c.ctx, httpsoak.Options{
		Executable: executable, Model: f.Model, CacheMemory: int64(f.CacheMemory),
		Seed: seed, Duration: duration, Only: f.Only,
		Progress: func(r httpsoak.Round) {
			c.note("%s: %s; %d probes, the slowest in %v",
				strings.Join(r.Names, ","), describePeak(r), r.Probes, r.SlowestProbe.Round(time.Millisecond))
		},
	})
	if err != nil {
		return err
	}
	highest := report.Rounds[0]
	for _, r := range report.Rounds {
		if r.PeakBytes > highest.PeakBytes {
			highest = r
		}
	}
	_, err = fmt.Fprintf(c.out, "%sno fault in %s; %s\n",
		listEvents(report.Events), english.Plural(len(report.Rounds), "round", ""), describePeak(highest))
	return err
}

func describePeak(r httpsoak.Round) string {
	if r.PeakBytes == 0 {
		return "resident memory is not measured on this system"
	}
	return fmt.Sprintf("peak resident memory %d MiB of %d allowed", r.PeakBytes>>20, r.BoundBytes>>20)
}
