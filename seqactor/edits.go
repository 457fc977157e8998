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

var (
	errImmovable = errors.New("tokens cannot change position: the model has learned positions, or a layer declares no RoPE")
	errTooFar    = fmt.Errorf("a position is beyond the highest, %d", attention.MaxPosition)
)

// edit is a change that has been checked, and not yet made.
type edit struct {
	content  private.Content // may share memory with the sequence's
	credit   []*private.Share
	from     int // the first index that changes
	affected int
	followed bool // it brings the state that goes with its tokens
}

// apply makes an edit and returns how many tokens it affected.
func (s *sequence) apply(e *edit, err error) (int, error) {
	if err != nil || e.affected == 0 {
		return 0, err
	}
	for _, share := range e.credit {
		s.tell(share)
	}
	s.forgetScores(e.from)
	before, unshared := len(s.Tokens), s.unshared
	s.Content = e.content
	s.giveBack(vacate(&s.Content, s.plan.BlockSize), private.Lasting)
	if s.stateShown = s.stateShown || e.followed; len(s.Runs) == 0 {
		s.giveBack(slices.Concat(s.State.IDs, s.spare.IDs), private.Lasting)
		s.State, s.spare, s.Gaps = private.Table{}, private.Table{}, nil
	}
	s.published = min(s.published, s.Pristine)
	s.distrust()

	length := len(s.Tokens)
	switch slots := length % s.plan.BlockSize; {
	case slots == 0:
	case s.Pristine == length && unshared <= length && length < before:
		s.unshared = unshared // It has only dropped slots that nobody else saw.
	default:
		last := slices.Concat(blockIDs(s.Tables, length/s.plan.BlockSize, s.plan.Blocks(length))...)
		s.tell(&private.Narrow{Holder: s.holder, Blocks: slices.DeleteFunc(last, isNoBlock), Slots: slots})
	}
	return e.affected, nil
}

// withRuns returns the edit that leaves other runs, which first differ at an index.
func (s *sequence) withRuns(index, affected int, parts ...[]private.Run) *edit {
	e := &edit{content: s.Content, from: index, affected: affected}
	e.content.Runs, e.content.Pristine = runs.Join(parts...), min(s.Pristine, index)
	return e
}

// check refuses an edit after which the sequence could not go on exactly.
func (s *sequence) check(e *edit) (*edit, error) {
	if s.step != nil {
		return nil, errInStep
	}
	after := &e.content
	if from, to, falls := runs.Fall(after.Runs); falls {
		return nil, fmt.Errorf("%w along a sequence, but %d would be followed by %d", messages.ErrOrder, from, to)
	}
	if s.plan.Eviction.Rotate && e.affected > 0 && runs.Count(after.Runs) > e.from {
		return nil, messages.ErrRotated
	}
	if err := s.checkState(e); err != nil {
		return nil, err
	}
	_, next := runs.End(after.Runs)
	if next-1 > attention.MaxPosition {
		return nil, errTooFar
	}
	if g := runs.Lacking(s.plan, after, next); g >= 0 {
		further := sort.Search(attention.MaxPosition-next, func(by int) bool { return runs.Lacking(s.plan, after, next+by) < 0 })
		return nil, &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: next, Nearest: next + further}
	}
	return e, nil
}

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

// removeIndices removes a range of indices that was asked for from a position on.
func (s *sequence) removeIndices(from, to, position int) (*edit, error) {
	before, inside, after := runs.Split(s.Runs, from, to)
	e, err := s.check(s.withRuns(from, runs.Count(inside), before, after))
	if err == nil && e.affected > 0 && len(after) == 0 {
		err = s.checkCut(&e.content)
	}
	if pruned, ok := errors.AsType[*messages.PrunedError](err); ok {
		pruned.Nearest = s.nearestCut(position)
	} else if _, ok := errors.AsType[*messages.StateError](err); ok {
		err = s.stateError(position)
	}
	return e, err
}

// checkCut refuses to leave a sequence without holes stranded, since removing a tail
// must keep every bit. Blocks that eviction took are exempt from that.
func (s *sequence) checkCut(kept *private.Content) error {
	end, next := runs.End(kept.Runs)
	if g := runs.Stranded(s.plan, kept); g >= 0 && runs.Count(kept.Runs) == end && !s.plan.Evicts(g) {
		return &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: next}
	}
	return nil
}

