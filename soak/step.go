package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// step runs a batch that includes a sequence, and ends it in one of many ways.
func (u *user) step(first *sequence) error {
	var batch []input
	for _, s := range u.sequences {
		if s == first || u.chance(2) {
			batch = append(batch, u.nextInput(s))
		}
	}
	if u.config.Eviction.Scoring.Queries == 0 && u.chance(8) {
		batch[0].Scored = 1 + u.rng.IntN(3)
	}

	err := u.drive(batch)
	pruned, isPruned := errors.AsType[*messages.PrunedError](err)
	switch {
	case isShortage(err):
		u.did("shortage")
		return u.end(first)
	case errors.Is(err, errAborted):
		return u.compare(u.sequences...)
	case isPruned && pruned.Position == pruned.Nearest-1:
		u.did("pruned") // Only repeating the last position can need what is gone.
		return nil
	}
	return err
}

// nextInput returns a chunk of a sequence's prompt, or after that a few new tokens.
func (u *user) nextInput(s *sequence) input {
	tokens := u.tokens([]int{1, 1, 1, 5, 20}[u.rng.IntN(5)])
	if len(s.todo) > 0 {
		tokens = s.todo[:min(len(s.todo), 1+u.rng.IntN(max(30, len(s.todo))))]
	}
	positions := u.positions(s, len(tokens))
	s.positioned = s.positioned || positions != nil
	u.did("input", s, tokens, positions)
	return input{to: s, Input: messages.Input{
		Tokens: tokens, Positions: positions, Drafts: u.counts(len(tokens)), Checkpoints: u.counts(len(tokens)),
	}}
}

// positions now and then returns positions that skip and repeat.
func (u *user) positions(s *sequence, n int) (positions []int) {
	if !u.chance(15) || u.config.Eviction.Rotate {
		return nil
	}
	strides := []int{0, 1, 1, 7}
	if u.evicts() {
		strides[0] = 1
	}
	position := s.model.Next() - 1
	for range n {
		position = max(position+strides[u.rng.IntN(4)], 0)
		positions = append(positions, position)
	}
	return positions
}

// counts returns random token counts from 1 to most, for drafts or checkpoints. Usually there are none.
func (u *user) counts(most int) (counts []int) {
	for u.chance(3) {
		counts = append(counts, 1+u.rng.IntN(most))
	}
	return counts
}

// drive runs a step from Begin to Commit, and updates the models with what it commits.
func (u *user) drive(batch []input) error {
	step, err := u.begin(batch)
	if err != nil {
		return err
	}
	defer u.takeLosses(step)
	defer step.Abort()
	growths, err := u.grow(step, batch)
	if err != nil {
		return err
	}
	members := membersOf(batch)
	poisoned := u.layerToPoison()
	for layer := range u.config.Layers {
		if err := u.disturb(step, members); err != nil {
			return err
		}
		if shared := u.config.Layers[layer].SharesKV; shared != nil && *shared == poisoned {
			continue // It has nothing to attend to.
		}
		if layer == poisoned {
			if err := u.poison(step, layer, growths); err != nil {
				return err
			}
			if u.chance(2) {
				continue
			}
			poisoned = noLayer // Computing it again mends the step.
		}
		if err := u.compute(step, layer, members, growths); err != nil {
			return err
		}
		if err := u.checkScores(step, layer, batch[0]); err != nil {
			return err
		}
	}
	if poisoned != noLayer {
		return u.commitPoisoned(step, poisoned)
	}
	return u.commit(step, batch, growths)
}

// commit commits a step. Now and then it keeps only some of an input's tokens.
func (u *user) commit(step stepper, batch []input, growths []naive.Growth) error {
	keep := make([]int, len(batch))
	for i, in := range batch {
		switch {
		case !u.chance(6):
			keep[i] = len(in.Tokens)
		case !u.hasState():
			keep[i] = u.rng.IntN(len(in.Tokens) + 1)
		case len(in.Drafts) > 0:
			keep[i] = in.Drafts[0]
		}
	}
	u.did("commit", keep)
	if err := step.CommitFirst(keep); err != nil {
		return err
	}
	for i, s := range membersOf(batch) {
		s.model = growths[i].First(s.model.Len() + keep[i])
		s.todo = s.todo[min(keep[i], len(s.todo)):]
		s.promptLeft = max(s.promptLeft-keep[i], 0)
	}
	return nil
}

// grow returns the models with the step's tokens appended, and checks the step's positions against them.
func (u *user) grow(step stepper, batch []input) (growths []naive.Growth, err error) {
	var positions []int
	for _, in := range batch {
		s := in.to
		if err := u.compareLosses(s); err != nil {
			return nil, err
		}
		g := naive.Growth{Sequence: s.model.With(in.Tokens, in.Positions...), New: len(in.Tokens)}
		g.Sparse = u.sparse() && !s.exact && s.promptLeft > 0
		if g.Sparse {
			u.events["sparse"]++
		}
		for _, token := range g.Tokens(messages.All())[s.model.Len():] {
			positions = append(positions, token.Position)
		}
		if err := checkAxes(step, s, g, len(positions)); err != nil {
			return nil, err
		}
		growths = append(growths, g)
	}
	if !u.config.Eviction.Rotate && !slices.Equal(positions, step.Positions()) {
		return nil, fmt.Errorf("the step has positions %v, and should have %v", step.Positions(), positions)
	}
	return growths, nil
}

func (w *world) mayChoose() bool {
	return !w.config.Eviction.Rotate && w.config.Eviction.Scoring.Queries != eviction.AllQueries
}

func (u *user) compute(step stepper, layer int, members []*sequence, growths []naive.Growth) error {
	growths = slices.Clone(growths)
	for i := range growths { // The layers that share choose their keys too.
		growths[i].Chooses = u.config.Layers[layer].SharesKV != nil && u.mayChoose()
	}
	output, err := naive.Attend(step, u.config.Layers, u.config.Type, layer, growths...)
	if err != nil {
		return err
	}
	return u.compareBits(layer, members, growths, output)
}
