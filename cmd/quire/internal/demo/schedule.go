package demo

import (
	"fmt"

	"github.com/quire/quire/actors"
)

func (s *session) draft(a arguments) (any, error) {
	input := actors.Input{Sequence: a.sequence, Tokens: countUp(s.nextID, a.number)}
	if a.count > 0 {
		input.Drafts = []int{a.count}
	}
	err := s.grow(a.name, a.number, func(*actors.Sequence) error {
		return s.stepKeeping([]actors.Input{input}, []int{a.count})
	})
	if err == nil {
		s.nextID += int32(a.count)
	}
	return a.count, err
}

func (s *session) checkpoint(a arguments) (any, error) { return "ok", a.sequence.Checkpoint(s.ctx) }

func (s *session) pin(a arguments) (any, error) {
	if s.pins[a.slot] != nil {
		return nil, fmt.Errorf("there is a pin %.40q already", a.slot)
	}
	pin, err := a.sequence.Pin(s.ctx)
	if err != nil {
		return nil, err
	}
	s.pins[a.slot] = pin
	return pin.Tokens(), nil
}

func (s *session) unpin(a arguments) (any, error) {
	pin := s.pins[a.slot]
	if pin == nil {
		return nil, fmt.Errorf("there is no pin %.40q", a.slot)
	}
	pin.Unpin()
	delete(s.pins, a.slot)
	return pin.Tokens(), nil
}

func (s *session) suspend(a arguments) (any, error) {
	prompt, err := a.sequence.Suspend(s.ctx)
	if err != nil {
		return nil, err
	}
	s.suspended[a.slot] = prompt
	delete(s.sequences, a.name)
	return len(prompt.Tokens), nil
}

func (s *session) resume(a arguments) (any, error) {
	var found bool
	a.prompt, found = s.suspended[a.slot]
	if !found {
		return nil, fmt.Errorf("nothing is suspended as %.40q", a.slot)
	}
	return s.openWith(s.runtime.Resume, a)
}

func (s *session) room(a arguments) (any, error) { return a.sequence.Room(s.ctx) }

func (s *session) crash(a arguments) (any, error) {
	before, err := s.runtime.Stats(s.ctx)
	if err != nil {
		return nil, err
	}
	s.system.Root.Stop(a.sequence.PID())
	a.sequence.Close() // This only waits for its end.
	delete(s.sequences, a.name)
	after, err := s.runtime.Stats(s.ctx)
	return (before.Held - after.Held) / int64(before.Groups[0].BlockBytes), err
}
