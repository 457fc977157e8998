package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

// findableLength returns how many tokens a commit publishes: the full blocks, and a partial block up
// to its last resume point or the prompt's end.
func (s *sequence) findableLength() int {
	length := len(s.Tokens)
	findable := length / s.plan.BlockSize * s.plan.BlockSize
	for _, point := range s.resumePoints {
		if point <= length {
			findable = max(findable, point)
		}
	}
	if s.promptLength <= length {
		findable = max(findable, s.promptLength)
	}
	return findable
}

// publish offers the first tokens to the prefix cache, as far as they are unedited. It marks the
// prompt's end among them, and any other ends that are given.
func (s *sequence) publish(length int, ends ...int) {
	length = min(length, s.Unedited)
	if !s.plan.PrefixCache || length <= s.published {
		return
	}
	first := s.published / s.plan.BlockSize
	s.tell(&private.Publish{
		Holder: s.holder, First: first, Ends: append(ends, s.promptLength),
		Tokens: slices.Clone(s.Tokens[first*s.plan.BlockSize : length]),
		Tables: blockIDs(s.Tables, first, s.plan.Blocks(length)),
	})
	s.published = length
	s.ownFrom = max(s.ownFrom, length)
}

// publishState publishes state as the checkpoint at a length, if the tokens up to there are unedited.
func (s *sequence) publishState(length int, state private.Table) {
	if !s.plan.PrefixCache || length > s.Unedited || len(state.IDs) == 0 {
		return
	}
	s.publish(length)
	last := s.plan.Blocks(length) - 1
	tokens := slices.Clone(s.Tokens[last*s.plan.BlockSize : length])
	s.tell(&private.PublishState{Holder: s.holder, Logical: last, Tokens: tokens, State: state.IDs})
	if i := slices.Index(s.branches, length); i >= 0 {
		s.branches = slices.Delete(s.branches, i, i+1)
		s.markBranch(length, state)
	}
}

// checkpoint makes all that the sequence holds findable.
func (s *sequence) checkpoint() {
	var ends []int
	if s.Unedited == len(s.Tokens) && s.Unedited > s.promptLength {
		ends = []int{s.Unedited}
		s.published = min(s.published, s.Unedited-1) // The end goes to the pool with the last block.
	}
	s.published -= s.published % s.plan.BlockSize // Its last block may have left the index, to be written in place.
	s.publish(len(s.Tokens), ends...)
	s.publishState(len(s.Tokens), s.State)
	s.addResumePoint(len(s.Tokens))
}

// checkpointAsBranch is checkpoint at the caller's request, which says that other prompts will start here.
func (s *sequence) checkpointAsBranch() {
	s.addBranch(len(s.Tokens))
	s.checkpoint()
	s.markPassedBranches()
}

// publishAtClose publishes what a closing sequence holds. If it closes in mid-prompt, it publishes only
// up to the last length at which its granularity allows a hit.
func (s *sequence) publishAtClose() {
	length := len(s.Tokens)
	if floor := s.prompt.Granularity.Floor(length); length < s.promptLength && floor < length {
		s.publish(floor)
		return
	}
	s.checkpoint()
}

// planResumePoints notes where a new sequence's prompt is likely to be resumed.
func (s *sequence) planResumePoints(m *private.Matched) {
	reusable := s.plan.Reusable(s.promptLength)
	for _, length := range []int{reusable, m.Known, m.Length} {
		s.addResumePoint(length)
	}
	switch {
	case m.Diverged && m.Known == m.Length:
		s.markBranch(m.Length, s.State)
	case m.Diverged:
		s.addBranch(m.Known)
	case m.Known == 0 && len(s.plan.States) == 0:
		// A conversation's first prompt is mostly its system prompt. Where that ends is unknown,
		// so the prompt's last checkpoint serves as the branch point.
		if last := s.promptLength / s.plan.Interval * s.plan.Interval; last > 0 {
			s.addBranch(last)
		} else {
			s.addBranch(reusable)
		}
	}
}

// addResumePoint notes a length from which others are likely to resume.
func (s *sequence) addResumePoint(length int) {
	const remembered = 16 // Beyond this count the oldest passed point goes. Only windows still need those.
	if len(s.resumePoints) > remembered {
		passed := func(point int) bool { return point < len(s.Tokens) }
		if i := slices.IndexFunc(s.resumePoints, passed); i >= 0 {
			s.resumePoints = slices.Delete(s.resumePoints, i, i+1)
		}
	}
	if length := s.plan.LastResumable(&s.prompt, length); length > 0 && !slices.Contains(s.resumePoints, length) {
		s.resumePoints = append(s.resumePoints, length)
	}
}

// addBranch notes a resume point where prompts branch. The branch is recorded only for a model with
// windows or state: full attention keeps its blocks anyway.
func (s *sequence) addBranch(length int) {
	s.addResumePoint(length)
	prunes := func(g layout.Group) bool { return g.Drops() }
	forgets := len(s.plan.States) > 0 || slices.ContainsFunc(s.plan.Groups, prunes)
	length = s.plan.LastResumable(&s.prompt, length)
	if forgets && length > 0 && !slices.Contains(s.branches, length) {
		s.branches = append(s.branches, length)
	}
}

// markPassedBranches tells the pool of the branch points that the sequence has reached. With
// state, publishState has done so for those that got a checkpoint.
func (s *sequence) markPassedBranches() {
	passed := func(length int) bool { return length <= len(s.Tokens) }
	for _, length := range s.branches {
		if passed(length) && len(s.plan.States) == 0 {
			s.markBranch(length, private.Table{})
		}
	}
	s.branches = slices.DeleteFunc(s.branches, passed)
}

// markBranch tells the pool which window and state blocks are needed to resume at a length. It must
// run before the windows prune them.
func (s *sequence) markBranch(length int, state private.Table) {
	if length > s.published {
		return
	}
	blocks := slices.Clone(state.IDs)
	for g, table := range s.Tables {
		if s.plan.Groups[g].Drops() {
			first, end := s.plan.Needed(g, length)
			blocks = append(blocks, table.IDs[first:end]...)
		}
	}
	if len(blocks) > 0 && !slices.Contains(blocks, private.NoBlock) {
		s.tell(&private.MarkBranch{Holder: s.holder, Length: length, Blocks: blocks})
	}
}
