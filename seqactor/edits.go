package seqactor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

var (
	errNoRoPE = errors.New(
		"tokens cannot change position: the model has learned positions, or a layer declares no RoPE")
	errTooFar = fmt.Errorf("a position is beyond the highest, %d", attention.MaxPosition)
)

// edit is a change that has been checked, and not yet made. No edit touches block memory.
type edit struct {
	content     private.Content  // may share memory with the sequence's
	shares      []*private.Share // for the pool to credit the blocks that the edit adds
	from        int              // the first index that changes
	affected    int              // the count of tokens that it removes, moves or inserts
	bringsState bool             // it has the state that goes with its tokens
}

// planEdit returns the edit that a request asks for, or nil and why it is refused.
func (s *sequence) planEdit(request any) (*edit, error) {
	switch m := request.(type) {
	case *messages.Truncate:
		return s.truncate(m.Length)
	case *messages.Remove:
		return s.remove(m.Range)
	case *messages.Shift:
		return s.shift(m.Range, m.Delta)
	case *messages.Divide:
		return s.divide(m.Range, m.Divisor)
	}
	m := request.(*private.Paste)
	if len(m.Content.Runs) > 0 && (m.Placed || s.placedEnd() > 0) {
		return nil, errCopyOfPlaced
	}
	return s.paste(m.Content)
}

// apply makes an edit, unless it is nil, and returns how many tokens it affected.
func (s *sequence) apply(e *edit) int {
	if e == nil || e.affected == 0 {
		return 0
	}
	for _, share := range e.shares {
		s.tell(share)
	}
	s.forgetScores(e.from)
	oldLength, oldOwnFrom := len(s.Tokens), s.ownFrom
	s.Content = e.content
	s.giveBack(dropEmptyBlocks(&s.Content, s.plan.BlockSize), private.Normal)
	if len(s.Runs) == 0 {
		s.giveBack(slices.Clone(s.State.IDs), private.Normal)
		s.State = private.Table{}
	}
	s.published = min(s.published, s.Unedited)
	s.prompt.Remaining = 0 // What follows is no longer the prompt, so an eviction budget holds from here on.
	s.resetBookkeeping()

	length := len(s.Tokens)
	switch slots := length % s.plan.BlockSize; {
	case slots == 0:
	case s.Unedited == length && oldOwnFrom <= length && length < oldLength:
		s.ownFrom = oldOwnFrom // It has only dropped slots that nobody else saw.
	default:
		last := slices.Concat(blockIDs(s.Tables, length/s.plan.BlockSize, s.plan.Blocks(length))...)
		s.tell(&private.LimitSlots{Holder: s.holder, Blocks: slices.DeleteFunc(last, isNoBlock), Slots: slots})
	}
	return e.affected
}

// withRuns returns an edit that replaces the runs by parts. index is the first that changes.
func (s *sequence) withRuns(index, affected int, parts ...[]run) *edit {
	e := &edit{content: s.Content, from: index, affected: affected}
	e.content.Runs = runs.Join(parts...)
	e.content.Unedited = min(s.Unedited, index)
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
	if err := cmp.Or(s.checkState(e), s.checkPlaced(after.Runs), s.checkLength(runs.Count(after.Runs))); err != nil {
		return nil, err
	}
	_, next := runs.End(after.Runs)
	if next-1 > attention.MaxPosition {
		return nil, errTooFar
	}
	if g := runs.KeysMissing(s.plan, after, next); g >= 0 {
		nearest := s.nextWorkingPosition(after, next)
		return nil, &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: next, Nearest: nearest}
	}
	return e, nil
}

func (s *sequence) shift(positions messages.Range, delta int) (*edit, error) {
	// A delta beyond all positions does no more than this one, and could overflow.
	delta = min(max(delta, -attention.MaxPosition-1), attention.MaxPosition+1)
	return s.move(positions, func(r run) []run {
		dropped := min(max(-r.Position-delta, 0), r.Count)
		if dropped == r.Count {
			return nil
		}
		return []run{{
			Index: r.Index + dropped, Position: r.Position + dropped + delta, Count: r.Count - dropped,
			Shift: r.Shift + delta,
		}}
	})
}

