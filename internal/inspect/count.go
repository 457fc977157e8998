package inspect

import (
	"context"
	"slices"

	"github.com/quire/quire/internal/core"
	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// CountTokens returns the tokens of all sequences.
func CountTokens(ctx context.Context, rt *core.Runtime) (messages.TokenCount, error) {
	sequences, err := inspectAll(ctx, rt)
	return countTokens(rt.Plan, sequences), err
}

func inspectAll(ctx context.Context, rt *core.Runtime) ([]*private.Inspected, error) {
	if err := rt.Check(ctx); err != nil {
		return nil, err
	}
	sequences, err := private.AskAll[private.Inspected](rt.Sequences(), &private.Inspect{})
	return slices.DeleteFunc(sequences, func(s *private.Inspected) bool { return s == nil }), err
}

// countTokens knows a token by its slot in the group that keeps tokens longest.
func countTokens(plan *layout.Plan, sequences []*private.Inspected) (count messages.TokenCount) {
	longest := 0
	for g, group := range plan.Groups {
		if group.MaxVisible(layout.Unbounded) > plan.Groups[longest].MaxVisible(layout.Unbounded) {
			longest = g
		}
	}
	blockSize, seen := plan.BlockSize, map[private.BlockID][]bool{}
	for _, s := range sequences {
		for piece := range runs.Pieces(s.Runs, 0, len(s.Tokens), blockSize) {
			id := private.NoBlock
			if len(plan.Groups) > 0 {
				id = s.Tables[longest].IDs[piece.Index/blockSize]
			}
			if id == private.NoBlock || seen[id] == nil {
				seen[id] = make([]bool, blockSize)
			}
			count.Total += piece.Count
			for slot := piece.Index % blockSize; slot < piece.Index%blockSize+piece.Count; slot++ {
				if !seen[id][slot] {
					seen[id][slot] = true
					count.Distinct++
				}
			}
		}
	}
	return count
}
