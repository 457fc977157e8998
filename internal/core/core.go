// Package core has what the parts of a runtime share: its plan, the addresses of its actors,
// and the guard on its block memory.
package core

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/executor"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

// Runtime is safe for concurrent use. Its exported fields are set at the start.
type Runtime struct {
	Plan    *layout.Plan
	Kernels asm.Kernels
	Workers *executor.Workers
	Logger  *slog.Logger
	Sources *Runtime // whose sequences cross-attention goes over; it may be this one
	// Both count as gone from when the runtime begins to close.
	Supervisor, Pool private.Peer

	// WriteBackCopy is locked while write-back copies blocks out, which keeps the pool from reusing
	// them. Whoever is short of memory takes it, to find them all available.
	WriteBackCopy sync.Mutex
	// AllSequences is locked by whoever locks every sequence, as two would wait for each other.
	AllSequences sync.Mutex

	sequences sync.Map  // a *private.Holder by the id of its PID
	operators sync.Pool // of *attention.Operator
	zeros     struct {
		sync.Once
		floats []float32
	}
	mapped sync.RWMutex
}

// Check returns why no more work should be begun, if there is a reason.
func (rt *Runtime) Check(ctx context.Context) error {
	if rt.Supervisor.IsGone() {
		return rt.Supervisor.ErrClosed()
	}
	return ctx.Err()
}

// WithMemory runs use while block memory is sure to stay mapped.
func (rt *Runtime) WithMemory(use func() error) error {
	rt.mapped.RLock()
	defer rt.mapped.RUnlock()
	if rt.Supervisor.IsGone() {
		return rt.Supervisor.ErrClosed()
	}
	return use()
}

// WithoutMemory runs unmap once nobody is in WithMemory. The supervisor must be gone.
func (rt *Runtime) WithoutMemory(unmap func()) {
	rt.mapped.Lock()
	defer rt.mapped.Unlock()
	unmap()
}

// NewExecutor returns an executor on the runtime's workers.
func (rt *Runtime) NewExecutor(ctx context.Context, mode executor.Mode) *executor.Executor {
	return executor.New(ctx, rt.Supervisor, rt.Workers, mode)
}

// GetOperator returns an attention operator, for PutOperator to take back.
func (rt *Runtime) GetOperator() *attention.Operator {
	if operator, found := rt.operators.Get().(*attention.Operator); found {
		return operator
	}
	return attention.NewOperator(rt.Kernels)
}

// PutOperator keeps an operator and its scratch memory for a later step.
func (rt *Runtime) PutOperator(operator *attention.Operator) { rt.operators.Put(operator) }

// Zeros returns a new sequence's state for any tensor, so that it needs no block before its first step.
func (rt *Runtime) Zeros(t layout.Tensor) []float32 {
	rt.zeros.Do(func() {
		largest := 0
		for _, l := range rt.Plan.Layers {
			for _, t := range l.Tensors {
				largest = max(largest, t.Numbers)
			}
		}
		rt.zeros.floats = make([]float32, largest)
	})
	return rt.zeros.floats[:t.Numbers:t.Numbers]
}

// AddSequence enters a sequence whose actor has started.
func (rt *Runtime) AddSequence(sequence *private.Holder) {
	rt.sequences.Store(sequence.Actor.PID.Id, sequence)
}

// RemoveSequence forgets a sequence whose actor has stopped.
func (rt *Runtime) RemoveSequence(pid *actor.PID) { rt.sequences.Delete(pid.Id) }

// Sequence returns the sequence at a PID. Unless that is a living one of this runtime, it is closed.
func (rt *Runtime) Sequence(pid *actor.PID) *private.Holder {
	if known, found := rt.sequences.Load(pid.GetId()); found {
		return known.(*private.Holder)
	}
	gone := make(chan struct{})
	close(gone)
	return &private.Holder{Actor: private.Peer{PID: pid, Gone: gone, Name: "sequence"}}
}

// Sequences returns all sequences, the oldest first.
func (rt *Runtime) Sequences() (all []*private.Holder) {
	for _, sequence := range rt.sequences.Range {
		all = append(all, sequence.(*private.Holder))
	}
	slices.SortFunc(all, func(a, b *private.Holder) int { return a.Number - b.Number })
	return all
}
