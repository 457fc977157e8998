package executor

import (
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/messages/private"
)

// Workers is a pool of attention actors, as executors see it.
type Workers struct {
	// Supervisor is their parent. It counts as gone from when it begins to stop.
	Supervisor private.Peer
	All        []Worker
}

// Worker is one attention actor, on a cache line of its own.
type Worker struct {
	PID         *actor.PID
	Tasks       atomic.Int64 // that it has run
	invitations atomic.Int64 // in its mailbox, and the one that it is on
	_           [40]byte
}

// invitation asks an attention actor to join an executor.
type invitation struct{ executor *Executor }

// Handle is the behaviour of the attention actor with a number.
func (w *Workers) Handle(worker int, message any) {
	if m, invited := message.(*invitation); invited {
		defer w.All[worker].invitations.Add(-1)
		m.executor.join(worker)
	}
}

// invite sends an invitation, and reports whether it did. A busy actor gets one only if evenIfBusy.
func (w *Workers) invite(worker int, m *invitation, evenIfBusy bool) bool {
	invitations := &w.All[worker].invitations
	if evenIfBusy {
		invitations.Add(1)
	} else if wasIdle := invitations.CompareAndSwap(0, 1); !wasIdle {
		return false
	}
	w.Supervisor.Root.Send(w.All[worker].PID, m)
	return true
}
