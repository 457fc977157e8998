// Package soak runs many goroutines against a runtime that is far too small for
// them, with faults, and checks every result against a naive model.
package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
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
	Operations int    // by each user
	CacheDir   string // optional
	Policy     string // an eviction preset, or none
}

// Report counts what happened, by the name of the operation or event.
type Report map[string]int

// layersFor declares layers of every kind, and picks some of them.
func layersFor(seed uint64, typ asm.Type, rng *rand.Rand) []messages.Layer {
	// Quarter turns are exact in any type, which keeps the check strict.
	frequencies := []float64{math.Pi / 2, math.Pi}
	if typ == asm.F32 {
		frequencies = []float64{1, 0.03}
	}
	layers := []messages.Layer{
		{Heads: 4, KVHeads: 2, KeyDim: 6, RoPE: &messages.RoPE{Frequencies: frequencies}},
		{Heads: 2, KeyDim: 6, Scale: 1, Sinks: []float32{1, -2}, Slopes: []float32{0.5, 0.01}, RoPE: &messages.RoPE{}},
		{Heads: 1, KeyDim: 4, ValueDim: 18, RoPE: &messages.RoPE{Frequencies: frequencies, Interleaved: true}},
		{Heads: 1, KeyDim: 4, Window: 1 + rng.IntN(30), RoPE: &messages.RoPE{Frequencies: frequencies[:1]}},
		{Heads: 1, KeyDim: 4, Window: 1 + rng.IntN(40), Chunked: true, RoPE: &messages.RoPE{Frequencies: frequencies}},
		{State: []messages.Tensor{{Name: "a", Shape: []int{3, 7}}, {Name: "b", Shape: []int{5}}}},
		{State: []messages.Tensor{{Name: "c", Shape: []int{90}}}},
	}
	hybrid := []messages.Layer{layers[5], layers[0], layers[6], layers[5]}
	return [][]messages.Layer{layers[:5], hybrid, layers[:3], layers, layers[3:5], layers[5:]}[seed%6]
}

// world is what the users share.
type world struct {
	ctx    context.Context
	config actors.Config
	rt     *actors.Runtime
	groups []messages.GroupStats
	users  []user
	// turns is read-locked for an operation on a user's own sequences, and locked
	// for one that changes everybody's.
	turns sync.RWMutex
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
		System: system, BlockSize: 4 << rng.IntN(3), Workers: 1 + rng.IntN(4), KeepWindows: rng.IntN(5) == 0,
		Type: asm.Type(rng.IntN(4)), Kernels: tiers[rng.IntN(len(tiers))],
		CacheDir: options.CacheDir, CacheDirSize: 1 << 20, Identity: "soak",
		CheckpointInterval: 1 + rng.IntN(24), MaxStateBlocks: rng.IntN(2) * (4 + 5*options.Users),
	}
	config.Layers = layersFor(options.Seed, config.Type, rng)
	if options.Policy != "" { // It needs a full layer, and short sequences must have blocks to lose.
		config.Layers, config.KeepWindows, config.BlockSize = layersFor(options.Seed%4, config.Type, rng), false, 4
		if config.Eviction, err = smallPolicy(options.Policy, config.BlockSize, rng); err != nil {
			return nil, err
		}
	}
	config.Memory = int64((2 + options.Users) * 1100 * len(config.Layers) * max(config.Type.Size(), 2)) // Scales fill such small q8 heads up.
	rt, err := actors.Start(config)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err = errors.Join(err, rt.Close()); err != nil {
			err = fmt.Errorf("seed %d: %w", options.Seed, err)
		}
	}()

	stats, err := rt.Stats(ctx)
	if err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	w := &world{ctx: groupCtx, config: config, rt: rt, groups: stats.Groups, users: make([]user, options.Users)}
	for i := range w.users {
		w.users[i] = user{world: w, rng: rand.New(rand.NewPCG(options.Seed, uint64(i+1))), report: Report{}}
	}
	for i := range w.users {
		group.Go(func() error { return w.users[i].run(options.Operations) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	report := Report{}
	for _, u := range w.users {
		for name, n := range u.report {
			report[name] += n
		}
	}
	stats, err = balancedStats(ctx, rt)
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
