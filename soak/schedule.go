package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func edited(err error) bool { return err != nil && strings.Contains(err.Error(), "an edited sequence") }

func (u *user) checkpoint(s *sequence) error {
	u.did("checkpoint", s)
	return s.Checkpoint(u.ctx)
}

// pin suspends a pinned sequence, which must then lose nothing whatever is evicted.
func (u *user) pin(s *sequence) error {
	pin, err := s.Pin(u.ctx)
	if edited(err) {
		return nil
	} else if err != nil {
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
	if _, err := u.suspendAndResume(s, false); !edited(err) {
		return err
	}
	return nil
}

func (u *user) suspendAndResume(s *sequence, forget bool) (_ *sequence, err error) {
	var prompt messages.Prompt
	if prompt, err = s.Suspend(u.ctx); err == nil && forget {
		err = u.rt.Forget(u.ctx)
	}
	if err != nil {
		return nil, err
	}
	handle, err := u.rt.Resume(u.ctx, prompt)
	if err != nil {
		return nil, err
	}
	resumed := &sequence{handle, naive.Open(prompt, handle.Reused()), prompt.Tokens[handle.Reused():], prompt.Exact}
	u.sequences[slices.Index(u.sequences, s)] = resumed
	u.did("resume", s, resumed)
	return resumed, nil
}
