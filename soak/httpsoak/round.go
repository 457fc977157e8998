package httpsoak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// round is one server under some floods and faults.
type round struct {
	*soak
	plan
	random       *rand.Rand // for the goroutine that plays the round
	server       *server
	folder       string // the server's cache folder, if a fault needs one
	probes       []*probe
	encoderFlags []string // if a flood needs encoders

	mu     sync.Mutex
	result Round
}

func (s *soak) play(ctx context.Context, p plan, number uint64, length time.Duration) (_ Round, err error) {
	r := &round{
		soak: s, plan: p, random: rand.New(rand.NewPCG(s.Seed, number+1)), probes: newProbes(),
		result: Round{Names: p.names(), BoundBytes: s.boundBytes},
	}
	if p.has(nanWeights) {
		if err := s.serveNaN(ctx); err != nil {
			return Round{}, fmt.Errorf("with NaN in the weights: %w", err)
		}
	}
	if p.has(hungRead) || p.has(lostFolder) {
		r.folder = filepath.Join(s.dir, "cache")
		defer func() { err = errors.Join(err, os.RemoveAll(r.folder)) }()
	}
	if slices.ContainsFunc(p.floods, func(f flood) bool { return f.encodes }) {
		r.encoderFlags, err = s.writeEncoders()
		if err != nil {
			return Round{}, err
		}
		r.result.BoundBytes += 4 * encoderBytes // the weights and caches of both
	}
	var saved *savedPrompt
	if p.has(hungRead) {
		saved, err = r.savePrompt(ctx)
		if err != nil {
			return Round{}, err
		}
	}

	r.server, err = s.start(ctx, r.flags()...)
	if err != nil {
		return Round{}, err
	}
	err = r.run(ctx, saved, length)
	r.server.Close()
	r.result.PeakBytes = r.server.PeakBytes()
	err = errors.Join(checkPeak(r.result.PeakBytes, r.result.BoundBytes), err)
	if err != nil && r.server.Notes() != "" {
		err = fmt.Errorf("%w\nthe server logged:\n%s", err, r.server.Notes())
	}
	return r.result, err
}

func (r *round) flags() (flags []string) {
	if slices.ContainsFunc(r.floods, func(f flood) bool { return f.shifts }) {
		flags = append(flags, "--context-shift")
	}
	if r.folder != "" {
		flags = append(flags, "--cache-dir="+r.folder, fmt.Sprint("--cache-dir-size=", 4*r.CacheMemory))
	}
	return append(flags, r.encoderFlags...)
}

// run takes a server from idle through the floods, back to idle, and to its exit.
func (r *round) run(ctx context.Context, saved *savedPrompt, length time.Duration) error {
	for _, p := range r.probes {
		if err := p.ask(ctx, &r.server.client, false); err != nil {
			return err
		}
	}
	idle, err := r.server.metrics(ctx)
	if err != nil {
		return err
	}
	if saved != nil {
		if err := r.hang(ctx, saved); err != nil {
			return err
		}
	}
	if r.has(unreadLog) {
		if err := r.stallLog(ctx); err != nil {
			return err
		}
	}

	err = r.underFloods(ctx, false, func(ctx context.Context) error {
		return r.underProbes(ctx, func(ctx context.Context) error { return r.inject(ctx, saved, length) })
	})
	if err != nil {
		return err
	}
	if err := r.server.awaitIdle(ctx, idle); err != nil {
		return err
	}
	if !r.has(sigterm) || !hasSignals {
		return r.server.stop(ctx)
	}
	return r.underFloods(ctx, true, func(ctx context.Context) error {
		pause(ctx, min(length, time.Second))
		return r.server.drain(ctx)
	})
}

// inject causes the cache folder's faults one after another, and returns no sooner than after length.
func (r *round) inject(ctx context.Context, saved *savedPrompt, length time.Duration) (err error) {
	end := time.Now().Add(length)
	pause(ctx, length/4)
	if saved != nil {
		err = r.askHung(ctx, saved)
	}
	if err == nil && r.has(lostFolder) {
		err = r.loseFolder(ctx)
	}
	if err == nil {
		pause(ctx, time.Until(end))
	}
	return err
}

// underProbes does some work while the probes ask. Each asks once more after the work.
func (r *round) underProbes(ctx context.Context, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	working, finish := context.WithCancel(ctx)
	group.Go(func() error {
		defer finish()
		return work(ctx)
	})
	for _, p := range r.probes {
		group.Go(func() error {
			for i := 0; working.Err() == nil; i++ {
				if err := r.check(ctx, p, i%2 == 0); err != nil {
					return err
				}
				pause(working, 50*time.Millisecond)
			}
			return r.check(ctx, p, true)
		})
	}
	return group.Wait()
}

// check has a probe ask once, and then look at the server's health.
func (r *round) check(ctx context.Context, p *probe, cold bool) error {
	start := time.Now()
	if err := p.ask(ctx, &r.server.client, cold); err != nil {
		return fmt.Errorf("%w\n%s", err, r.server.describeLoad(ctx))
	}
	r.mu.Lock()
	r.result.Probes++
	r.result.SlowestProbe = max(r.result.SlowestProbe, time.Since(start))
	r.mu.Unlock()
	return r.server.checkHealth(ctx, http.StatusOK)
}
