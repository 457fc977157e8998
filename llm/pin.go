package llm

import (
	"context"
	"errors"
	"iter"

	"github.com/quire/quire/actors"
)

// Pin holds a prefix in the cache.
type Pin struct{ held *actors.Pin }

// Tokens returns the prefix's length.
func (p *Pin) Tokens() int { return p.held.Tokens() }

// Unpin lets the prefix age like any other. Calling it again does nothing.
func (p *Pin) Unpin() {
	if p != nil {
		p.held.Unpin()
	}
}

// Pin computes a request's prompt, and keeps it and all that resumes it in the
// cache until Unpin. Prompts with the same salt that start with it reuse all of
// it. Its memory is lost to other requests meanwhile. No lossy feature acts on it.
func (m *Model) Pin(ctx context.Context, request Request) (*Pin, error) {
	if m.config.NoPrefixCache {
		return nil, errors.New("a pin needs the prefix cache, which is off")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, err := m.newJob(ctx, &request)
	if err != nil {
		return nil, err
	}
	var p pinning
	j.strategy, j.exact, j.chunks = &p, true, chunking{}
	if err := m.engine.await(j); err != nil {
		return nil, err
	}
	if !p.claim() {
		return nil, ctx.Err()
	}
	return &p.pin, nil
}

// pinning is the strategy that pins the prompt and answers nothing.
type pinning struct {
	pin   Pin
	claim func() bool // keeps the pin from ending with the call, if it is not too late
}

func (*pinning) width() int                                                   { return 1 }
func (*pinning) read(*sampler, *job, *lane, iter.Seq[[]float32]) (int, error) { return 0, nil }
func (*pinning) cut(*job) bool                                                { return false }

func (p *pinning) advance(ctx context.Context, j *job) (err error) {
	l := j.lanes[0]
	if l.pending() > 0 {
		return nil
	}
	if p.pin.held, err = l.sequence.Pin(ctx); err != nil {
		return err
	}
	p.claim = context.AfterFunc(j.ctx, p.pin.Unpin)
	j.drop(l)
	return nil
}
