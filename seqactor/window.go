package seqactor

import (
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

// prune lets go of the blocks behind each window, and reports whether one is left fragmented. It
// keeps what the last token saw, so that the next may repeat its position, or replace it.
func (s *sequence) prune() (fragmented bool) {
	var pruned byPriority
	_, next := runs.End(s.Runs)
	for g := range s.Tables {
		first := runs.IndexFrom(s.Runs, s.plan.Groups[g].FirstVisible(next-1)) / s.plan.BlockSize
		for logical := s.prunedBelow[g]; logical < first; logical++ {
			priority := s.priorityOf(g, logical)
			pruned[priority] = append(pruned[priority], takeOut(&s.Tables[g], logical))
		}
		s.prunedBelow[g] = max(s.prunedBelow[g], first)
		fragmented = fragmented || s.fragmented(g, first)
	}
	s.giveBackAll(&pruned)
	return fragmented
}

// fragmented reports whether a window that begins at a logical block holds more blocks than
// its size calls for, and would hold fewer without its holes.
func (s *sequence) fragmented(group, first int) bool {
	held := len(s.Tables[group].IDs) - first
	if held <= s.plan.Blocks(s.plan.Groups[group].MaxVisible(len(s.Tokens)))+1 {
		return false
	}
	_, window, _ := runs.Split(s.Runs, first*s.plan.BlockSize, len(s.Tokens))
	return s.plan.Blocks(runs.Count(window)) < held
}

// priorityOf returns the eviction priority of a block that a window has passed. It depends on whether
// a resume point or a periodic checkpoint needs the block.
func (s *sequence) priorityOf(group, logical int) private.Priority {
	start := logical * s.plan.BlockSize
	needsIt := func(length int) bool {
		return length > start && s.plan.Groups[group].FirstVisible(length) < start+s.plan.BlockSize
	}
	for _, length := range s.resumePoints {
		if needsIt(length) {
			return private.ResumePoint
		}
	}
	if nextMultiple := (start/s.plan.Interval + 1) * s.plan.Interval; needsIt(nextMultiple) {
		return private.Periodic
	}
	return private.Unneeded
}
