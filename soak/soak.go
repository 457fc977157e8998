// Package soak runs many goroutines against a runtime that is far too small for
// them, with faults, and checks every result against a naive model.
package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

// Options sizes a run. The seed picks the runtime's settings and each user's
// choices; how users interleave is up to the scheduler.
type Options struct {
	Seed       uint64
	Users      int
	Operations int // by each user
}

// Report counts what happened, by the name of the operation or event.
type Report map[string]int

var layers = []messages.Layer{
	{Heads: 4, KVHeads: 2, KeyDim: 6},
	{Heads: 1, KeyDim: 4, ValueDim: 18},
	{Heads: 2, KeyDim: 6, Scale: 1},
}

// Run soaks a runtime. An error names the seed and the operations that led to it.
func Run(ctx context.Context, options Options) (_ Report, err error) {
	system := actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	defer system.Shutdown()
	rng, tiers := rand.New(rand.NewPCG(options.Seed, 0)), asm.Available()
	config := actors.Config{
		Layers: layers, System: system, BlockSize: 4 << rng.IntN(3), Workers: 1 + rng.IntN(4),
		Type: asm.Type(rng.IntN(3)), Kernels: tiers[rng.IntN(len(tiers))],
	}
	config.Memory = int64(options.Users * 6000 * config.Type.Size())
	rt, err := actors.Start(config)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err = errors.Join(err, rt.Close()); err != nil {
			err = fmt.Errorf("seed %d: %w", options.Seed, err)
		}
	}()

	users := make([]user, options.Users)
	group, groupCtx := errgroup.WithContext(ctx)
	for i := range users {
		users[i] = user{ctx: groupCtx, rt: rt, system: system, rng: rand.New(rand.NewPCG(options.Seed, uint64(i+1))), report: Report{}}
		group.Go(func() error { return users[i].run(options.Operations) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := Report{}
	for _, u := range users {
		for name, n := range u.report {
			report[name] += n
		}
	}
	stats, err := balancedStats(ctx, rt)
	if err == nil && (stats.Held != 0 || stats.Sequences != 0) {
		err = fmt.Errorf("every sequence has ended, but the ledger reads %+v", stats)
	}
	report["evicted"] = int(stats.Groups[0].Evictions)
	return report, err
}

func balancedStats(ctx context.Context, rt *actors.Runtime) (messages.Stats, error) {
	s, err := rt.Stats(ctx)
	if err == nil && (s.Free+s.Evictable+s.Held != s.Budget || min(s.Free, s.Evictable, s.Held) < 0) {
		err = fmt.Errorf("the ledger does not balance: %+v", s)
	}
	return s, err
}
