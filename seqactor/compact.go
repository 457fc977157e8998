package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

// compaction is a plan to move tokens into the holes before them.
type compaction struct {
	moves    []private.Move
	rewrites []private.Rewrite // Block is unset: compactionNeeds fills it in for each group
	runs     []run             // the sequence's runs after the moves
}

// planCompaction packs each stretch of logical blocks that no other sequence shares.
func (s *sequence) planCompaction(shared []bool) *compaction {
	c := &compaction{}
	for first, end := 0, 0; first < len(shared); first = end {
		end = first + 1
		for end < len(shared) && !shared[first] && !shared[end] && s.presentAlike(first, end) {
			end++
		}
		pieces := slices.Collect(runs.Pieces(s.Runs, first*s.plan.BlockSize, end*s.plan.BlockSize, s.plan.BlockSize))
		moves, packed := pack(pieces, first*s.plan.BlockSize, s.plan.BlockSize)
		packedEnd, _ := runs.End(packed)

		// Packing pays off if it frees a block, or frees slots in the last block for new tokens.
		pays := s.plan.Blocks(packedEnd) < end || end == len(shared) && packedEnd < len(s.Tokens)
		if pays && !shared[first] {
			c.add(moves, packedEnd, s.plan.BlockSize)
			pieces = packed
		}
		c.runs = append(c.runs, pieces...)
	}
	return c
}

// add adds the moves of a stretch whose packed tokens end at index end. It skips the blocks before the
// first that changes. Tokens that stay in that block get moves too, since the block may be copied on write.
func (c *compaction) add(moves []private.Move, end, blockSize int) {
	start := moves[slices.IndexFunc(moves, func(m private.Move) bool { return m.From != m.To })].To
	for logical := start / blockSize; logical*blockSize < end; logical++ {
		c.rewrites = append(c.rewrites, private.Rewrite{Logical: logical, Slot: max(start-logical*blockSize, 0)})
	}
	for _, move := range moves {
		if move.To/blockSize >= start/blockSize {
			c.moves = append(c.moves, move)
		}
	}
}

// presentAlike reports whether every group has both logical blocks or neither. Only then can tokens move
// between them.
func (s *sequence) presentAlike(a, b int) bool {
	differs := func(t private.Table) bool { return isNoBlock(t.IDs[a]) != isNoBlock(t.IDs[b]) }
	return !slices.ContainsFunc(s.Tables, differs)
}

// pack lays pieces end to end from an index on, cutting them where blocks end.
func pack(pieces []run, index, blockSize int) (moves []private.Move, packed []run) {
	for _, piece := range pieces {
		for done := 0; done < piece.Count; {
			n := min(piece.Count-done, blockSize-index%blockSize)
			moves = append(moves, private.Move{From: piece.Index + done, To: index, Count: n})
			packed = append(packed, run{Index: index, Position: piece.Position + done, Count: n, Shift: piece.Shift})
			index += n
			done += n
		}
	}
	return moves, packed
}

// describeCompaction returns the moves, tables and needs of a compaction, as copies for another goroutine.
func (s *sequence) describeCompaction(c *compaction) *private.CompactionPlan {
	if len(c.moves) == 0 {
		return &private.CompactionPlan{}
	}
	return &private.CompactionPlan{
		Moves: slices.Clone(c.moves), Tables: private.CloneTables(s.Tables), Needs: s.compactionNeeds(c),
	}
}

func (s *sequence) compactionNeeds(c *compaction) []private.Need {
	needs := make([]private.Need, len(s.Tables)+len(s.plan.States))
	for g, table := range s.Tables {
		for _, r := range c.rewrites {
			r.Block = table.IDs[r.Logical]
			if !isNoBlock(r.Block) {
				needs[g].Rewrites = append(needs[g].Rewrites, r)
			}
		}
	}
	return needs
}

// endCompaction takes the granted copies if the moves were made, and gives back what is left over.
func (s *sequence) endCompaction(c *compaction, m *private.EndCompaction) {
	var unused []private.BlockID
	needs := s.compactionNeeds(c)
	for g, grant := range m.Grants {
		for i, id := range grant.Copies.IDs {
			if m.Moved && !isNoBlock(id) {
				table := &s.Tables[g]
				logical := needs[g].Rewrites[i].Logical
				id, table.IDs[logical] = table.IDs[logical], id
				table.Memory[logical] = grant.Copies.Memory[i]
			}
			unused = append(unused, id)
		}
	}
	if m.Moved {
		s.forgetScores(c.moves[0].To)
		for _, move := range c.moves {
			copy(s.Tokens[move.To:], s.Tokens[move.From:][:move.Count])
		}
		s.Runs = c.runs
		unused = append(unused, dropEmptyBlocks(&s.Content, s.plan.BlockSize)...)
		overBudget := s.overBudget
		s.resetBookkeeping()
		s.overBudget = overBudget
	}
	s.giveBack(unused, private.Normal)
}
