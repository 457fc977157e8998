package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func (w *world) evicts() bool { return w.config.Eviction.Policy != nil }
func (w *world) sparse() bool { return w.config.SparsePrefill.Method != "" }
func (w *world) lossy() bool  { return w.evicts() || w.sparse() }

// rotationRefuses reports whether an edit was refused because eviction rotates keys, and so sets the positions.
func (w *world) rotationRefuses(err error) bool {
	return w.config.Eviction.Rotate && errors.Is(err, messages.ErrRotated)
}

// ambiguous reports whether tokens share a position while eviction is on. Losses are reported by position, so
// the model could not tell which token went.
func (w *world) ambiguous(s *naive.Sequence) bool {
	if !w.evicts() || s == nil {
		return false
	}
	samePosition := func(a, b messages.Token) bool { return a.Position == b.Position }
	return len(slices.CompactFunc(s.Tokens(messages.All()), samePosition)) < s.Len()
}

func (w *world) lose(s *sequence, group int, positions []messages.Range) {
	s.model = s.model.Losing(w.groups[group].Layers, positions, w.config.Eviction.Rotate)
}

// takeLosses applies the evictions that a step reports to the models.
func (u *user) takeLosses(step stepper) {
	for _, loss := range step.Losses() {
		u.did("lost", loss)
		at := slices.IndexFunc(u.sequences, func(s *sequence) bool { return s.PID().Equal(loss.Sequence) })
		for group := 0; at >= 0 && group < len(loss.Positions); group++ {
			u.lose(u.sequences[at], group, loss.Positions[group])
		}
	}
}

// compareLosses checks which tokens a sequence in a step has lost to eviction. With an eviction budget its own
// steps have reported them all. Without one, other users' steps may have evicted more, which the model takes over.
func (u *user) compareLosses(s *sequence) error {
	description, err := s.Describe(u.ctx)
	for group, holding := range description.Groups {
		var got []int
		for _, r := range holding.Evicted {
			for _, token := range s.model.Tokens(r) {
				got = append(got, token.Position)
			}
		}
		if !u.config.Eviction.Budgeted() && !s.exact {
			u.lose(s, group, holding.Evicted)
		}
		if want := s.model.Lost(u.groups[group].Layers[0]); !slices.Equal(got, want) {
			return fmt.Errorf("%v has lost %v in group %d, and should have lost %v", s, got, group, want)
		}
	}
	return err
}
