package soak

import (
	"errors"
	"slices"
	"strings"

	"github.com/quire/quire/messages"
)

// draftTree computes a tree of drafts and keeps one path. Each draft must have the bits of plain decoding.
func (u *user) draftTree(s *sequence) error {
	in := input{to: s, Input: messages.Input{Tokens: u.tokens(2 + u.rng.IntN(9))}}
	for token := range in.Tokens {
		in.Parents = append(in.Parents, u.rng.IntN(token+1)-1)
	}
	u.did("tree", s, in.Tokens, in.Parents)
	step, err := u.begin([]input{in})
	switch {
	case u.hasState() && err == nil:
		step.Abort()
		return errors.New("state has taken a tree")
	case u.hasState() && strings.Contains(err.Error(), "is a tree"), isShortage(err):
		return nil
	case err != nil:
		return err
	}
	defer u.takeLosses(step)
	defer step.Abort()
	if err := u.compareLosses(s); err != nil {
		return err
	}

	branches := s.model.Branches(in.Tokens, in.Parents)
	for layer := range u.config.Layers {
		if err := u.compute(step, layer, slices.Repeat([]*sequence{s}, len(branches)), branches); err != nil {
			return err
		}
	}
	last := u.rng.IntN(len(branches))
	u.did("path kept", last)
	if err := step.CommitFirst([]int{last + 1}); err != nil {
		return err
	}
	s.promptLeft = max(s.promptLeft-(branches[last].Len()-s.model.Len()), 0)
	s.model, s.todo = branches[last].Sequence, nil
	return nil
}
