package actors

import (
	"cmp"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages/private"
)

const maxWorkers = 4096

// Workers is a pool of attention actors, which runtimes may share.
type Workers struct {
	self            peer
	seats           []seat
	closing, closed chan struct{}
}

// seat is one attention actor, on a cache line of its own.
type seat struct {
	pid     *actor.PID
	invited atomic.Int64 // invitations in its mailbox, and the one that it is on
	tasks   atomic.Int64
	_       [40]byte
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
	w := &Workers{seats: make([]seat, cmp.Or(count, runtime.GOMAXPROCS(0))), closing: make(chan struct{}), closed: make(chan struct{})}
	supervise := func(ctx actor.Context, caller private.Caller) {
		switch caller.Request.(type) {
		case *actor.Terminated: // Steps would wait for ever on a missing worker.
			ctx.Stop(ctx.Self())
		case *actor.Stopping:
			close(w.closing)
		case *actor.Stopped:
			leave()
			close(w.closed)
		}
	}
	pid := system.Root.SpawnPrefix(serve(supervise, actor.WithOnInit(func(ctx actor.Context) {
		for i := range w.seats {
			props := serve(w.attentionActor(i), actor.WithDispatcher(sturdyDispatcher{}))
			w.seats[i].pid = ctx.SpawnPrefix(props, "attention"+strconv.Itoa(i))
		}
	})), "quire-workers")
	w.self = peer{root: system.Root, pid: pid, gone: w.closed, name: "pool of workers"}
	return w
}

func (w *Workers) attentionActor(seat int) func(actor.Context, private.Caller) {
	return func(_ actor.Context, caller private.Caller) {
		if invite, ok := caller.Request.(*private.Invite); ok {
			defer w.seats[seat].invited.Add(-1)
			invite.Join(seat)
		}
	}
}

// invite sends an invitation, to an actor that is engaged only if allowed.
func (w *Workers) invite(seat int, invite *private.Invite, evenIfEngaged bool) bool {
	if s := &w.seats[seat]; evenIfEngaged {
		s.invited.Add(1)
	} else if !s.invited.CompareAndSwap(0, 1) {
		return false
	}
	w.self.root.Send(w.seats[seat].pid, invite)
	return true
}

// Tasks returns how many tasks each actor has run. A caller that waits in a
// step's method takes the first actor's place, and is not counted.
func (w *Workers) Tasks() []int64 {
	tasks := make([]int64, len(w.seats))
	for i := range tasks {
		tasks[i] = w.seats[i].tasks.Load()
	}
	return tasks
}

// Close stops the actors, after the tasks that they are running. Steps that
// need them fail from then on.
func (w *Workers) Close() {
	if !isClosed(w.closing) {
		w.self.root.Stop(w.self.pid)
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
