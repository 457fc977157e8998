package server

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/quire/quire/llm"
)

// pins are the prefixes that clients keep in the cache. Together they may take half of
// it, so that they leave room for requests.
type pins struct {
	mu    sync.Mutex
	held  map[string]pin
	bytes int64 // with those being computed
}

type pin struct {
	*llm.Pin
	bytes int64
}

// reserve adds to the pins' bytes, unless that passes a limit.
func (p *pins) reserve(bytes, limit int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes+bytes > limit {
		size := func(n int64) string { return humanize.IBytes(uint64(n)) }
		return &llm.RequestError{Field: "prompt", Reason: fmt.Sprintf(
			"the pin needs %s, but pins may take half the cache, %s, and have %s", size(bytes), size(limit), size(p.bytes))}
	}
	p.bytes += bytes
	return nil
}

func (p *pins) add(id string, held pin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[id] = held
}

// remove ends a pin, and returns it if it was computed.
func (p *pins) remove(id string) *llm.Pin {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.held[id]
	delete(p.held, id)
	if p.bytes -= held.bytes; held.Pin != nil {
		held.Unpin()
	}
	return held.Pin
}

func (s *Server) pin(x *exchange, b *body) error {
	request, err := s.readPrompt(b)
	if err != nil {
		return err
	} else if s.model.Config().NoPrefixCache {
		return &statusError{http.StatusBadRequest, "nothing can be pinned: the server has no prefix cache"}
	}
	id, held := "pin-"+rand.Text(), pin{bytes: s.model.CacheBytes(len(request.Tokens))}
	if err := s.pins.reserve(held.bytes, s.model.Config().CacheMemory/2); err != nil {
		return renamed(err, promptField(b))
	}
	x.parsed()
	held.Pin, err = s.model.Pin(x.ctx, request)
	if s.pins.add(id, held); err == nil {
		err = x.answer(map[string]any{"id": id, "tokens": held.Tokens()})
	}
	if err != nil {
		s.pins.remove(id)
	}
	return renamed(err, promptField(b))
}

func (s *Server) unpin(x *exchange, b *body) error {
	var ids []string
	if b.flag("all") { // for ids that were lost
		ids = s.pins.ids()
	} else {
		ids = append(ids, b.text("id"))
	}
	if b.err() != nil {
		return b.err()
	}
	tokens := 0
	for _, id := range ids {
		if held := s.pins.remove(id); held != nil {
			tokens += held.Tokens()
		} else if !b.flag("all") {
			return &statusError{http.StatusNotFound, "there is no pin with that id"}
		}
	}
	return x.answer(map[string]int{"tokens": tokens})
}

func (p *pins) ids() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.held))
}
