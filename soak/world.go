package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// world is a runtime, and what its users share.
type world struct {
	settings
	soak   *soak
	system *actor.ActorSystem
	rt     *actors.Runtime
	groups []messages.GroupStats
	users  []*user
	bits   sync.Map // a hash of each output in this round, by layer and token

	// exclusive is read-locked for an operation on a user's own sequences, and locked
	// for one that changes everybody's.
	exclusive sync.RWMutex

	disasterAt    int64 // the count of operations from which the disaster is due
	disasterBegun atomic.Bool
	disasterOver  chan struct{} // closed once the disaster has run its course
}

func (s *soak) start(settings settings) (w *world, err error) {
	w = &world{settings: settings, soak: s, disasterOver: make(chan struct{})}
	w.system = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	w.system.EventStream.Subscribe(func(event any) {
		if letter, dead := event.(*actor.DeadLetterEvent); dead {
			intercept(letter.Message)
		}
	})
	w.config.System = w.system
	if w.folder {
		w.config.CacheDirSize = 1 << 20
		w.config.Identity = identity
		w.config.CacheDir, err = os.MkdirTemp("", "quire-soak")
	}
	if err == nil && w.sharedWorkers {
		w.config.SharedWorkers, err = actors.StartWorkers(w.config.Workers, w.system)
	}
	if err == nil {
		w.rt, err = actors.Start(w.config)
	}
	if err != nil {
		return nil, errors.Join(w.named(err), w.cleanUp())
	}
	stats, err := w.rt.Stats(context.Background())
	w.groups = stats.Groups
	return w, err
}

// named adds the seed and the settings to an error.
func (w *world) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s (%v): %w", w.name, w.config, err)
}

// play runs one round: every user does its operations, and then the pool must be empty.
func (w *world) play(ctx context.Context, seed uint64) error {
	w.disasterAt = w.soak.done.Load() + int64(w.soak.users*w.soak.operations/2)
	w.users = make([]*user, w.soak.users)
	for i := range w.users {
		w.users[i] = &user{world: w, rng: rand.New(rand.NewPCG(seed, uint64(i+1))), events: map[string]int{}}
	}
	if err := w.soak.watch(func() error { return w.work(ctx) }); err != nil {
		return w.named(err)
	}
	for _, u := range w.users {
		for name, n := range u.events {
			w.soak.events[name] += n
		}
	}
	w.soak.rounds++
	w.users = nil
	w.bits.Clear()
	return nil
}

// work runs the users, and audits the ledger every millisecond until they have finished.
func (w *world) work(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	var working atomic.Int64
	working.Store(int64(len(w.users)))
	for _, u := range w.users {
		group.Go(func() error {
			defer working.Add(-1)
			return u.run(groupCtx)
		})
	}
	group.Go(func() (err error) {
		for ; err == nil && working.Load() > 0; time.Sleep(time.Millisecond) {
			_, err = w.audit(groupCtx)
		}
		return w.unlessDisaster(err)
	})
	err := group.Wait()
	if w.disasterBegun.Load() {
		<-w.disasterOver
	}
	if err == nil {
		err = w.withHistories(w.unlessDisaster(w.checkEmpty(ctx)))
	} else if _, ours := errors.AsType[*userFault](err); !ours {
		err = w.withHistories(err)
	}
	return err
}

// withHistories adds three users' last operations to a fault that no user has found.
func (w *world) withHistories(err error) error {
	for i := 0; err != nil && i < min(len(w.users), 3); i++ {
		err = &userFault{err, w.users[i].history}
	}
	return err
}

// close closes the runtime, which must leave no actor behind.
func (w *world) close() error {
	err := w.soak.watch(func() error {
		if err := w.rt.Close(); err != nil {
			return err
		}
		if w.sharedWorkers {
			w.config.SharedWorkers.Close()
		}
		return eventually(func() (unmet, fatal error) {
			if left := w.find("$"); len(left) > 0 {
				unmet = fmt.Errorf("the runtime is closed, but these actors live: %v", left)
			}
			return unmet, nil
		})
	})
	return errors.Join(w.named(err), w.cleanUp())
}

func (w *world) cleanUp() error {
	w.system.Shutdown()
	return os.RemoveAll(w.config.CacheDir)
}

// find returns the living actors whose names contain part. Every spawned actor's name contains a "$".
func (w *world) find(part string) (pids []*actor.PID) {
	for _, bucket := range w.system.ProcessRegistry.LocalPIDs.LocalPIDs {
		bucket.IterCb(func(id string, _ any) {
			if strings.Contains(id, part) {
				pids = append(pids, w.system.NewLocalPID(id))
			}
		})
	}
	return pids
}
