package seqactor

import (
	"fmt"
	"slices"

	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// pendingStep is what the sequence told the step that it is in.
type pendingStep struct {
	*private.Prepared
	// moved is the sequence's runs once the moves are made, if they differ.
	moved []private.Run
}

// rewrite is a place to be written from a slot on.
type rewrite struct{ place, slot int }

func (s *sequence) prepare(m *private.Prepare) (*private.Prepared, error) {
	if s.step != nil {
		return nil, errInStep
	}
	length := s.appendAt()
	fresh, err := s.place(length, m.Tokens, m.Positions)
	if err != nil {
		return nil, err
	}
	step := &pendingStep{Prepared: &private.Prepared{Length: length, Tables: s.Tables}}
	if newBlocks := s.plan.Blocks(length+m.Tokens) - s.plan.Blocks(length); s.Gaps != nil {
		s.closeGaps(step.Prepared, newBlocks)
		step.Runs, step.moved = runs.Join(s.Runs, fresh), slices.Clone(s.Runs)
	} else {
		step.Runs = runs.Join(s.planWrites(step, newBlocks), fresh)
	}
	for _, after := range m.Checkpoints {
		s.addLandmark(length + after)
	}
	s.planSight(step.Prepared, m.Tokens)
	s.planState(step.Prepared, m)
	s.step = step
	return step.Prepared, nil
}

// planWrites plans the copies on write and the turning of shifted keys, and
// returns the runs as those leave them.
func (s *sequence) planWrites(step *pendingStep, newBlocks int) []private.Run {
	length, blockSize := step.Length, s.plan.BlockSize

	// Shifts only note how far keys must turn, so that they add up exactly and need
	// no memory. The step that follows turns them, in blocks of the sequence's own.
	var rewrites []rewrite
	add := func(index int) {
		if last := len(rewrites) - 1; last < 0 || rewrites[last].place != index/blockSize {
			rewrites = append(rewrites, rewrite{index / blockSize, index % blockSize})
		}
	}
	rested := slices.Clone(s.Runs)
	for i, r := range s.Runs {
		if r.Turn != 0 {
			for piece := range runs.Pieces(s.Runs, r.Index, r.Index+r.Count, blockSize) {
				add(piece.Index)
			}
			rested[i].Turn, step.moved = 0, rested
		}
	}
	if length < s.unshared {
		add(length)
	}
	var moves []private.Move
	for _, w := range rewrites {
		for piece := range runs.Within(s.Runs, w.place*blockSize, (w.place+1)*blockSize) {
			moves = append(moves, private.Move{From: piece.Index, To: piece.Index, Count: piece.Count, Turn: piece.Turn})
		}
	}
	step.Moves, step.Needs = s.inEveryGroup(moves), s.needs(newBlocks, rewrites)
	return rested
}

func (s *sequence) inEveryGroup(moves []private.Move) [][]private.Move {
	if len(moves) == 0 {
		return nil
	}
	return slices.Repeat([][]private.Move{moves}, max(len(s.Tables), 1)) // State alone has token ids to move.
}

// appendAt returns the index for the next token: the next, unless an edit has left
// the sequence ending within a pruned block.
func (s *sequence) appendAt() int {
	place := len(s.Tokens) / s.plan.BlockSize
	if slices.ContainsFunc(s.Tables, func(t private.Table) bool { return place < len(t.IDs) && isNoBlock(t.IDs[place]) }) {
		return (place + 1) * s.plan.BlockSize
	}
	return len(s.Tokens)
}

// place returns the runs of the tokens to be appended.
func (s *sequence) place(index, tokens int, positions []int) (fresh []private.Run, err error) {
	_, next := runs.End(s.Runs)
	switch {
	case positions == nil:
		fresh = []private.Run{{Index: index, Position: next, Count: tokens}}
	case s.plan.Eviction.Rotate:
		return nil, messages.ErrRotated
	case len(positions) != tokens:
		return nil, fmt.Errorf("%d positions for %d tokens", len(positions), tokens)
	}
	least := max(next-1, 0)
	for i, position := range positions {
		if position > attention.MaxPosition {
			return nil, errTooFar
		} else if position < least {
			return nil, fmt.Errorf("new token %d has position %d, but %w: it must be at least %d", i, position, messages.ErrOrder, least)
		}
		fresh, least = append(fresh, private.Run{Index: index + i, Position: position, Count: 1}), position
	}
	if _, end := runs.End(fresh); end-1 > attention.MaxPosition {
		return nil, errTooFar
	}
	if first := fresh[0].Position; first < next { // Edits see to it that the next position works.
		if g := runs.Lacking(s.plan, &s.Content, first); g >= 0 {
			return nil, &messages.PrunedError{Layer: s.plan.Groups[g].Layers[0], Position: first, Nearest: next}
		}
	}
	return fresh, nil
}

func (s *sequence) needs(blocks int, rewrites []rewrite) []private.Need {
	if blocks == 0 && len(rewrites) == 0 {
		return nil
	}
	needs := make([]private.Need, len(s.Tables))
	for g, table := range s.Tables {
		needs[g].Blocks = blocks
		for _, w := range rewrites {
			if id := table.IDs[w.place]; !isNoBlock(id) {
				needs[g].Rewrites = append(needs[g].Rewrites, private.Rewrite{Place: w.place, Block: id, Slot: w.slot})
			}
		}
	}
	return needs
}

// settle ends a step. It takes the granted blocks that it now has tokens in, and
// returns the rest. Moves stand even after an abort: they change no content.
func (s *sequence) settle(m *private.Settle) {
	step, before := s.step, s.step.Length
	moved := m.Moved && step.moved != nil
	s.step = nil

	var unused []private.BlockID
	for g, grant := range m.Grants[:min(len(m.Grants), len(s.Tables))] {
		table := &s.Tables[g]
		for i, id := range grant.Copies.IDs {
			if place := step.Needs[g].Rewrites[i].Place; !isNoBlock(id) && (moved || len(m.Tokens) > 0) {
				id, table.IDs[place], table.Memory[place] = table.IDs[place], id, grant.Copies.Memory[i]
			}
			unused = append(unused, id)
		}
		taken := s.plan.Blocks(before+len(m.Tokens)) - s.plan.Blocks(before)
		table.IDs, table.Memory = append(table.IDs, grant.IDs[:taken]...), append(table.Memory, grant.Memory[:taken]...)
		unused = append(unused, grant.IDs[taken:]...)
	}

	if moved {
		s.Gaps = nil
	}
	switch {
	case len(m.Tokens) > 0:
		s.append(step.Prepared, m.Tokens)
		s.prune()
		for g, scores := range m.Scores {
			if scores != nil {
				s.survivors[g].tally.Add(s.plan.Eviction.Scoring, scores, step.Scored)
			}
		}
		s.holder.Overgrown.Store(s.overgrown())
	case m.Evict != nil:
		s.evict(m.Evict)
	case moved:
		for _, move := range step.TokenMoves() {
			copy(s.Tokens[move.To:], s.Tokens[move.From:][:move.Count])
		}
		s.Runs = step.moved
		unused = append(unused, vacate(&s.Content, s.plan.BlockSize)...)
		s.distrust()
	}
	if s.giveBack(unused, private.Lasting); len(step.Points) > 0 {
		s.settleState(step.Prepared, m.Grants, len(m.Tokens))
	}
}

func (s *sequence) append(step *private.Prepared, tokens []int32) {
	before := step.Length
	if skipped := before - len(s.Tokens); skipped > 0 {
		s.Tokens = append(s.Tokens, make([]int32, skipped)...)
		s.holder.Holed.Store(true)
	}
	s.Tokens, s.unshared = append(s.Tokens, tokens...), min(s.unshared, before)
	s.Runs = slices.AppendSeq(s.Runs[:0], runs.Within(step.Runs, 0, len(s.Tokens)))
	if s.awaited = max(s.awaited-len(tokens), 0); step.Sparse {
		s.tell(&private.CountSparse{Tokens: len(tokens)})
	} else if first := s.Runs[0]; s.Pristine == before && first.Index == 0 && first.Position == 0 {
		s.Pristine = first.Count
	}

	// Full blocks are published, and a partial one as far as anyone may resume within it.
	length := len(s.Tokens)
	findable := length / s.plan.BlockSize * s.plan.BlockSize
	for _, landmark := range s.landmarks {
		if landmark <= length {
			findable = max(findable, landmark)
		}
	}
	if s.promptLength <= length {
		findable = max(findable, s.promptLength)
	}
	s.publish(findable)
}

// prune lets go of the blocks behind each window. It keeps what the last token
// saw, so that the next may repeat its position, or take its place.
func (s *sequence) prune() {
	released := map[private.Worth][]private.BlockID{}
	_, next := runs.End(s.Runs)
	for g, table := range s.Tables {
		first := runs.IndexFrom(s.Runs, s.plan.Groups[g].Horizon(next-1)) / s.plan.BlockSize
		for place := &s.pruned[g]; *place < first; *place++ {
			worth := s.worth(g, *place)
			released[worth] = append(released[worth], table.IDs[*place])
			table.IDs[*place], table.Memory[*place] = private.NoBlock, nil
		}
		if s.bloated(g, first) {
			s.holder.Bloated.Store(true)
		}
	}
	s.giveBackAll(released)
}

// bloated reports whether a window that begins at a place holds more blocks than
// its size calls for, and would hold fewer without its holes.
func (s *sequence) bloated(group, first int) bool {
	held := len(s.Tables[group].IDs) - first
	if held <= s.plan.Blocks(s.plan.Groups[group].Reach(len(s.Tokens)))+1 {
		return false
	}
	_, window, _ := runs.Split(s.Runs, first*s.plan.BlockSize, len(s.Tokens))
	return s.plan.Blocks(runs.Count(window)) < held
}
