package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Recurrent state is never written where it stands. A step writes the next into
// the spare blocks, and the two change places at the commit.

// planState names the counts of a step's tokens after which state is kept, and
// adds the blocks for them to the step's needs.
func (s *sequence) planState(step *private.Prepared, m *private.Prepare) {
	if len(s.plan.States) == 0 {
		return
	}
	step.State, step.Spare = s.State, s.spare
	step.Points = slices.Compact(slices.Sorted(slices.Values(append([]int{m.Tokens}, m.Drafts...))))
	need := private.Need{Blocks: len(step.Points) - min(len(s.spare.IDs), 1)}
	for _, length := range s.checkpointsWithin(step) {
		if after := length - step.Length; !slices.Contains(step.Points, after) {
			step.Points, need.Optional = append(step.Points, after), need.Optional+1
		}
	}
	if step.Needs == nil && need.Blocks+need.Optional > 0 {
		step.Needs = make([]private.Need, len(s.Tables))
	}
	for i := 0; step.Needs != nil && i < len(s.plan.States); i++ {
		step.Needs = append(step.Needs, need)
	}
}

// checkpointsWithin returns the lengths within a step that are worth resuming
// from, the best first: the landmarks, then the interval's multiples from the end.
func (s *sequence) checkpointsWithin(step *private.Prepared) (lengths []int) {
	first := step.Runs[0]
	if !s.plan.PrefixCache || s.Pristine < step.Length || step.Sparse || first.Position != 0 {
		return nil
	}
	lengths = slices.DeleteFunc(slices.Clone(s.landmarks), func(length int) bool { return length <= step.Length || length > first.Count })
	for length := first.Count / s.plan.Interval * s.plan.Interval; length > step.Length; length -= s.plan.Interval {
		lengths = append(lengths, length)
	}
	return lengths
}

// settleState takes the state after the tokens kept, which have been appended,
// and publishes the checkpoints among them.
func (s *sequence) settleState(step *private.Prepared, grants []private.Grant, kept int) {
	unused := map[private.Worth][]private.BlockID{}
	old, oldShown := s.State, s.stateShown
	s.spare = private.Table{}
	retire := func(state private.Table, length int, shown bool) {
		switch {
		case !shown && len(s.spare.IDs) == 0 && len(s.Runs) > 0:
			s.spare = state
		case slices.Contains(s.landmarks, length):
			unused[private.Landmark] = append(unused[private.Landmark], state.IDs...)
		default:
			unused[private.Inner] = append(unused[private.Inner], state.IDs...)
		}
	}
	for i, state := range step.StateBlocks(grants) {
		after := step.Points[i]
		length := step.Length + after
		shown := after <= kept && (length%s.plan.Interval == 0 || slices.Contains(s.landmarks, length)) && s.mark(length, state)
		if after == kept {
			s.State, s.stateShown = state, shown
			state, length, shown = old, step.Length, oldShown
		}
		retire(state, length, shown)
	}
	s.giveBackAll(unused)
}

// mark publishes state as the checkpoint after so many tokens, if they are pristine.
func (s *sequence) mark(length int, state private.Table) bool {
	if !s.plan.PrefixCache || length > s.Pristine || len(state.IDs) == 0 {
		return false
	}
	s.publish(length)
	place := s.plan.Blocks(length) - 1
	s.tell(&private.Mark{Holder: s.holder, Place: place, Tokens: slices.Clone(s.Tokens[place*s.plan.BlockSize : length]), State: state.IDs})
	return true
}

// checkpoint makes all that the sequence holds findable.
func (s *sequence) checkpoint() {
	var ends []int
	if s.Pristine == len(s.Tokens) && s.Pristine > s.promptLength {
		ends = []int{s.Pristine}
		s.published = min(s.published, s.Pristine-1) // The end goes to the pool with the last block.
	}
	s.published -= s.published % s.plan.BlockSize // Its last block may have left the index, to be written in place.
	s.publish(len(s.Tokens), ends...)
	s.stateShown = s.mark(len(s.Tokens), s.State) || s.stateShown
	s.addLandmark(len(s.Tokens))
}

// leave makes findable what a sequence holds at its close. Within its prompt that is only as much
// as its granularity lets anyone reuse.
func (s *sequence) leave() {
	length := len(s.Tokens)
	if floor := s.prompt.Granularity.Floor(length); length < s.promptLength && floor < length {
		s.publish(floor)
		return
	}
	s.checkpoint()
}

// addLandmark notes a length from which others are likely to resume.
func (s *sequence) addLandmark(length int) {
	const remembered = 16 // of those that it has passed, which only its windows still need
	if len(s.landmarks) > remembered {
		if passed := slices.IndexFunc(s.landmarks, func(landmark int) bool { return landmark < len(s.Tokens) }); passed >= 0 {
			s.landmarks = slices.Delete(s.landmarks, passed, passed+1)
		}
	}
	if length > 0 && !slices.Contains(s.landmarks, length) {
		s.landmarks = append(s.landmarks, length)
	}
}

// worth says whether a window's block at a place is needed to resume from a checkpoint.
func (s *sequence) worth(group, place int) private.Worth {
	first := place * s.plan.BlockSize
	needs := func(length int) bool {
		return length > first && s.plan.Groups[group].Horizon(length) < first+s.plan.BlockSize
	}
	if slices.ContainsFunc(s.landmarks, needs) {
		return private.Landmark
	} else if needs((first/s.plan.Interval + 1) * s.plan.Interval) {
		return private.Inner
	}
	return private.Spent
}

// checkState refuses an edit that changes which tokens the state has taken in,
// unless it leaves none or brings the state along.
func (s *sequence) checkState(e *edit) error {
	if len(s.plan.States) == 0 || e.followed || runs.Count(e.content.Runs) == runs.Count(s.Runs) || len(e.content.Runs) == 0 {
		return nil
	}
	return s.stateError(0)
}

// stateError refuses an edit from a position on.
func (s *sequence) stateError(position int) error {
	err := &messages.StateError{Layer: s.plan.States[0].Layers[0]}
	if _, end := runs.End(s.Runs); position > end-position {
		err.Nearest = end
	}
	return err
}
