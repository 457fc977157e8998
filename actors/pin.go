package actors

import (
	"context"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Checkpoint makes all that the sequence holds findable at once, state included, as far as it is
// unedited. It also marks a point where prompts branch, as Input.Checkpoints does.
func (s *Sequence) Checkpoint(ctx context.Context) error {
	_, err := s.askTokens(ctx, &messages.Checkpoint{})
	return err
}

// Pin holds a prefix in the cache, and what it takes to go on from it.
type Pin struct {
	pool   private.Peer
	holder *private.Holder
	tokens int
}

// Pin keeps an unedited sequence's tokens from eviction until Unpin, whatever
// becomes of the sequence or the handles.
func (s *Sequence) Pin(ctx context.Context) (*Pin, error) {
	pinned, err := ask[messages.Pinned](ctx, s, &messages.Pin{})
	if err != nil {
		return nil, err
	}
	return s.rt.pinOf(pinned), nil
}

// pinOf takes a sequence's answer.
func (rt *Runtime) pinOf(pinned *messages.Pinned) *Pin {
	return &Pin{rt.core.Pool, pinned.Hold.(*private.Holder), pinned.Tokens}
}

// Tokens returns the length of the prefix.
func (p *Pin) Tokens() int { return p.tokens }

// Unpin leaves the prefix to age like any other. Unpinning again, or a nil pin, does nothing.
func (p *Pin) Unpin() {
	if p != nil {
		p.holder.EndLease(p.pool)
	}
}
