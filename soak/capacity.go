package soak

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/quire/quire/messages"
)

// maxTried caps the tokens of an input that only tests for room. A model of recurrent layers alone has room
// for any number.
const maxTried = 1 << 14

// maxBudget returns the highest budget that setBudget chooses, in bytes.
func (w *world) maxBudget() int64 { return w.config.Memory * 3 / 2 }

// setBudget moves the budget to between 50% and 150% of the initial one. It returns the new budget,
// or 0 if that was refused because sequences and pins hold more.
func (u *user) setBudget() (bytes int64, err error) {
	before := u.rt.Config().Memory
	bytes = max(u.maxBudget()-u.rng.Int64N(u.config.Memory), u.rt.Bytes(1))
	if u.byMessage() {
		_, err = u.askRuntime(u.ctx, &messages.SetBudget{Bytes: bytes})
	} else {
		err = u.rt.SetBudget(u.ctx, bytes)
	}
	switch {
	case isShortage(err):
		u.did("budget refused", bytes)
		return 0, nil
	case bytes < before:
		u.did("budget lowered", bytes)
	default:
		u.did("budget raised", bytes)
	}
	return bytes, err
}

func (u *user) fit(batch []input) (messages.Fit, error) {
	if u.byMessage(membersOf(batch)...) {
		return ask[messages.Fit](u.ctx, u.proxy, u.rt.PID(), &messages.CheckFit{Batch: forMessages(batch)})
	}
	return u.rt.Fit(u.ctx, forHandles(batch))
}

func inputOf(s *sequence, tokens int) input {
	return input{to: s, Input: messages.Input{Tokens: make([]int32, tokens)}}
}

// measure asks whether one more token fits. While other users work, only the answer's own fields can be compared.
func (u *user) measure(s *sequence) error {
	if len(u.users) == 1 {
		return cmp.Or(u.reconcile(u.sequences), u.checkCapacity(s))
	}
	fit, err := u.fit([]input{inputOf(s, 1)})
	if err == nil && fit.Fits != (fit.Need <= fit.Available) {
		return fmt.Errorf("the fit of a token contradicts itself: %+v", fit)
	}
	return err
}

// checkCapacity checks that SetBudget, Room, Fit and Begin agree. The other users must be paused.
func (u *user) checkCapacity(s *sequence) error {
	if err := u.checkBudget(); err != nil {
		return err
	}
	for moved := 1; moved > 0; { // Begin would compact, which Room and Fit do not count on.
		var err error
		moved, err = u.rt.Compact(u.ctx)
		if err != nil {
			return err
		}
	}
	room, err := s.Room(u.ctx)
	if err != nil {
		return err
	}
	for tokens := max(room, 1); tokens <= min(room+1, maxTried); tokens++ {
		fit, err := u.fit([]input{inputOf(s, tokens)})
		if err != nil {
			return err
		}
		if fit.Fits != (tokens <= room) {
			return fmt.Errorf("%v has room for %d tokens, but the fit of %d is %+v", s, room, tokens, fit)
		}
	}

	var batch []input
	for _, member := range u.sequences {
		if member == s || u.chance(2) {
			in := inputOf(member, 1+u.rng.IntN(min(room+1, maxTried)))
			in.Drafts, in.Checkpoints = u.counts(len(in.Tokens)), u.counts(len(in.Tokens))
			u.did("try", member, len(in.Tokens), in.Drafts, in.Checkpoints)
			batch = append(batch, in)
		}
	}
	return u.checkFit(batch)
}

func (u *user) checkBudget() error {
	before := u.rt.Config().Memory
	bytes, err := u.setBudget()
	if err != nil {
		return err
	}
	stats, statsErr := u.audit(u.ctx)
	room, roomErr := u.rt.Room(u.ctx)
	switch want := cmp.Or(bytes, before); {
	case statsErr != nil || roomErr != nil:
		return errors.Join(statsErr, roomErr)
	case stats.Budget != want || u.rt.Config().Memory != want:
		return fmt.Errorf("the budget should be %d, but the ledger reads %+v", want, stats)
	case !u.hasState() && room > u.rt.Capacity():
		return fmt.Errorf("there is room for %d tokens, but capacity for %d", room, u.rt.Capacity())
	}
	return nil
}

// checkFit begins a batch, which must work if and only if Fit has said so.
func (u *user) checkFit(batch []input) error {
	fit, err := u.fit(batch)
	if err != nil || !fit.Fits && u.evicts() && !u.config.Eviction.Budgeted() { // Eviction would make room.
		return err
	}
	step, err := u.begin(batch)
	shortage, short := errors.AsType[*messages.ShortageError](err)
	switch {
	case err == nil:
		step.Abort()
		if fit.Fits && len(step.Losses()) == 0 {
			u.did("fits")
			return nil
		}
	case !short:
		return err
	case !fit.Fits && shortage.Need == fit.Need && shortage.Available == fit.Available && shortage.Group == fit.Group:
		u.did("does not fit")
		return nil
	}
	return errors.Join(fmt.Errorf("the step disagrees with the batch's fit, %+v", fit), err)
}
