package actors

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/blockpool"
	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/internal/offload"
	"github.com/quire/quire/internal/store"
	"github.com/quire/quire/internal/store/folder"
)

// Start starts a runtime. Close it when done.
func Start(config Config) (*Runtime, error) {
	plan, err := config.resolve()
	if err != nil {
		return nil, err
	}
	kernels, err := asm.Select(config.Kernels)
	if err != nil {
		return nil, err
	}
	config.Layers, config.Kernels = slices.Clone(config.Layers), kernels.Tier()
	rt := &Runtime{
		config: config, workers: config.SharedWorkers, log: logqueue.Wrap(config.Logger), closed: make(chan struct{}),
	}
	rt.core = &core.Runtime{Plan: plan, Kernels: kernels, Logger: slog.New(rt.log)}
	rt.core.Sources = rt.sources().core
	rt.budget.bytes = config.Memory

	var published chan<- struct{}
	if config.CacheDir != "" {
		rt.prefixes, err = openCacheDir(rt.core, &config)
		if err != nil {
			return nil, fmt.Errorf("the cache folder: %w", err)
		}
		published = rt.prefixes.Published()
	}
	pool, err := blockpool.New(plan, config.Memory, published)
	if err != nil {
		return nil, err
	}
	rt.startActors(pool)
	if rt.prefixes != nil {
		go rt.prefixes.Run()
	}
	return rt, nil
}

func openCacheDir(rt *core.Runtime, config *Config) (*offload.Prefixes, error) {
	storage, err := folder.Open(config.CacheDir)
	if err != nil {
		return nil, err
	}
	s, err := store.New(store.Config{
		Storage: storage, Limit: config.CacheDirSize, Identity: config.Identity, Kernels: config.Kernels,
		Plan: rt.Plan, Logger: rt.Logger,
	})
	if err != nil {
		return nil, err
	}
	return offload.NewPrefixes(rt, s), nil
}

func (rt *Runtime) startActors(pool *blockpool.Pool) {
	system, leave := host(rt.config.System, rt.config.Logger)
	ownWorkers := rt.workers == nil
	if ownWorkers {
		rt.workers = startWorkers(rt.config.Workers, system, func() {})
	}
	rt.core.Workers = &rt.workers.pool
	supervise(rt, system, pool, func() {
		rt.core.WithoutMemory(func() {
			if ownWorkers {
				rt.workers.Close()
			}
			rt.closeErr = pool.Unmap()
		})
		leave()
		close(rt.closed)
	})
}

// Close stops every actor and unmaps the cache, after the tasks that are
// running. Calls that come later return an error. It must not be called from
// within Step.Parallel, whose workers it waits for.
//
// With a CacheDir it first spends up to five seconds on saving what is left.
func (rt *Runtime) Close() error {
	if rt.prefixes != nil {
		rt.closeAllBut(nil)
		rt.prefixes.Finish()
	}
	if supervisor := rt.core.Supervisor; !supervisor.IsGone() {
		supervisor.Root.Stop(supervisor.PID)
	}
	<-rt.closed
	rt.log.Flush()
	return rt.closeErr
}
