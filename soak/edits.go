package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// span returns a random range of positions, which may reach past a sequence's end.
func (u *user) span(s *sequence) messages.Range {
	r := messages.Range{From: u.rng.IntN(s.model.Next() + 2), To: messages.End}
	if u.chance(4) {
		r.From = 0
	}
	if u.chance(2) {
		r.To = r.From + u.rng.IntN(14)
	}
	return r
}

// expect returns a check for the result of an edit, which should affect want tokens and leave the sequence as
// after. If after is nil, the edit should be refused because positions would be out of order.
func (u *user) expect(s *sequence, after *naive.Sequence, want int) func(got int, err error) error {
	cutsState := u.hasState() && after != nil && after.Len() != s.model.Len() && after.Len() > 0 && s.model.Len() > 0
	return func(got int, err error) error {
		_, pruned := errors.AsType[*messages.PrunedError](err)
		_, byState := errors.AsType[*messages.StateError](err)
		switch {
		case u.rotationRefuses(err):
			u.did("rotation refuses")
		case byState && (cutsState || u.hasState() && after == nil):
			u.did("state refuses")
		case cutsState:
			return errors.Join(errors.New("the edit cuts or joins state, and was not refused for that"), err)
		case after == nil && errors.Is(err, messages.ErrOrder):
			u.did("out of order")
		case after == nil:
			return errors.Join(errors.New("the edit puts positions out of order, and was not refused for that"), err)
		case pruned && u.prunes():
			u.did("pruned")
		case err != nil:
			return err
		case got != want:
			return fmt.Errorf("the edit affected %d tokens, and should have %d", got, want)
		default:
			s.edit(after, got)
		}
		return u.compare(s)
	}
}

// edit updates the model after an edit, and drops the rest of the prompt.
func (s *sequence) edit(after *naive.Sequence, affected int) {
	s.model = after
	s.todo = nil
	s.edited = s.edited || affected > 0
}

func (w *world) prunes() bool {
	return w.config.Eviction.Rotate || !w.config.KeepWindows && slices.ContainsFunc(w.config.Layers, naive.Windowed)
}

func (w *world) hasState() bool {
	return slices.ContainsFunc(w.config.Layers, func(l messages.Layer) bool { return len(l.State) > 0 })
}

func (u *user) truncate(s *sequence) error {
	length := max(s.model.Len()-u.rng.IntN(12), 0)
	u.did("truncate", s, length)
	defer func(edited bool) { s.edited = edited }(s.edited) // This edit keeps every bit.
	got, err := s.Truncate(u.ctx, length)
	if pruned, ok := errors.AsType[*messages.PrunedError](err); ok && u.prunes() && u.chance(2) {
		length = pruned.Nearest
		u.did("pruned", length)
		got, err = s.Truncate(u.ctx, length)
		if err != nil {
			return fmt.Errorf("the nearest length does not work: %w", err)
		}
	}
	return u.expect(s, s.model.First(length), s.model.Len()-length)(got, err)
}

func (u *user) remove(s *sequence) error { return u.removeRange(s, u.span(s)) }

func (u *user) removeRange(s *sequence, r messages.Range) error {
	u.did("remove", s, r)
	got, err := s.Remove(u.ctx, r.From, r.To)
	if pruned, ok := errors.AsType[*messages.PrunedError](err); ok && u.prunes() {
		r.From = pruned.Nearest
		u.did("pruned", r)
		got, err = s.Remove(u.ctx, r.From, r.To)
		if err != nil {
			return fmt.Errorf("the nearest position does not work: %w", err)
		}
	}
	return u.expect(s, s.model.Without(r), len(s.model.Tokens(r)))(got, err)
}

func (u *user) shift(s *sequence) error {
	r := u.span(s)
	delta := u.rng.IntN(25) - 12
	u.did("shift", s, r, delta)
	after := s.model.Moved(r, func(position int) int { return position + delta })
	if u.ambiguous(after) {
		return nil
	}
	return u.expect(s, after, len(s.model.Tokens(r)))(s.Shift(u.ctx, r.From, r.To, delta))
}

func (u *user) divide(s *sequence) error {
	r := u.span(s)
	divisor := 1 + u.rng.IntN(3)
	u.did("divide", s, r, divisor)
	after := s.model.Moved(r, func(position int) int { return position / divisor })
	if u.ambiguous(after) {
		return nil
	}
	return u.expect(s, after, len(s.model.Tokens(r)))(s.Divide(u.ctx, r.From, r.To, divisor))
}

func (u *user) copy(from *sequence) error {
	to := u.any()
	r := u.span(from)
	if to == from || u.ambiguous(to.model.WithCopy(from.model, r)) || to.exact && !from.exact {
		return nil
	}
	u.did("copy", from, to, r)
	if n := len(from.model.Tokens(r)); u.hasState() && n > 0 && n < from.model.Len() {
		if _, err := u.copyRange(from, to, r); !errors.As(err, new(*messages.StateError)) {
			return errors.Join(errors.New("part of a state was copied"), err)
		}
		return u.compare(to)
	}
	return u.expect(to, to.model.WithCopy(from.model, r), len(from.model.Tokens(r)))(u.copyRange(from, to, r))
}

func (u *user) copyRange(from, to *sequence, r messages.Range) (int, error) {
	if u.byMessage(from, to) {
		return u.askRuntime(u.ctx, &messages.Copy{From: from.PID(), To: to.PID(), Range: r})
	}
	return from.direct().CopyTo(u.ctx, to.direct(), r.From, r.To)
}

func (u *user) compact(s *sequence) error {
	u.did("compact", s)
	moved, err := s.Compact(u.ctx)
	u.events["compacted"] += moved
	if err != nil && !isShortage(err) {
		return err
	}
	return u.compare(s)
}

func isShortage(err error) bool {
	shortage, ok := errors.AsType[*messages.ShortageError](err)
	return ok && shortage.Need > shortage.Available
}
