package actors

import (
	"context"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Checkpoint makes all that the sequence holds findable at once, state included,
// as far as it is unedited.
func (s *Sequence) Checkpoint(ctx context.Context) error {
	_, err := s.count(ctx, &messages.Checkpoint{})
	return err
}

// Suspend closes an unedited sequence and returns its committed tokens, for Resume. Its blocks
// become evictable, tails first, so it loses no more than others turn out to need.
func (s *Sequence) Suspend(ctx context.Context) (messages.Prompt, error) {
	suspended, err := ask[messages.Suspended](ctx, s, &messages.Suspend{})
	return orZero(suspended).Prompt, err
}

// Resume is Open for a suspended sequence: it may reuse every token, unless eviction
// needs the last ones computed, and stays out of the statistics. Append the tokens beyond Reused again.
func (rt *Runtime) Resume(ctx context.Context, prompt messages.Prompt) (*Sequence, error) {
	return rt.open(ctx, &messages.Open{Prompt: prompt, Resume: true})
}

// Pin holds a prefix in the cache, and what it takes to go on from it.
type Pin struct {
	rt     *Runtime
	pinned *messages.Pinned
}

// Pin keeps an unedited sequence's tokens from eviction until Unpin, whatever
// becomes of the sequence or the handles.
func (s *Sequence) Pin(ctx context.Context) (*Pin, error) {
	pinned, err := ask[messages.Pinned](ctx, s, &messages.Pin{})
	if err != nil {
		return nil, err
	}
	return &Pin{s.rt, pinned}, nil
}

// Tokens returns the length of the prefix.
func (p *Pin) Tokens() int { return p.pinned.Tokens }

// Unpin leaves the prefix to age like any other. Unpinning again, or a nil pin, does nothing.
func (p *Pin) Unpin() {
	if p != nil {
		p.rt.endLease(p.pinned.Hold.(*private.Holder))
	}
}
