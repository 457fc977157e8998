package soak

import (
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
)

// unfindable reports whether a sequence was refused as one that no prompt would find, and may be such.
func (u *user) unfindable(s *sequence, err error) bool {
	return errors.Is(err, messages.ErrUnfindable) && (s.edited || s.placed || u.lossy())
}

func (u *user) checkpoint(s *sequence) error {
	u.did("checkpoint", s)
	return s.Checkpoint(u.ctx)
}

// pin suspends a pinned sequence, which must then lose nothing whatever is evicted.
func (u *user) pin(s *sequence) error {
	pin, err := s.Pin(u.ctx)
	switch {
	case u.unfindable(s, err):
		return nil
	case u.config.NoPrefixCache && errors.Is(err, messages.ErrUnfindable):
		u.did("nothing to pin", s)
		return nil
	case err != nil:
		return err
	}
	defer pin.Unpin()
	u.did("pin", s)
	resumed, err := u.suspendAndResume(s, u.chance(len(u.users)))
	if policy := u.config.Eviction; err == nil && resumed.Reused() != pin.Tokens() && !policy.Budgeted() && policy.Scoring.Queries == 0 {
		return fmt.Errorf("%d tokens were pinned, and %d reused", pin.Tokens(), resumed.Reused())
	}
	return err
}

func (u *user) suspend(s *sequence) error {
	if _, err := u.suspendAndResume(s, false); !u.unfindable(s, err) {
		return err
	}
	return nil
}

func (u *user) suspendAndResume(s *sequence, forget bool) (*sequence, error) {
	prompt, err := s.Suspend(u.ctx)
	if err != nil {
		return nil, err
	}
	if u.forget(s); forget {
		if err := u.rt.Forget(u.ctx); err != nil {
			return nil, err
		}
	}
	handle, err := u.rt.Resume(u.ctx, prompt)
	if err != nil {
		return nil, err
	}
	resumed := u.opened(handle, prompt)
	u.did("resume", s, resumed)
	return resumed, nil
}
