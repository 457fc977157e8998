package llm

import (
	"context"
	"fmt"
	"sync"
)

// QueueFullError refuses a request while too many others wait. Try again later.
type QueueFullError struct {
	Limit int // Config.MaxQueue
}

func (e *QueueFullError) Error() string {
	return fmt.Sprintf("the queue is full: %d requests are waiting", e.Limit)
}

// inbox carries jobs to the engine, and bounds those that have not started yet.
type inbox struct {
	limit int
	ready chan struct{}

	mu     sync.Mutex
	jobs   []*job
	queued int
	closed bool
}

// put takes all of the jobs or none.
func (in *inbox) put(jobs ...*job) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return errClosed
	case in.queued+len(jobs) > in.limit:
		return &QueueFullError{Limit: in.limit}
	}
	in.jobs, in.queued = append(in.jobs, jobs...), in.queued+len(jobs)
	signal(in.ready)
	return nil
}

func (in *inbox) take() (jobs []*job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	jobs, in.jobs = in.jobs, nil
	return jobs
}

// release frees the place of a job that has started, or never will.
func (in *inbox) release() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queued--
}

func (in *inbox) waiting() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.queued
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

// outbox carries tokens to a request's reader. It has no bound of its own, so
// that the engine never waits; the answer's length bounds it.
type outbox struct {
	ready chan struct{}

	mu     sync.Mutex
	tokens []Token
	err    error // follows the tokens; io.EOF after a whole answer
}

func (o *outbox) put(tokens []Token, err error) {
	o.mu.Lock()
	o.tokens, o.err = append(o.tokens, tokens...), err
	o.mu.Unlock()
	signal(o.ready)
}

func (o *outbox) take(ctx context.Context) (Token, error) {
	for {
		o.mu.Lock()
		tokens, err := o.tokens, o.err
		o.tokens = tokens[min(len(tokens), 1):]
		o.mu.Unlock()
		switch {
		case len(tokens) == 0 && err != nil:
			return Token{}, err
		case ctx.Err() != nil:
			return Token{}, ctx.Err()
		case len(tokens) > 0:
			return tokens[0], nil
		}
		select {
		case <-o.ready:
		case <-ctx.Done():
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
