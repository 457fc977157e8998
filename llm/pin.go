package llm

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/quire/quire/actors"
)

// Pin holds a prefix in the cache.
type Pin struct {
	held   *actors.Pin
	pins   *pins
	tenant string
	bytes  int64
}

// Tokens returns the prefix's length.
func (p *Pin) Tokens() int { return p.held.Tokens() }

// Held reports whether the pin still holds: it has neither been ended nor given way to a request.
func (p *Pin) Held() bool {
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	return slices.Contains(p.pins.held, p)
}

// Unpin lets the prefix age like any other. Calling it again does nothing.
func (p *Pin) Unpin() {
	if p == nil {
		return
	}
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	p.pins.release(p)
}

// pins are a model's pins, the oldest first.
type pins struct {
	mu   sync.Mutex
	held []*Pin
}

func (ps *pins) add(p *Pin) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.held = append(ps.held, p)
}

// release ends a pin. The caller holds the lock.
func (ps *pins) release(p *Pin) {
	ps.held = slices.DeleteFunc(ps.held, func(other *Pin) bool { return other == p })
	p.held.Unpin()
}

// releaseOne ends the oldest pin of the tenant that has pinned most, and reports whether there was any.
func (ps *pins) releaseOne() bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.held) == 0 {
		return false
	}
	bytes := map[string]int64{}
	for _, p := range ps.held {
		bytes[p.tenant] += p.bytes
	}
	victim := ps.held[0]
	for _, p := range ps.held {
		if bytes[p.tenant] > bytes[victim.tenant] {
			victim = p
		}
	}
	ps.release(victim)
	return true
}

// Pin computes a request's prompt, and keeps its blocks and state in the cache until Unpin.
// Prompts that may share it and start with it reuse all of it. No lossy feature acts on it.
//
// A pin is a preference: it ends if a request would otherwise be cut or refused.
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
	p := &pinning{pin: &Pin{pins: &m.engine.pins, tenant: request.Tenant, bytes: m.runtime.Bytes(len(j.prompt))}}
	j.strategy = p
	j.exact, j.chunks = true, chunking{}
	if err := m.engine.await(j); err != nil {
		return nil, err
	}
	if claimed := p.claim(); !claimed {
		return nil, ctx.Err()
	}
	return p.pin, nil
}

// pinning is the strategy that pins the prompt and answers nothing.
type pinning struct {
	pin   *Pin
	claim func() bool // detaches the pin from the call's context; false if that has ended the pin already
}

func (*pinning) width() int    { return 1 }
func (*pinning) cut(*job) bool { return false }

// read keeps a prefix that is not finite from being pinned.
func (*pinning) read(s *sampler, _ *job, _ *branch, logits iter.Seq[[]float32]) (int, error) {
	for row := range logits {
		if _, finite := argmax(s.kernels, row); !finite {
			return 0, errNotFinite
		}
	}
	return 0, nil
}

func (p *pinning) advance(ctx context.Context, j *job) (err error) {
	br := j.branches[0]
	if br.pending() > 0 {
		return nil
	}
	p.pin.held, err = br.sequence.Pin(ctx)
	if err != nil {
		return err
	}
	p.pin.pins.add(p.pin)
	p.claim = context.AfterFunc(j.ctx, p.pin.Unpin)
	j.drop(br)
	return nil
}
