// Package soak runs many goroutines against a runtime that is far too small for
// them, with faults, and checks every result against a naive model.
package soak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// Options describe a soak. It runs in rounds, each on a new runtime. A round's seed picks
// its settings and faults; how users interleave is up to Go's scheduler.
type Options struct {
	Seed     uint64         // of the first round; each later round adds 1
	Duration time.Duration  // no round starts after it, but at least one is played
	Users    int            // goroutines, up to 10,000; 0 means 200
	Progress func(r Report) // optional, called after each round
}

// Report is what a soak has done so far.
type Report struct {
	Rounds     int
	Operations int64
	Events     map[string]int // how often each operation, fault or refusal came up
	// What the process holds between rounds, after a garbage collection.
	HeapBytes  uint64
	Goroutines int
}

const (
	defaultUsers = 200
	maxUsers     = 10_000

	roundOperations   = 8000 // divided among the users
	minUserOperations = 40   // in a round, however many users there are

	// longLivedEvery is the interval, in seeds, at which the long-lived runtime plays a round too.
	longLivedEvery = 3
	// hangTimeout is how long a round may go without any operation ending.
	hangTimeout = time.Minute
)

// Run soaks the runtime. An error names the seed and the operations that led to it.
func Run(ctx context.Context, options Options) (Report, error) {
	if options.Users < 0 || options.Users > maxUsers || options.Duration < 0 {
		return Report{}, fmt.Errorf("a soak takes 1 to %d users and a duration from 0 up, not %d and %v",
			maxUsers, options.Users, options.Duration)
	}
	s := newSoak(cmp.Or(options.Users, defaultUsers))
	err := s.run(ctx, options)
	return s.report(), err
}

// soak is what all rounds share.
type soak struct {
	users       int
	operations  int // of each user in a round
	hangTimeout time.Duration

	rounds int
	done   atomic.Int64 // operations that have ended
	events map[string]int
}

func newSoak(users int) *soak {
	operations := max(roundOperations/users, minUserOperations)
	return &soak{users: users, operations: operations, hangTimeout: hangTimeout, events: map[string]int{}}
}

func (s *soak) run(ctx context.Context, options Options) error {
	// A slow leak would vanish with each round's runtime, so one runtime is kept for the whole soak.
	longLived, err := s.start(longLivedSettings(options.Seed, s.users))
	if err != nil {
		return err
	}
	return errors.Join(s.playRounds(ctx, options, longLived), longLived.close())
}

func (s *soak) playRounds(ctx context.Context, options Options, longLived *world) error {
	end := time.Now().Add(options.Duration)
	for seed := options.Seed; ; seed++ {
		if err := s.round(ctx, seed); err != nil {
			return err
		}
		if (seed-options.Seed)%longLivedEvery == 0 {
			if err := longLived.play(ctx, seed); err != nil {
				return fmt.Errorf("in round %d from %w", s.rounds+1, err)
			}
		}
		if options.Progress != nil {
			options.Progress(s.report())
		}
		if !time.Now().Before(end) {
			return nil
		}
	}
}

// round plays a seed on a runtime of its own.
func (s *soak) round(ctx context.Context, seed uint64) error {
	settings, err := settingsFor(seed, s.users)
	if err != nil {
		return err
	}
	w, err := s.start(settings)
	if err != nil {
		return err
	}
	return errors.Join(w.play(ctx, seed), w.close())
}

func (s *soak) report() Report {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return Report{
		Rounds: s.rounds, Operations: s.done.Load(), Events: maps.Clone(s.events),
		HeapBytes: memory.HeapAlloc, Goroutines: runtime.NumGoroutine(),
	}
}

// watch runs work, and gives up on it once no operation has ended for too long.
func (s *soak) watch(work func() error) error {
	result := make(chan error, 1)
	ticker := time.NewTicker(s.hangTimeout)
	defer ticker.Stop()
	go func() { result <- work() }()
	for before := s.done.Load(); ; before = s.done.Load() {
		select {
		case err := <-result:
			return err
		case <-ticker.C:
		}
		if s.done.Load() == before {
			var stacks bytes.Buffer
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
			return fmt.Errorf("nothing has moved for %v:\n%s", s.hangTimeout, &stacks)
		}
	}
}

// eventually repeats a check until it passes, and collects garbage between tries. The check returns unmet for a
// condition that may yet come true, and fatal for an error that ends the wait. The limit is on tries and not on
// time, as the machine may be busy.
func eventually(check func() (unmet, fatal error)) error {
	const tries = 100
	for try := 0; ; try++ {
		unmet, fatal := check()
		if fatal != nil || unmet == nil || try == tries {
			return cmp.Or(fatal, unmet)
		}
		if try > 0 {
			runtime.GC()
		}
		time.Sleep(time.Duration(try+1) * time.Millisecond)
	}
}
