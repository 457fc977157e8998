package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// end closes a sequence, kills its actor or makes that panic.
func (u *user) end(s *sequence) (err error) {
	if !slices.Contains(u.sequences, s) {
		return nil
	}
	u.forget(s)
	switch u.rng.IntN(8) {
	case 0:
		u.did("kill", s)
		u.system.Root.Stop(s.PID())
	case 1:
		u.did("crash", s)
		// An empty Paste panics. If it has to wait for a lock, the panic goes to the caller that unlocks.
		_, refusal := askTokens(context.Background(), u.proxy, s.PID(), &private.Paste{})
		if !errors.Is(refusal, messages.ErrClosed) {
			err = expectPanic(refusal)
		}
	case 2, 3:
		u.did("close by message", s)
		var tokens int
		tokens, err = askTokens(context.Background(), u.proxy, s.PID(), &messages.Close{})
		if err == nil && tokens != s.model.Len() {
			err = fmt.Errorf("%v was closed with %d tokens", s, tokens)
		}
	default:
		u.did("close", s)
	}
	s.Close()
	return err
}

// abandon leaves a handle to the garbage collector.
func (u *user) abandon(s *sequence) error {
	if u.chance(3) {
		u.did("abandon", s)
		u.forget(s)
	}
	return nil
}

// abandonStep drops a step's handle, or ends the life of the actor that owns the step.
func (u *user) abandonStep(s *sequence) error {
	if !u.chance(2 + len(u.users)/8) { // Rarely, as it costs a garbage collection.
		return nil
	}
	step, err := u.begin([]input{inputOf(s, 9)})
	if isShortage(err) {
		return nil
	} else if err != nil {
		return err
	}
	u.did("abandon step", s)
	u.takeLosses(step)
	if byMessage, is := step.(*messageStep); is {
		return cmp.Or(u.orphan(byMessage, []*sequence{s}), u.compare(s))
	}
	return cmp.Or(u.awaitCollected(s), u.compare(s))
}

// awaitCollected waits until a sequence is in no step, and collects garbage meanwhile.
func (u *user) awaitCollected(s *sequence) error {
	return eventually(func() (unmet, fatal error) {
		description, err := s.Describe(context.Background())
		if description.Busy {
			unmet = fmt.Errorf("%v stays busy with a step that was abandoned", s)
		}
		return unmet, err
	})
}
