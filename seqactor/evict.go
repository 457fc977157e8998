package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/tally"
	"github.com/quire/quire/messages/private"
)

// An evicted block leaves a placeholder, as a pruned one does, so tokens keep their
// indices and positions in every group whichever blocks each has lost. A step
// attends over the blocks that are left.

// survivors is what a lossy group holds of a sequence.
type survivors struct {
	places  []int // with a block, among those scanned
	scanned int
	tally   tally.Tally
}

// held returns the places at which a lossy group has a block. It scans only
// new ones, so that a step costs no more as the sequence grows.
func (s *sequence) held(group int) []int {
	v, ids := &s.survivors[group], s.Tables[group].IDs
	for ; v.scanned < len(ids); v.scanned++ {
		if !isNoBlock(ids[v.scanned]) {
			v.places = append(v.places, v.scanned)
		}
	}
	return slices.Clip(v.places)
}

// heldBefore returns how many slots a group holds below an index.
func (s *sequence) heldBefore(group, index int) int {
	blocks, found := slices.BinarySearch(s.held(group), index/s.plan.BlockSize)
	if found {
		return blocks*s.plan.BlockSize + index%s.plan.BlockSize
	}
	return blocks * s.plan.BlockSize
}

// forgetScores forgets those from an index on, where tokens are about to change.
func (s *sequence) forgetScores(index int) {
	for g := range s.plan.Evicting() {
		s.survivors[g].tally.Cut(s.heldBefore(g, index))
	}
}

// overgrown reports whether the policy must be asked to keep the sequence to its
// budget. What it has spared stays until another block is full.
func (s *sequence) overgrown() bool {
	if !s.plan.Eviction.Budgeted() || s.prompt.Exact || s.awaited > 0 || s.trimmedAt == len(s.Tokens)/s.plan.BlockSize {
		return false
	}
	for g := range s.plan.Evicting() {
		if s.heldBefore(g, len(s.Tokens)) >= s.plan.Eviction.Max+s.plan.BlockSize {
			return true
		}
	}
	return false
}

// survey starts a step that appends nothing, and may end in evictions.
func (s *sequence) survey(shared []bool) *private.Prepared {
	found := &private.Surveyed{Label: s.label(), Shared: shared, Groups: make([]private.Survivors, len(s.Tables))}
	for g := range s.plan.Evicting() {
		group := &found.Groups[g]
		group.Places = s.held(g)
		group.Scores, group.Queries = s.survivors[g].tally.Read(s.plan.Eviction.Scoring, len(group.Places)*s.plan.BlockSize)
	}
	s.step = &pendingStep{Prepared: &private.Prepared{Length: len(s.Tokens), Runs: s.Runs, Tables: s.Tables, Survey: found}}
	return s.step.Prepared
}

// evict gives up each group's blocks at some places, in rising order.
func (s *sequence) evict(victims [][]int) {
	s.holder.Overgrown.Store(false)
	s.trimmedAt = len(s.Tokens) / s.plan.BlockSize
	var lost []private.BlockID
	for g, places := range victims {
		if len(places) == 0 {
			continue
		}
		table, v := s.Tables[g], &s.survivors[g]
		ranks := make([]int, len(places))
		for i, place := range places {
			ranks[i], _ = slices.BinarySearch(v.places, place)
			lost, table.IDs[place], table.Memory[place] = append(lost, table.IDs[place]), private.NoBlock, nil
		}
		v.tally.Remove(ranks, s.plan.BlockSize)
		v.places = slices.DeleteFunc(slices.Clone(v.places), func(place int) bool { return isNoBlock(table.IDs[place]) })
		s.Pristine = min(s.Pristine, places[0]*s.plan.BlockSize)
	}
	if len(lost) == 0 {
		return
	}
	if s.plan.Eviction.Rotate {
		s.openGaps(victims)
	}
	s.published = min(s.published, s.Pristine)
	s.tell(&private.Return{Holder: s.holder, Blocks: lost, Lost: true})
}

// openGaps leaves the rotation to the next step, as a shift does.
func (s *sequence) openGaps(victims [][]int) {
	gaps := make([][]int, len(s.Tables))
	copy(gaps, s.Gaps)
	for g, places := range victims {
		gaps[g] = slices.Sorted(slices.Values(slices.Concat(gaps[g], places)))
	}
	s.Gaps, s.Pristine = gaps, 0 // In a window even the keys before the first gap turn.
}

// closeGaps plans the rotation. In an evicting group a block turns by the gaps before
// it. A window has lost nothing, and moves whole to stay in step with new tokens.
func (s *sequence) closeGaps(step *private.Prepared, newBlocks int) {
	blockSize, all := s.plan.BlockSize, 0
	for _, gaps := range s.Gaps {
		all = max(all, len(gaps))
	}
	step.Moves, step.Needs = make([][]private.Move, len(s.Tables)), make([]private.Need, len(s.Tables))
	for g, table := range s.Tables {
		first := s.pruned[g]
		if s.plan.Evicts(g) {
			first = s.Gaps[g][0]
		}
		step.Needs[g].Blocks = newBlocks
		for place := first; place < len(table.IDs); place++ {
			if isNoBlock(table.IDs[place]) {
				continue
			}
			gaps, index := all, place*blockSize
			if s.plan.Evicts(g) {
				gaps, _ = slices.BinarySearch(s.Gaps[g], place)
			}
			step.Needs[g].Rewrites = append(step.Needs[g].Rewrites, private.Rewrite{Place: place, Block: table.IDs[place]})
			step.Moves[g] = append(step.Moves[g], private.Move{From: index, To: index, Count: min(blockSize, len(s.Tokens)-index), Turn: -gaps * blockSize})
		}
	}
}
