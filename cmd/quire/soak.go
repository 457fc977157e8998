package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/soak"
	"github.com/quire/quire/soak/httpsoak"
)

type soakCommand struct {
	Duration time.Duration `default:"1m" help:"How long to go on. At least one round is played."`
	Seed     *uint64       `placeholder:"N" help:"Seed of the first round (default: random)."`
	Users    count         `placeholder:"N" help:"Goroutines (default 200)."`

	HTTP    bool          `name:"http" help:"Soak a server instead, through HTTP."`
	Cluster bool          `env:"-" help:"Soak a cluster instead, whose nodes are killed, frozen and cut off."`
	Server  httpSoakFlags `embed:"" group:"With --http or --cluster"`
}

// Validate refuses a flag that belongs to another kind of soak.
func (s *soakCommand) Validate() error {
	switch servers := s.HTTP || s.Cluster; {
	case servers && s.Users != 0:
		return errors.New("--users does not go with --http or --cluster")
	case !servers && (s.Server.Model != "" || s.Server.CacheMemory != 0 || len(s.Server.Only) > 0):
		return errors.New("--model, --cache-memory and --only need --http or --cluster")
	}
	return nil
}

func (s *soakCommand) Run(c *console) error {
	const interval = 10 * time.Second
	seed := uint64(rand.Uint32())
	if s.Seed != nil {
		seed = *s.Seed
	}
	c.note("soaking for %v from seed %d", s.Duration, seed) // First, since a crash would not print the seed.
	if s.Cluster {
		return s.Server.run(c, httpsoak.RunCluster, seed, s.Duration)
	} else if s.HTTP {
		return s.Server.run(c, httpsoak.Run, seed, s.Duration)
	}
	start := time.Now()
	next := interval
	status := func(r soak.Report) string {
		return fmt.Sprintf("%v: %d rounds, %s operations; %s of heap, %d goroutines",
			time.Since(start).Round(time.Second), r.Rounds, humanize.Comma(r.Operations),
			humanize.IBytes(r.HeapBytes), r.Goroutines)
	}
	progress := func(r soak.Report) {
		if time.Since(start) >= next {
			c.note("%s", status(r))
			next = time.Since(start) + interval
		}
	}
	options := soak.Options{Seed: seed, Duration: s.Duration, Users: int(s.Users), Progress: progress}
	report, err := soak.Run(c.ctx, options)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.out, "%sno fault in %s\n", listEvents(report.Events), status(report))
	return err
}

func listEvents(counts map[string]int) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "%12s  %s\n", humanize.Comma(int64(counts[name])), name)
	}
	return lines.String()
}
