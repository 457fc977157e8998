package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/messages"
)

func (s *modelServer) pin(x *exchange, b *body) error {
	field := promptField(b)
	request, err := s.readPrompt(x, b, s.model.Prepare)
	if err != nil {
		return err
	} else if s.model.NoPrefixCache {
		return &statusError{http.StatusBadRequest, unsupportedValue,
			"nothing can be pinned: the server has no prefix cache"}
	}
	if err := s.hold(x, request.User, requestBytes+promptTokenBytes*int64(len(request.Tokens))); err != nil {
		return err
	}
	id := "pin-" + rand.Text()
	tokens, err := s.model.Pin(x.ctx, request, serving.Pin{ID: id})
	if err != nil {
		return renamed(err, field)
	}
	err = x.answer(map[string]any{"id": id, "tokens": tokens})
	if err != nil { // Nobody knows the id.
		_, _ = s.unpinAnywhere(context.WithoutCancel(x.ctx), serving.Unpin{Caller: x.caller, ID: id})
	}
	return err
}

// Pin computes and keeps a pin. One with a lifetime is only a hint, and never fails for want of room.
func (h *hosted) Pin(ctx context.Context, r llm.Request, wanted serving.Pin) (tokens int, err error) {
	s := h.server
	p := &pin{id: wanted.ID, bytes: h.CacheBytes(len(r.Tokens)), lifetime: wanted.Lifetime}
	if s.inCluster() {
		p.request = new(r)
		p.request.Source = nil
	}
	if !p.expires() {
		s.pins.remove(func(_ string, other *pin) bool { return other.id == p.id }) // Another node has tried twice.
	} else if renewed := s.pins.renew(r.Tenant, p); renewed {
		return len(r.Tokens), nil
	}
	// Past the tenant's limit a hint ends at once, and leaves its checkpoint in the cache.
	if err := s.pins.reserve(r.Tenant, p, s.pinLimit()); err != nil && !p.expires() {
		return 0, err
	}
	held, err := h.Model.Pin(ctx, r)
	if err != nil {
		s.pins.remove(func(_ string, other *pin) bool { return other == p })
		if _, short := errors.AsType[*messages.ShortageError](err); short && p.expires() {
			return 0, nil
		}
		return 0, err
	}
	s.pins.fill(r.Tenant, p, held)
	return held.Tokens(), nil
}

// pinLimit returns the bytes that each tenant's pins may take.
func (s *Server) pinLimit() int64 {
	return s.own.Config().CacheMemory / 2 / int64(len(s.guard.keys.Load().tenants))
}

func (s *Server) unpin(x *exchange, b *body) error {
	order := serving.Unpin{Caller: x.caller, All: b.flag("all")} // for a client that has lost its ids
	if !order.All {
		order.ID = b.text("id")
	}
	if b.err() != nil {
		return b.err()
	}
	x.parsing.release()
	ended, err := s.unpinAnywhere(x.ctx, order)
	if err != nil {
		return err
	} else if ended.Pins == 0 && !order.All {
		return &statusError{http.StatusNotFound, "pin_not_found", "there is no pin with that id"}
	}
	return x.answer(map[string]int{"tokens": ended.Tokens})
}

func (s *Server) unpinAnywhere(ctx context.Context, order serving.Unpin) (serving.Unpinned, error) {
	here := clustered{s}.Unpin(order)
	if here.Pins > 0 && !order.All {
		return here, nil
	}
	elsewhere, err := s.cluster.Unpin(ctx, order)
	return serving.Unpinned{Pins: here.Pins + elsewhere.Pins, Tokens: here.Tokens + elsewhere.Tokens}, err
}

func (m clustered) Unpin(order serving.Unpin) (ended serving.Unpinned) {
	ended.Pins, ended.Tokens = m.pins.remove(func(tenant string, p *pin) bool {
		return (order.Admin || tenant == order.Tenant) && (order.All || p.id == order.ID)
	})
	return ended
}

func (m clustered) MovePins(ctx context.Context) {
	var failures []error
	for _, p := range m.pins.movable() {
		wanted := serving.Pin{ID: p.id}
		if p.expires() {
			wanted.Lifetime = max(time.Until(p.deadline), time.Millisecond)
		}
		route, err := m.cluster.Route(ctx, m.models[0].card)
		if err == nil {
			_, err = route.Pin(ctx, *p.request, wanted)
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if ended, _ := m.pins.remove(func(_ string, other *pin) bool { return other.id == p.id }); ended == 0 {
			// It was unpinned meanwhile.
			_, _ = m.cluster.Unpin(ctx, serving.Unpin{Caller: caller{Tenant: p.request.Tenant}, ID: p.id})
		}
	}
	if len(failures) > 0 {
		m.options.Logger.Warn("no other node has taken some pins", "pins", len(failures), "error", failures[0])
	}
}
