package llm

import (
	"context"
	"sync"
	"sync/atomic"
)

// outbox carries tokens to a request's reader. The engine never waits for it: it pauses
// the job while the outbox is full.
type outbox struct {
	limit  int // Request.MaxUnread
	ready  chan struct{}
	engine chan<- struct{} // wakes the engine when the outbox is no longer full
	full   atomic.Bool

	mu     sync.Mutex
	tokens []Token
	err    error // follows the tokens; io.EOF after a whole answer
}

// wakeOn has the engine woken when a paused job can go on, or is cancelled.
func (o *outbox) wakeOn(ctx context.Context, engine chan<- struct{}) {
	o.engine = engine
	context.AfterFunc(ctx, func() { signal(engine) })
}

func (o *outbox) put(tokens []Token, err error) {
	o.mu.Lock()
	o.tokens, o.err = append(o.tokens, tokens...), err
	if o.limit > 0 && len(o.tokens) >= o.limit {
		o.full.Store(true)
	}
	o.mu.Unlock()
	signal(o.ready)
}

// take returns the next token. The error that ends the job comes even after a cancellation, if no token is left.
func (o *outbox) take(ctx context.Context) (Token, error) {
	for {
		token, ok, err := o.pop()
		switch {
		case !ok && err != nil:
			return Token{}, err
		case ctx.Err() != nil:
			return Token{}, ctx.Err()
		case ok:
			return token, nil
		}
		select {
		case <-o.ready:
		case <-ctx.Done():
		}
	}
}

func (o *outbox) pop() (token Token, ok bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.tokens) == 0 {
		return Token{}, false, o.err
	}
	token, o.tokens[0] = o.tokens[0], Token{}
	o.tokens = o.tokens[1:]
	if o.full.Load() && len(o.tokens) <= o.limit/2 {
		o.full.Store(false)
		signal(o.engine)
	}
	return token, true, nil
}
