package demo

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// session is what a script has built so far.
type session struct {
	ctx context.Context
	// maxTokens bounds a sequence's length. The pool's size is no bound, since a copy takes no blocks.
	maxTokens int
	slots     map[string][]byte // saved sequences, which outlive a cache
	suspended map[string]messages.Prompt
	system    *actor.ActorSystem // the session's own, so that a script can kill an actor

	runtime   *actors.Runtime
	layers    []messages.Layer
	pins      map[string]*actors.Pin
	sequences map[string]*actors.Sequence
	nextID    int32 // of the tokens that append makes up
}

// newSession starts on the default cache. Close its runtime when done.
func newSession(ctx context.Context) (*session, error) {
	s := &session{ctx: ctx, maxTokens: 1 << 18, slots: map[string][]byte{}, suspended: map[string]messages.Prompt{}}
	s.system = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	_, err := s.cache(arguments{})
	return s, err
}

func (s *session) find(name string) (*actors.Sequence, error) {
	if sequence := s.sequences[name]; sequence != nil {
		return sequence, nil
	}
	return nil, fmt.Errorf("there is no sequence %.40q", name)
}

// adopt gives a new sequence its name.
func (s *session) adopt(name string, sequence *actors.Sequence) error {
	s.sequences[name] = sequence
	return sequence.SetLabel(s.ctx, name)
}

// grow calls add, which gives a sequence n tokens. If the name is new, the sequence is
// opened first, and stays only if add succeeds.
func (s *session) grow(name string, n int, add func(*actors.Sequence) error) (err error) {
	sequence := s.sequences[name]
	if sequence == nil {
		sequence, err = s.runtime.Open(s.ctx, messages.Prompt{Label: name})
		if err != nil {
			return err
		}
		defer func() { s.keepUnless(err, name, sequence) }()
	}
	length, err := sequence.Len(s.ctx)
	if err != nil {
		return err
	}
	if err := s.checkGrowth(length, n); err != nil {
		return err
	}
	return add(sequence)
}

// keepUnless stores a new sequence under its name, or closes it if failure is not nil.
func (s *session) keepUnless(failure error, name string, sequence *actors.Sequence) {
	if failure != nil {
		sequence.Close()
	} else {
		s.sequences[name] = sequence
	}
}

func (s *session) checkGrowth(length, more int) error {
	if more > s.maxTokens-length {
		return fmt.Errorf("a sequence in a script has at most %d tokens", s.maxTokens)
	}
	return nil
}
