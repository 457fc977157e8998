package demo

import (
	"bytes"
	"context"
	"fmt"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/messages"
)

// identity stands for the weights in saved sequences.
const identity = "quire demo"

func (s *session) append(a arguments) (any, error) {
	input := actors.Input{Tokens: countUp(s.nextID, a.number)}
	if a.position != nil {
		input.Positions = countUp(*a.position, a.number)
	}
	err := s.grow(a.target, a.number, func(sequence *actors.Sequence) error {
		input.Sequence = sequence
		return s.step(input)
	})
	if err != nil {
		return nil, err
	}
	s.nextID += int32(a.number)
	return a.number, nil
}

func (s *session) open(a arguments) (any, error) { return s.openWith(s.runtime.Open, a) }

func (s *session) openWith(
	open func(context.Context, messages.Prompt) (*actors.Sequence, error), a arguments,
) (any, error) {
	a.prompt.Label = a.target
	sequence, err := open(s.ctx, a.prompt)
	if err != nil {
		return nil, err
	}
	err = s.step(actors.Input{Sequence: sequence, Tokens: a.prompt.Tokens[sequence.Reused():]})
	s.keepUnless(err, a.target, sequence)
	return sequence.Reused(), err
}

func (s *session) fork(a arguments) (any, error) {
	twin, err := a.sequence.Fork(s.ctx)
	if err != nil {
		return nil, err
	}
	return twin.Reused(), s.adopt(a.target, twin)
}

func (s *session) close(a arguments) (any, error) {
	length, err := a.sequence.Len(s.ctx)
	a.sequence.Close()
	delete(s.sequences, a.name)
	return length, err
}

func (s *session) keep(a arguments) (any, error) {
	closed, err := s.runtime.Keep(s.ctx, a.sequence)
	if err != nil {
		return nil, err
	}
	s.sequences = map[string]*actors.Sequence{a.name: a.sequence}
	return closed, nil
}

func (s *session) save(a arguments) (any, error) {
	var saved bytes.Buffer
	if err := a.sequence.Save(s.ctx, &saved, identity); err != nil {
		return nil, err
	}
	s.slots[a.slot] = saved.Bytes()
	return a.sequence.Len(s.ctx)
}

func (s *session) restore(a arguments) (any, error) {
	saved, found := s.slots[a.slot]
	if !found {
		return nil, fmt.Errorf("nothing is saved as %.40q", a.slot)
	}
	sequence, err := s.runtime.Restore(s.ctx, bytes.NewReader(saved), identity)
	if err != nil {
		return nil, err
	}
	if err := s.adopt(a.target, sequence); err != nil {
		return nil, err
	}
	return sequence.Len(s.ctx)
}