// nearestCut returns the position closest to a refused one from which the tail
// can be removed. Removing all always works, and so does removing nothing.
func (s *sequence) nearestCut(refused int) int {
	works := func(position int) bool {
		kept := s.Content
		kept.Runs = slices.Collect(runs.Within(s.Runs, 0, runs.IndexFrom(s.Runs, position)))
		_, next := runs.End(kept.Runs)
		return runs.Lacking(s.plan, &kept, next) < 0 && s.checkCut(&kept) == nil
	}
	_, end := runs.End(s.Runs)
	above := refused + sort.Search(end-refused, func(by int) bool { return works(refused + by) })
	below := refused - sort.Search(refused, func(by int) bool { return works(refused - by) })
	// Bisection steps over lone positions that work, such as the starts of chunks.
	const searched = 8192
	for by := 1; by <= min(above-refused, refused-below, searched); by++ {
		if works(refused - by) {
			return refused - by
		} else if works(refused + by) {
			return refused + by
		}
	}
	if refused-below <= above-refused {
		return below
	}
	return above
}

func (s *sequence) shift(positions messages.Range, delta int) (*edit, error) {
	delta = min(max(delta, -attention.MaxPosition-1), attention.MaxPosition+1) // Any further would overflow, to the same end.
	return s.move(positions, func(r private.Run) []private.Run {
		dropped := min(max(-r.Position-delta, 0), r.Count)
		if dropped == r.Count {
			return nil
		}
		return []private.Run{{Index: r.Index + dropped, Position: r.Position + dropped + delta, Count: r.Count - dropped, Turn: r.Turn + delta}}
	})
}

func (s *sequence) divide(positions messages.Range, divisor int) (*edit, error) {
	if divisor < 1 {
		return nil, fmt.Errorf("cannot divide positions by %d: the divisor must be at least 1", divisor)
	}
	return s.move(positions, func(r private.Run) (divided []private.Run) {
		for i := range r.Count {
			old := r.Position + i
			divided = append(divided, private.Run{Index: r.Index + i, Position: old / divisor, Count: 1, Turn: r.Turn + old/divisor - old})
		}
		return divided
	})
}

// move gives the tokens in a range other positions.
func (s *sequence) move(positions messages.Range, moved func(private.Run) []private.Run) (*edit, error) {
	if !s.plan.Movable {
		return nil, errImmovable
	} else if s.plan.Eviction.Rotate {
		return nil, messages.ErrRotated
	}
	from, to := runs.Indices(s.Runs, positions)
	before, inside, after := runs.Split(s.Runs, from, to)
	var elsewhere []private.Run
	for _, r := range inside {
		elsewhere = append(elsewhere, moved(r)...)
	}
	if slices.Equal(runs.Join(elsewhere), inside) {
		from = len(s.Tokens) // Nothing changes, so all that was pristine still is.
	}
	return s.check(s.withRuns(from, runs.Count(inside), before, elsewhere, after))
}

// paste inserts other content where its positions belong. The block in which
// that falls takes two places, one on each side, so nothing is copied.
func (s *sequence) paste(other *private.Content) (*edit, error) {
	if len(other.Runs) == 0 {
		return s.check(&edit{content: s.Content})
	}
	blockSize := s.plan.BlockSize
	at := runs.IndexFrom(s.Runs, other.Runs[0].Position+1)
	head, rest := s.plan.Blocks(at), at/blockSize
	before, _, after := runs.Split(s.Runs, at, at)

	inserted := slices.Clone(other.Runs)
	for i := range inserted {
		inserted[i].Index += head * blockSize
	}
	resumes := head + s.plan.Blocks(len(other.Tokens))
	for i := range after {
		after[i].Index += (resumes - rest) * blockSize
	}
	e := s.withRuns(at, runs.Count(inserted), before, inserted, after)

	e.content.Tokens = make([]int32, resumes*blockSize, resumes*blockSize+len(s.Tokens))
	copy(e.content.Tokens, s.Tokens[:at])
	copy(e.content.Tokens[head*blockSize:], other.Tokens)
	e.content.Tokens = append(e.content.Tokens, s.Tokens[rest*blockSize:]...)
	e.content.Tables = make([]private.Table, len(s.Tables))
	for g, own := range s.Tables {
		e.content.Tables[g] = private.Table{
			IDs:    slices.Concat(own.IDs[:head], other.Tables[g].IDs, own.IDs[rest:]),
			Memory: slices.Concat(own.Memory[:head], other.Tables[g].Memory, own.Memory[rest:]),
		}
	}
	if len(s.Runs) == 0 {
		e.content.State, e.followed = other.State, true
	}
	e.credit = []*private.Share{
		{To: s.holder, Length: len(other.Tokens), Tables: append(blockIDs(other.Tables, 0, resumes-head), other.State.IDs)},
		{To: s.holder, Length: blockSize, Tables: blockIDs(s.Tables, rest, head)},
	}
	return s.check(e)
}
