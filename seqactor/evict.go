package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/scores"
	"github.com/quire/quire/messages/private"
)

// An evicted block leaves a placeholder, as a pruned one does, so tokens keep their indices and
// positions in every group, whichever blocks each has lost. Under rotation the keys stay stored for
// those positions too, and only a step's view shifts them over the gaps.

// evictingGroup is what a sequence knows of a group that may lose blocks.
type evictingGroup struct {
	held    []int // the logical blocks below scanned that it still has
	scanned int   // the count of logical blocks that held covers
	scores  scores.Accumulator
}

// held returns the logical blocks that a lossy group still has. It scans only new ones, so that a
// step costs no more as the sequence grows.
func (s *sequence) held(group int) []int {
	e := &s.evicting[group]
	ids := s.Tables[group].IDs
	for ; e.scanned < len(ids); e.scanned++ {
		if !isNoBlock(ids[e.scanned]) {
			e.held = append(e.held, e.scanned)
		}
	}
	return e.held
}

// slotsBefore returns how many slots a lossy group holds below an index.
func (s *sequence) slotsBefore(group, index int) int {
	blocks, found := slices.BinarySearch(s.held(group), index/s.plan.BlockSize)
	if found {
		return blocks*s.plan.BlockSize + index%s.plan.BlockSize
	}
	return blocks * s.plan.BlockSize
}

// evictedBefore returns how many blocks a lossy group has lost below a logical one.
func (s *sequence) evictedBefore(group, logical int) int {
	held, _ := slices.BinarySearch(s.held(group), logical)
	return min(logical, len(s.Tables[group].IDs)) - held
}

// closedPositions returns by how much rotation lowers the positions of new tokens. Under rotation all
// groups lose the same number of blocks.
func (s *sequence) closedPositions() int {
	if s.plan.Eviction.Rotate {
		for g := range s.plan.Evicting() {
			return s.evictedBefore(g, len(s.Tables[g].IDs)) * s.plan.BlockSize
		}
	}
	return 0
}

func (s *sequence) addScores(byGroup [][]float32, queries int) {
	for g, weights := range byGroup {
		if weights != nil {
			s.evicting[g].scores.Add(s.plan.Eviction.Scoring, weights, queries)
		}
	}
}

// forgetScores forgets the scores from an index on, where tokens are about to change.
func (s *sequence) forgetScores(index int) {
	for g := range s.plan.Evicting() {
		s.evicting[g].scores.Cut(s.slotsBefore(g, index))
	}
}

// exceedsBudget reports whether the policy must be asked to keep the sequence to its budget. The budget
// starts at the prompt's end. Once asked, the policy is not asked again until another block is full.
func (s *sequence) exceedsBudget() bool {
	if !s.plan.Eviction.Budgeted() || s.prompt.Exact || s.prompt.Remaining > 0 {
		return false
	}
	if s.evictedAt == len(s.Tokens)/s.plan.BlockSize {
		return false
	}
	for g := range s.plan.Evicting() {
		if s.slotsBefore(g, len(s.Tokens)) >= s.plan.Eviction.Max+s.plan.BlockSize {
			return true
		}
	}
	return false
}

// candidates returns a copy of what a policy chooses from.
func (s *sequence) candidates(shared []bool) *private.Candidates {
	c := &private.Candidates{
		Label: s.label(), Length: len(s.Tokens), Runs: slices.Clone(s.Runs), Shared: shared,
		Groups: make([]private.HeldBlocks, len(s.Tables)),
	}
	for g := range s.plan.Evicting() {
		held := &c.Groups[g]
		held.Logical = slices.Clone(s.held(g))
		for _, logical := range held.Logical {
			held.Memory = append(held.Memory, s.Tables[g].Memory[logical])
		}
		slots := len(held.Logical) * s.plan.BlockSize
		held.Scores, held.Queries = s.evicting[g].scores.Read(s.plan.Eviction.Scoring, slots)
	}
	return c
}

// evict gives up each group's victims. With nil victims the policy has not decided, and is asked again.
func (s *sequence) evict(victims [][]int) {
	if victims == nil {
		return
	}
	s.overBudget, s.evictedAt = false, len(s.Tokens)/s.plan.BlockSize
	var lost []private.BlockID
	for g, blocks := range victims {
		if len(blocks) > 0 {
			lost = append(lost, s.evictFrom(g, blocks)...)
			s.Unedited = min(s.Unedited, blocks[0]*s.plan.BlockSize)
		}
	}
	if len(lost) == 0 {
		return
	}
	if s.plan.Eviction.Rotate {
		s.Unedited = 0 // In a window even the keys before the first gap move.
	}
	s.published = min(s.published, s.Unedited)
	s.tell(&private.Return{Holder: s.holder, Blocks: lost, Lost: true})
}

func (s *sequence) evictFrom(group int, victims []int) (lost []private.BlockID) {
	table := &s.Tables[group]
	e := &s.evicting[group]
	ranks := make([]int, len(victims))
	for i, logical := range victims {
		ranks[i], _ = slices.BinarySearch(e.held, logical)
		lost = append(lost, takeOut(table, logical))
	}
	e.scores.Remove(ranks, s.plan.BlockSize)
	e.held = slices.DeleteFunc(e.held, func(logical int) bool { return isNoBlock(table.IDs[logical]) })
	return lost
}
