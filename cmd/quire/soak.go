package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/soak"
)

type soakCommand struct {
	Duration time.Duration `default:"1m" help:"How long to go on. At least one round is played."`
	Seed     *uint64       `placeholder:"N" help:"Of the first round (default: random)."`
	Users    count         `placeholder:"N" help:"Goroutines (default 200)."`
}

func (s *soakCommand) Run(c *console) error {
	const interval = 10 * time.Second
	seed := uint64(rand.Uint32())
	if s.Seed != nil {
		seed = *s.Seed
	}
	c.note("soaking for %v from seed %d", s.Duration, seed) // First, since a fatal fault would not tell.
	start, next := time.Now(), interval
	status := func(r soak.Report) string {
		return fmt.Sprintf("%v: %d rounds, %s operations; %s of heap, %d goroutines",
			time.Since(start).Round(time.Second), r.Rounds, humanize.Comma(r.Operations), humanize.IBytes(r.HeapBytes), r.Goroutines)
	}
	report, err := soak.Run(c.ctx, soak.Options{Seed: seed, Duration: s.Duration, Users: int(s.Users), Progress: func(r soak.Report) {
		if time.Since(start) >= next {
			c.note("%s", status(r))
			next = time.Since(start) + interval
		}
	}})
	if err != nil {
		return err
	}
	var events []string
	for _, name := range slices.Sorted(maps.Keys(report.Events)) {
		events = append(events, fmt.Sprintf("%12s  %s\n", humanize.Comma(int64(report.Events[name])), name))
	}
	_, err = fmt.Fprintf(c.out, "%sno fault in %s\n", strings.Join(events, ""), status(report))
	return err
}