func (s *sequence) divide(positions messages.Range, divisor int) (*edit, error) {
	if divisor < 1 {
		return nil, fmt.Errorf("cannot divide positions by %d: the divisor must be at least 1", divisor)
	}
	return s.move(positions, func(r run) (divided []run) {
		for i := range r.Count {
			old := r.Position + i
			position := old / divisor
			shift := r.Shift + position - old
			divided = append(divided, run{Index: r.Index + i, Position: position, Count: 1, Shift: shift})
		}
		return divided
	})
}

// move gives the tokens in a range other positions. Their keys stay as they are, and Run.Shift notes the difference.
func (s *sequence) move(positions messages.Range, moved func(run) []run) (*edit, error) {
	switch {
	case !s.plan.Shiftable:
		return nil, errNoRoPE
	case s.plan.Eviction.Rotate:
		return nil, messages.ErrRotated
	}
	from, to := runs.Indices(s.Runs, positions)
	before, inside, after := runs.Split(s.Runs, from, to)
	var elsewhere []run
	for _, r := range inside {
		elsewhere = append(elsewhere, moved(r)...)
	}
	if slices.Equal(runs.Join(elsewhere), inside) {
		from = len(s.Tokens) // Nothing changes, so all that was unedited still is.
	}
	return s.check(s.withRuns(from, runs.Count(inside), before, elsewhere, after))
}

// paste inserts other content where its positions belong. If that is inside a block, the block gets two
// entries in the table, one on each side of the insertion, so that nothing is copied.
func (s *sequence) paste(other *private.Content) (*edit, error) {
	if len(other.Runs) == 0 {
		return s.check(&edit{content: s.Content})
	}
	_, end := runs.End(other.Runs)
	span := messages.Range{From: other.Runs[0].Position, To: end}
	if own := s.count(span); own > 0 && s.step == nil {
		return nil, fmt.Errorf("the target has %d tokens of its own at the positions %d to %d that are copied, and %w",
			own, span.From, span.To-1, messages.ErrOrder)
	}

	blockSize := s.plan.BlockSize
	at := runs.IndexFrom(s.Runs, span.From)
	// In logical blocks: the tokens before the insertion end at headEnd, and those after it move from
	// tailStart to newTailStart.
	headEnd, tailStart := s.plan.Blocks(at), at/blockSize
	newTailStart := headEnd + s.plan.Blocks(len(other.Tokens))
	before, _, after := runs.Split(s.Runs, at, at)
	inserted := slices.Clone(other.Runs)
	for i := range inserted {
		inserted[i].Index += headEnd * blockSize
	}
	for i := range after {
		after[i].Index += (newTailStart - tailStart) * blockSize
	}
	e := s.withRuns(at, runs.Count(inserted), before, inserted, after)

	tokens := make([]int32, newTailStart*blockSize)
	copy(tokens, s.Tokens[:at])
	copy(tokens[headEnd*blockSize:], other.Tokens)
	e.content.Tokens = slices.Concat(tokens, s.Tokens[tailStart*blockSize:])
	e.content.Tables = make([]private.Table, len(s.Tables))
	for g, own := range s.Tables {
		e.content.Tables[g] = private.Table{
			IDs:    slices.Concat(own.IDs[:headEnd], other.Tables[g].IDs, own.IDs[tailStart:]),
			Memory: slices.Concat(own.Memory[:headEnd], other.Tables[g].Memory, own.Memory[tailStart:]),
		}
	}
	if len(s.Runs) == 0 {
		e.content.State, e.bringsState = other.State, true
	}
	e.shares = []*private.Share{
		{To: s.holder, Length: len(other.Tokens), Tables: allBlockIDs(other)},
		{To: s.holder, Length: blockSize, Tables: blockIDs(s.Tables, tailStart, headEnd)},
	}
	return s.check(e)
}
