package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/llm"
)

// maxEndedPins is how many of a tenant's pins the server remembers after the engine released them,
// so that unpinning them is no error.
const maxEndedPins = 1024

// maxExpiringPins limits a tenant's pins that expire, however small they are.
const maxExpiringPins = 256

// pins are the prefixes that clients keep in the cache. Together they may take half of
// it, in equal parts for the tenants, so that they leave room for requests.
type pins struct {
	mu       sync.Mutex
	byTenant map[string][]*pin // the oldest first
}

type pin struct {
	id    string
	bytes int64
	held  *llm.Pin // nil while it is being computed

	// A pin with a lifetime expires, and makes way for newer pins.
	lifetime time.Duration
	deadline time.Time
	timer    *time.Timer
}

func (p *pin) gaveWay() bool { return p.held != nil && !p.held.Held() }
func (p *pin) expires() bool { return p.lifetime > 0 }

// end unpins a pin that leaves the list, and returns the tokens that it still held.
func (p *pin) end() (tokens int) {
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.held != nil && p.held.Held() {
		tokens = p.held.Tokens()
		p.held.Unpin()
	}
	return tokens
}

// reserve adds a pin that is yet to be computed, unless the tenant's lasting pins and it would exceed limit bytes.
// To make room it ends the pins that would expire first.
func (ps *pins) reserve(tenant string, p *pin, limit int64) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var bytes int64
	var ended, expiring []*pin
	for _, other := range ps.byTenant[tenant] {
		switch {
		case other.expires():
			expiring = append(expiring, other)
		case other.gaveWay():
			ended = append(ended, other)
		default:
			bytes += other.bytes
		}
	}
	if bytes+p.bytes > limit {
		size := func(n int64) string { return humanize.IBytes(uint64(n)) }
		return &llm.RequestError{Field: "prompt", Reason: fmt.Sprintf(
			"the pin needs %s, but pins may take half the cache, of which yours may take %s and have %s",
			size(p.bytes), size(limit), size(bytes))}
	}
	forgotten := slices.Concat(ended[:max(len(ended)-maxEndedPins, 0)], beyond(expiring, limit-bytes-p.bytes))
	for _, other := range forgotten {
		other.end()
	}
	kept := slices.DeleteFunc(ps.byTenant[tenant], func(other *pin) bool { return slices.Contains(forgotten, other) })
	ps.byTenant[tenant] = append(kept, p)
	if p.expires() {
		p.deadline = time.Now().Add(p.lifetime)
		p.timer = time.AfterFunc(p.lifetime, func() {
			ps.remove(func(_ string, other *pin) bool { return other == p && !time.Now().Before(p.deadline) })
		})
	}
	return nil
}

// beyond returns the expiring pins that must go for the others to fit in some bytes.
func beyond(expiring []*pin, room int64) (others []*pin) {
	slices.SortFunc(expiring, func(a, b *pin) int { return b.deadline.Compare(a.deadline) })
	for i, p := range expiring {
		if p.gaveWay() || p.bytes > room || i >= maxExpiringPins-1 {
			others = append(others, p)
		} else {
			room -= p.bytes
		}
	}
	return others
}

// renew lets the pin with the same id last for at least another's lifetime, and reports whether there is one.
func (ps *pins) renew(tenant string, like *pin) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	i := slices.IndexFunc(ps.byTenant[tenant], func(p *pin) bool { return p.id == like.id && !p.gaveWay() })
	if i < 0 {
		return false
	}
	p := ps.byTenant[tenant][i]
	if deadline := time.Now().Add(like.lifetime); deadline.After(p.deadline) {
		p.deadline = deadline
		p.timer.Reset(like.lifetime)
	}
	return true
}

// fill gives a reserved pin its prefix, or unpins the prefix if the pin was removed meanwhile.
func (ps *pins) fill(tenant string, p *pin, held *llm.Pin) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p.held = held
	if !slices.Contains(ps.byTenant[tenant], p) {
		held.Unpin()
	}
}

// remove ends the pins that are chosen, and returns their number and the tokens that they still held.
func (ps *pins) remove(chosen func(tenant string, p *pin) bool) (count, tokens int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for tenant, all := range ps.byTenant {
		var kept []*pin
		for _, p := range all {
			if !chosen(tenant, p) {
				kept = append(kept, p)
				continue
			}
			count++
			tokens += p.end()
		}
		ps.byTenant[tenant] = kept
	}
	return count, tokens
}

func (s *Server) pin(x *exchange, b *body) error {
	field := promptField(b)
	request, err := s.readPrompt(x, b, s.model.Prepare)
	if err != nil {
		return err
	} else if s.model.Config().NoPrefixCache {
		return &statusError{http.StatusBadRequest, unsupportedValue,
			"nothing can be pinned: the server has no prefix cache"}
	}
	if err := s.hold(x, request.User, requestBytes+promptTokenBytes*int64(len(request.Tokens))); err != nil {
		return err
	}
	p := &pin{id: "pin-" + rand.Text(), bytes: s.model.CacheBytes(len(request.Tokens))}
	if err := s.pins.reserve(request.Tenant, p, s.pinLimit()); err != nil {
		return renamed(err, field)
	}
	if err := s.computePin(x.ctx, request, p); err != nil {
		return renamed(err, field)
	}
	err = x.answer(map[string]any{"id": p.id, "tokens": p.held.Tokens()})
	if err != nil {
		s.pins.remove(func(_ string, other *pin) bool { return other == p })
	}
	return err
}

// pinLimit returns the bytes that each tenant's pins may take.
func (s *Server) pinLimit() int64 {
	return s.model.Config().CacheMemory / 2 / int64(len(s.guard.keys.Load().tenants))
}

// computePin fills a reserved pin, or removes it.
func (s *Server) computePin(ctx context.Context, request llm.Request, p *pin) error {
	held, err := s.model.Pin(ctx, request)
	if err != nil {
		s.pins.remove(func(_ string, other *pin) bool { return other == p })
		return err
	}
	s.pins.fill(request.Tenant, p, held)
	return nil
}

func (s *Server) unpin(x *exchange, b *body) error {
	all := b.flag("all") // for a client that has lost its ids
	var id string
	if !all {
		id = b.text("id")
	}
	if b.err() != nil {
		return b.err()
	}
	count, tokens := s.pins.remove(func(tenant string, p *pin) bool {
		return (x.caller.admin || tenant == x.caller.tenant) && (all || p.id == id)
	})
	if count == 0 && !all {
		return &statusError{http.StatusNotFound, "pin_not_found", "there is no pin with that id"}
	}
	return x.answer(map[string]int{"tokens": tokens})
}
