package seqactor

import (
	"slices"

	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages/private"
)

// compact plans a step that moves tokens into the holes before them. It leaves
// alone the places that are shared.
func (s *sequence) compact(shared []bool) *private.Prepared {
	step := &pendingStep{Prepared: &private.Prepared{Length: len(s.Tokens), Tables: s.Tables}}
	var rewrites []rewrite
	var all []private.Move
	var moved []private.Run
	blockSize := s.plan.BlockSize
	for first, end := 0, 0; first < len(shared); first = end {
		for end = first + 1; end < len(shared) && !shared[first] && !shared[end] && s.prunedAlike(first, end); {
			end++
		}
		pieces := slices.Collect(runs.Pieces(s.Runs, first*blockSize, end*blockSize, blockSize))
		moves, packed := pack(pieces, first*blockSize, blockSize)
		packedEnd, _ := runs.End(packed)

		// Packing pays if it frees a block, or slots at the end to append to.
		if pays := s.plan.Blocks(packedEnd) < end || end == len(shared) && packedEnd < len(s.Tokens); shared[first] || !pays {
			moved = append(moved, pieces...)
			continue
		}
		start := moves[slices.IndexFunc(moves, func(m private.Move) bool { return m.From != m.To })].To
		for place := start / blockSize; place < s.plan.Blocks(packedEnd); place++ {
			rewrites = append(rewrites, rewrite{place, max(start-place*blockSize, 0)})
		}
		all = append(all, slices.DeleteFunc(moves, func(m private.Move) bool { return m.To/blockSize < start/blockSize })...)
		moved = append(moved, packed...)
	}
	if len(rewrites) > 0 {
		s.forgetScores(all[0].To)
		step.Moves = s.inEveryGroup(all)
		step.Needs, step.moved = append(s.needs(0, rewrites), make([]private.Need, len(s.plan.States))...), runs.Join(moved)
	}
	s.step = step
	return step.Prepared
}

// prunedAlike reports whether the same groups have blocks at two places, so that tokens can move between them.
func (s *sequence) prunedAlike(place, other int) bool {
	return !slices.ContainsFunc(s.Tables, func(t private.Table) bool { return isNoBlock(t.IDs[place]) != isNoBlock(t.IDs[other]) })
}

// pack lays pieces end to end from an index on, cutting them where blocks end.
func pack(pieces []private.Run, index, blockSize int) (moves []private.Move, packed []private.Run) {
	for _, piece := range pieces {
		for done := 0; done < piece.Count; {
			n := min(piece.Count-done, blockSize-index%blockSize)
			moves = append(moves, private.Move{From: piece.Index + done, To: index, Count: n})
			packed = append(packed, private.Run{Index: index, Position: piece.Position + done, Count: n, Turn: piece.Turn})
			index, done = index+n, done+n
		}
	}
	return moves, packed
}
