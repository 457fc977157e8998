package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/messages"
)

// compare checks sequences' tokens and positions.
func (u *user) compare(sequences ...*sequence) error {
	for _, s := range sequences {
		got, err := s.Tokens(u.ctx, 0, messages.End)
		if err != nil {
			return err
		} else if want := s.model.Tokens(messages.All()); !slices.Equal(got, want) {
			return fmt.Errorf("%v has %v, and should have %v", s, got, want)
		}
	}
	return nil
}

func (u *user) inspect(s *sequence) error {
	r := u.span(s)
	u.did("inspect", s, r)
	label := fmt.Sprint(u.rng.Int())
	labelErr := s.SetLabel(u.ctx, label)
	length, lengthErr := s.Len(u.ctx)
	count, countErr := s.Count(u.ctx, r.From, r.To)
	got, describeErr := s.Describe(u.ctx)
	room, roomErr := u.rt.Room(u.ctx)
	if err := errors.Join(labelErr, lengthErr, countErr, describeErr, roomErr, errorOf(s.Room(u.ctx))); err != nil {
		return err
	}
	// Bytes counts two states, and a sequence's first step takes only one.
	need := u.rt.Bytes(room)
	if u.hasState() {
		need -= u.rt.Bytes(1) / 2
	}
	if need > u.maxBudget() || u.rt.LeastBytes(room) > u.rt.Bytes(room) {
		return fmt.Errorf("there is room for %d tokens, but they need %d bytes", room, need)
	}

	want := messages.Description{Length: s.model.Len(), Lowest: -1, Highest: s.model.Next() - 1}
	tokens := s.model.Tokens(messages.All())
	for i, token := range tokens {
		if i == 0 {
			want.Lowest = token.Position
		} else if after := tokens[i-1].Position + 1; token.Position > after {
			want.Holes = append(want.Holes, messages.Range{From: after, To: token.Position})
		}
	}
	sameCounts := length == want.Length && got.Length == want.Length && count == len(s.model.Tokens(r))
	sameSpan := got.Lowest == want.Lowest && got.Highest == want.Highest && slices.Equal(got.Holes, want.Holes)
	if got.Label != label || !sameCounts || !sameSpan {
		return fmt.Errorf("%v counts %d in %v and describes itself as %+v, but has %v", s, count, r, got, tokens)
	}
	return nil
}
