package seqactor

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

func (s *sequence) truncate(length int) (*edit, error) {
	if have := runs.Count(s.Runs); length < 0 || length > have {
		return nil, fmt.Errorf("cannot truncate a sequence of %d tokens to %d", have, length)
	}
	at := runs.IndexAfter(s.Runs, length)
	_, position := runs.End(slices.Collect(runs.Within(s.Runs, 0, at)))
	e, err := s.removeIndices(at, len(s.Tokens), position)
	if pruned, ok := errors.AsType[*messages.PrunedError](err); ok {
		pruned.Nearest = s.count(messages.Range{To: pruned.Nearest})
	} else if state, ok := errors.AsType[*messages.StateError](err); ok {
		state.Nearest = s.count(messages.Range{To: state.Nearest})
	}
	return e, err
}

func (s *sequence) remove(positions messages.Range) (*edit, error) {
	from, to := runs.Indices(s.Runs, positions)
	return s.removeIndices(from, to, positions.From)
}

// removeIndices plans the removal of the indices [from, to). position is where the caller asked it to
// start; a refusal names the nearest position that works.
func (s *sequence) removeIndices(from, to, position int) (*edit, error) {
	before, inside, after := runs.Split(s.Runs, from, to)
	e, err := s.check(s.withRuns(from, runs.Count(inside), before, after))
	if err == nil && e.affected > 0 && len(after) == 0 {
		err = s.checkCut(&e.content)
	}
	if err == nil {
		return e, nil
	}
	if pruned, ok := errors.AsType[*messages.PrunedError](err); ok {
		pruned.Nearest = s.nearestCut(position)
	} else if _, ok := errors.AsType[*messages.StateError](err); ok {
		err = s.stateError(position)
	}
	return nil, err
}

// checkCut refuses to cut a sequence that has no holes inside a pruned block. The next token would skip
// to a new block and round differently, but removing a tail must change no bit. Evicted blocks are exempt,
// unless placed tokens are to follow.
func (s *sequence) checkCut(kept *private.Content) error {
	end, next := runs.End(kept.Runs)
	g := runs.LastBlockMissing(s.plan, kept)
	if g >= 0 && runs.Count(kept.Runs) == end && (!s.plan.Evicts(g) || end < s.placedEnd()) {
		return &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: next}
	}
	return nil
}

// nextWorkingPosition returns the lowest position from one on at which a query would miss no key.
func (s *sequence) nextWorkingPosition(c *private.Content, from int) int {
	works := func(further int) bool { return runs.KeysMissing(s.plan, c, from+further) < 0 }
	return from + sort.Search(attention.MaxPosition-from, works)
}

// nearestCut returns the position closest to a refused one from which the tail
// can be removed. Removing all always works, and so does removing nothing.
func (s *sequence) nearestCut(refused int) int {
	works := func(position int) bool {
		kept := s.Content
		kept.Runs = slices.Collect(runs.Within(s.Runs, 0, runs.IndexFrom(s.Runs, position)))
		_, next := runs.End(kept.Runs)
		return runs.KeysMissing(s.plan, &kept, next) < 0 && s.checkCut(&kept) == nil &&
			s.checkLength(runs.Count(kept.Runs)) == nil
	}
	_, end := runs.End(s.Runs)
	above := refused + sort.Search(end-refused, func(by int) bool { return works(refused + by) })
	below := refused - sort.Search(refused, func(by int) bool { return works(refused - by) })
	// Bisection steps over lone positions that work, such as the starts of chunks.
	const searched = 8192
	for by := 1; by <= min(above-refused, refused-below, searched); by++ {
		switch {
		case works(refused - by):
			return refused - by
		case works(refused + by):
			return refused + by
		}
	}
	if refused-below <= above-refused {
		return below
	}
	return above
}
