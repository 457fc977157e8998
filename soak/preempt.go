package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
)

// unfindable reports whether a sequence was rightly refused with ErrUnfindable.
func (u *user) unfindable(s *sequence, err error) bool {
	return errors.Is(err, messages.ErrUnfindable) && (s.edited || s.positioned || u.lossy())
}

func (u *user) checkpoint(s *sequence) error {
	u.did("checkpoint", s)
	return s.Checkpoint(u.ctx)
}

// pin pins a sequence, suspends it and resumes it. Every pinned token must be reused, whatever was evicted.
func (u *user) pin(s *sequence) error {
	pinned, unpin, err := u.pinOf(s)
	switch {
	case u.unfindable(s, err):
		return nil
	case u.config.NoPrefixCache && errors.Is(err, messages.ErrUnfindable):
		u.did("nothing to pin", s)
		return nil
	case err != nil:
		return err
	}
	defer unpin()
	u.did("pin", s)
	resumed, err := u.suspendAndResume(s, u.chance(len(u.users)))
	computesEnd := u.config.Eviction.Budgeted() || u.config.Eviction.Scoring.Queries > 0
	if err == nil && resumed.Reused() != pinned && !computesEnd && u.resumable(pinned) {
		return fmt.Errorf("%d tokens were pinned, and %d reused", pinned, resumed.Reused())
	}
	return err
}

func (u *user) pinOf(s *sequence) (tokens int, unpin func(), err error) {
	if u.byMessage(s) {
		pinned, err := ask[messages.Pinned](u.ctx, u.proxy, s.PID(), &messages.Pin{})
		unpin = func() { // If this fails, the leaked pin shows when the ledger is reconciled.
			_, _ = u.askRuntime(context.Background(), &messages.Unpin{Pinned: &pinned})
		}
		return pinned.Tokens, unpin, err
	}
	pin, err := s.direct().Pin(u.ctx)
	if err != nil {
		return 0, nil, err
	}
	return pin.Tokens(), pin.Unpin, nil
}

func (u *user) suspend(s *sequence) error {
	if _, err := u.suspendAndResume(s, false); !u.unfindable(s, err) {
		return err
	}
	return nil
}

func (u *user) suspendAndResume(s *sequence, evictAll bool) (*sequence, error) {
	prompt, err := s.Suspend(u.ctx)
	if err != nil {
		return nil, err
	}
	u.forget(s)
	if evictAll {
		if err := u.rt.Forget(u.ctx); err != nil {
			return nil, err
		}
	}
	h, err := u.openPrompt(&messages.Open{Prompt: prompt, Resume: true})
	if err != nil {
		return nil, err
	}
	resumed := u.opened(h, prompt)
	u.did("resume", s, resumed)
	return resumed, nil
}
