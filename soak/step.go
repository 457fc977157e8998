package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// step runs a batch that includes a sequence, and ends it in one of many ways.
func (u *user) step(first *sequence) error {
	members := slices.DeleteFunc(slices.Clone(u.sequences), func(s *sequence) bool { return s != first && u.chance(2) })
	var batch []actors.Input
	for _, s := range members {
		tokens := u.tokens([]int{1, 1, 1, 5, 20}[u.rng.IntN(5)])
		if len(s.todo) > 0 {
			tokens = s.todo[:min(len(s.todo), 1+u.rng.IntN(max(30, len(s.todo))))]
		}
		positions := u.positions(s, len(tokens))
		s.placed = s.placed || positions != nil
		batch = append(batch, actors.Input{Sequence: s.Sequence, Tokens: tokens, Positions: positions, Drafts: u.counts(len(tokens)), Checkpoints: u.counts(len(tokens))})
		u.did("input", s, tokens, positions)
	}

	if u.config.Eviction.Scoring.Queries == 0 && u.chance(8) {
		batch[0].Scored = 1 + u.rng.IntN(3)
	}

	err := u.drive(members, batch)
	if isShortage(err) {
		u.did("shortage")
		return u.end(first)
	} else if errors.Is(err, errAborted) {
		return u.compare(u.sequences...)
	} else if pruned, ok := errors.AsType[*messages.PrunedError](err); ok && pruned.Position == pruned.Nearest-1 {
		u.did("pruned") // Only repeating the last position can need what is gone.
		return nil
	}
	return err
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
	for position := s.model.Next() - 1; len(positions) < n; positions = append(positions, position) {
		position = max(position+strides[u.rng.IntN(4)], 0)
	}
	return positions
}

// counts now and then returns some counts of so many tokens.
func (u *user) counts(tokens int) (counts []int) {
	for u.chance(3) {
		counts = append(counts, 1+u.rng.IntN(tokens))
	}
	return counts
}

// drive takes a step to its end, and has the models follow what it commits.
func (u *user) drive(members []*sequence, batch []actors.Input) error {
	step, leave, err := u.begin(batch)
	if err != nil {
		return err
	}
	defer leave()
	defer u.takeLosses(step)
	defer step.Abort()
	growths, err := u.grow(step, members, batch)
	for layer := 0; err == nil && layer < len(u.config.Layers); layer++ {
		if err = u.disturb(step, members); err == nil {
			err = u.compute(step, layer, members, growths)
		}
		if err == nil {
			err = u.checkInsight(step, layer, members[0], batch[0])
		}
	}
	if err != nil {
		return err
	}

	keep := make([]int, len(batch))
	for i, input := range batch {
		if keep[i] = len(input.Tokens); u.chance(6) {
			if keep[i] = u.rng.IntN(keep[i] + 1); u.hasState() {
				keep[i] = append(input.Drafts, 0)[0]
			}
		}
	}
	u.did("commit", keep)
	if err := step.CommitFirst(keep); err != nil {
		return err
	}
	for i, s := range members {
		s.model, s.todo, s.awaited = growths[i].First(s.model.Len()+keep[i]), s.todo[min(keep[i], len(s.todo)):], max(s.awaited-keep[i], 0)
	}
	return nil
}

// grow returns the models with the step's tokens, and checks the positions of those.
func (u *user) grow(step stepper, members []*sequence, batch []actors.Input) (growths []naive.Growth, err error) {
	var positions []int
	for i, s := range members {
		if err := u.compareLosses(s); err != nil {
			return nil, err
		}
		g := naive.Growth{Sequence: s.model.With(batch[i].Tokens, batch[i].Positions...), New: len(batch[i].Tokens)}
		if g.Sparse = u.sparse() && !s.exact && s.awaited > 0; g.Sparse {
			u.events["sparse"]++
		}
		for _, token := range g.Tokens(messages.All())[s.model.Len():] {
			positions = append(positions, token.Position)
		}
		growths = append(growths, g)
	}
	if !u.config.Eviction.Rotate && !slices.Equal(positions, step.Positions()) {
		return nil, fmt.Errorf("the step has positions %v, and should have %v", step.Positions(), positions)
	}
	return growths, nil
}

func (u *user) compute(step stepper, layer int, members []*sequence, growths []naive.Growth) error {
	output, err := naive.Attend(step, u.config.Layers, u.config.Type, layer, growths...)
	if err != nil {
		return err
	}
	return u.compareBits(layer, members, growths, output)
}
