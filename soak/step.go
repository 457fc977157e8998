package soak

import (
	"context"
	"errors"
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
			tokens = s.todo[:min(len(s.todo), 1+u.rng.IntN(30))]
		}
		positions := u.positions(s, len(tokens))
		batch = append(batch, actors.Input{Sequence: s.Sequence, Tokens: tokens, Positions: positions, Drafts: u.counts(len(tokens)), Checkpoints: u.counts(len(tokens))})
		u.did("input", s, tokens, positions)
	}

	ctx, cancel := context.WithCancel(u.ctx)
	defer cancel()
	if u.chance(10) {
		go cancel() // It lands anywhere in the step.
	}
	err := u.drive(ctx, members, batch)
	if isShortage(err) {
		u.did("shortage")
		return u.end(first)
	} else if errors.Is(err, context.Canceled) && u.ctx.Err() == nil {
		u.did("cancel")
		return nil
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
func (u *user) drive(ctx context.Context, members []*sequence, batch []actors.Input) error {
	step, err := u.rt.Begin(ctx, batch)
	if err != nil {
		return err
	}
	defer u.takeLosses(step)
	defer step.Abort()
	var growths []naive.Growth
	for i, s := range members {
		if err := u.compareLosses(s); err != nil {
			return err
		}
		growths = append(growths, naive.Growth{Sequence: s.model.With(batch[i].Tokens, batch[i].Positions...), New: len(batch[i].Tokens)})
	}
	for layer := range u.config.Layers {
		switch u.rng.IntN(60) {
		case 0:
			u.did("abort")
			return nil
		case 1:
			u.did("panic")
			return expectPanic(step.Parallel(5, func(int, int) { panic("planted") }))
		case 2:
			if err := u.end(members[0]); err != nil { // Its blocks are leased, so the rest must still be right.
				return err
			}
		}
		if _, err := naive.Attend(step, u.config.Layers, u.config.Type, layer, growths...); err != nil {
			return err
		}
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
		s.model, s.todo = growths[i].First(s.model.Len()+keep[i]), s.todo[min(keep[i], len(s.todo)):]
	}
	return nil
}

func expectPanic(err error) error {
	if _, ok := errors.AsType[*messages.PanicError](err); ok {
		return nil
	} else if err == nil {
		return errors.New("a task panicked, and its step went on")
	}
	return err
}
