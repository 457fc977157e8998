// Package actors is Quire's runtime: a paged KV cache with attention, to embed
// in an inference engine.
//
// Each sequence is an actor that owns its block tables, one pool actor
// allocates and evicts, and attention actors do the arithmetic. Use them through
// the handles here, from any goroutine, or send the messages of package messages
// to Runtime.PID from actors of your own.
//
// On one machine and kernel tier a token's output has the same bits however it
// was batched, chunked, cached or forked. A step that fails or is aborted
// changes no sequence.
package actors

import (
	"cmp"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/logqueue"
	"github.com/quire/quire/internal/offload"
)

// Runtime is a running cache.
type Runtime struct {
	core     *core.Runtime
	config   Config
	workers  *Workers
	prefixes *offload.Prefixes // nil without a CacheDir
	log      *logqueue.Handler

	budget struct {
		sync.Mutex // held while it changes
		bytes      int64
	}

	closed   chan struct{}
	closeErr error
}

// PID returns the actor that takes the messages for the runtime, such as messages.Open.
func (rt *Runtime) PID() *actor.PID { return rt.core.Supervisor.PID }

// Workers returns the attention actors. Unless they are its SharedWorkers, they
// are the runtime's to close, and end with it.
func (rt *Runtime) Workers() *Workers { return rt.workers }

// Config returns the configuration with every default resolved. Its Memory is the budget as it is now.
func (rt *Runtime) Config() Config {
	c := rt.config
	c.Layers, c.Workers, c.Memory = slices.Clone(c.Layers), len(rt.workers.pool.All), rt.budgetBytes()
	return c
}

// sources returns the runtime of the sequences that cross-attention goes over.
func (rt *Runtime) sources() *Runtime { return cmp.Or(rt.config.Sources, rt) }

func (rt *Runtime) budgetBytes() int64 {
	rt.budget.Lock()
	defer rt.budget.Unlock()
	return rt.budget.bytes
}

// orZero returns what an answer points to, or after an error the zero value.
func orZero[T any](answer *T) (value T) {
	if answer != nil {
		value = *answer
	}
	return value
}
