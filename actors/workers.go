package actors

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/messages/private"
)

const maxWorkers = 4096

// Workers is a pool of attention actors, which runtimes may share.
type Workers struct {
	pool   executor.Workers
	closed chan struct{}
}

// StartWorkers starts attention actors for Config.SharedWorkers: count of them,
// or GOMAXPROCS for 0, in the given system, or one of their own for nil.
func StartWorkers(count int, system *actor.ActorSystem) (*Workers, error) {
	if err := checkWorkerCount(count); err != nil {
		return nil, err
	}
	system, leave := host(system, nil)
	return startWorkers(count, system, leave), nil
}

func checkWorkerCount(count int) error {
	if count < 0 || count > maxWorkers {
		return fmt.Errorf("%d workers: the number must be 1 to %d, or 0 for one per processor", count, maxWorkers)
	}
	return nil
}

func startWorkers(count int, system *actor.ActorSystem, leave func()) *Workers {
	w, closing := &Workers{closed: make(chan struct{})}, make(chan struct{})
	w.pool.All = make([]executor.Worker, cmp.Or(count, runtime.GOMAXPROCS(0)))
	supervise := func(ctx actor.Context, caller private.Caller) {
		switch caller.Request.(type) {
		case *actor.Terminated: // Steps would wait for ever on a missing worker.
			ctx.Stop(ctx.Self())
		case *actor.Stopping:
			close(closing)
		case *actor.Stopped:
			leave()
			close(w.closed)
		}
	}
	spawnAll := func(ctx actor.Context) {
		for i := range w.pool.All {
			work := func(_ actor.Context, caller private.Caller) { w.pool.Handle(i, caller.Request) }
			props := propsOf(system, serve(work), actor.WithDispatcher(sturdyDispatcher{}))
			w.pool.All[i].PID = ctx.SpawnPrefix(props, "attention"+strconv.Itoa(i))
		}
	}
	pid := system.Root.SpawnPrefix(propsOf(system, serve(supervise), actor.WithOnInit(spawnAll)), "quire-workers")
	w.pool.Supervisor = private.Peer{Root: system.Root, PID: pid, Gone: closing, Name: "pool of workers"}
	return w
}

// Tasks returns how many tasks each actor has run. A caller that waits in a
// step's method works in place of the first actor, and is not counted.
func (w *Workers) Tasks() []int64 {
	tasks := make([]int64, len(w.pool.All))
	for i := range tasks {
		tasks[i] = w.pool.All[i].Tasks.Load()
	}
	return tasks
}

// Close stops the actors, after the tasks that they are running. Steps that
// need them fail from then on.
func (w *Workers) Close() {
	if supervisor := w.pool.Supervisor; !supervisor.IsGone() {
		supervisor.Root.Stop(supervisor.PID)
	}
	<-w.closed
}

// sturdyDispatcher restarts a mailbox whose goroutine was ended by
// runtime.Goexit in a caller's function, as a failed test assertion does.
type sturdyDispatcher struct{}

func (d sturdyDispatcher) Schedule(drain func()) {
	go func() {
		returned := false
		defer func() {
			if !returned {
				d.Schedule(drain)
			}
		}()
		drain()
		returned = true
	}()
}

func (sturdyDispatcher) Throughput() int { return 300 }
