package server

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/llm"
)

// maxEndedPins is how many of a tenant's pins the server remembers after the engine released them,
// so that unpinning them is no error.
const maxEndedPins = 1024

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
}

func (p *pin) gaveWay() bool { return p.held != nil && !p.held.Held() }

// reserve adds a pin that is yet to be computed, unless the tenant's pins would exceed limit bytes.
func (ps *pins) reserve(tenant string, p *pin, limit int64) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var bytes int64
	var ended []*pin
	for _, other := range ps.byTenant[tenant] {
		if other.gaveWay() {
			ended = append(ended, other)
		} else {
			bytes += other.bytes
		}
	}
	if bytes+p.bytes > limit {
		size := func(n int64) string { return humanize.IBytes(uint64(n)) }
		return &llm.RequestError{Field: "prompt", Reason: fmt.Sprintf(
			"the pin needs %s, but pins may take half the cache, of which yours may take %s and have %s",
			size(p.bytes), size(limit), size(bytes))}
	}
	forgotten := ended[:max(len(ended)-maxEndedPins, 0)]
	kept := slices.DeleteFunc(ps.byTenant[tenant], func(other *pin) bool { return slices.Contains(forgotten, other) })
	ps.byTenant[tenant] = append(kept, p)
	return nil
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
			if p.held != nil && p.held.Held() {
				tokens += p.held.Tokens()
				p.held.Unpin()
			}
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
	limit := s.model.Config().CacheMemory / 2 / int64(len(s.guard.keys.Load().tenants))
	if err := s.pins.reserve(request.Tenant, p, limit); err != nil {
		return renamed(err, field)
	}
	held, err := s.model.Pin(x.ctx, request)
	if err == nil {
		s.pins.fill(request.Tenant, p, held)
		err = x.answer(map[string]any{"id": p.id, "tokens": held.Tokens()})
	}
	if err != nil {
		s.pins.remove(func(_ string, other *pin) bool { return other == p })
	}
	return renamed(err, field)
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
