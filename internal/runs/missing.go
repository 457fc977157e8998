package runs

import (
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages/private"
)

// LastBlockMissing returns a group that has let go of the partial block in which the content
// ends, or else -1. The next token would have to skip to a new block, which changes the rounding.
func LastBlockMissing(plan *layout.Plan, c *private.Content) int {
	end, _ := End(c.Runs)
	return slices.IndexFunc(c.Tables, func(t private.Table) bool {
		return end%plan.BlockSize != 0 && t.IDs[end/plan.BlockSize] == private.NoBlock
	})
}

// KeysMissing returns a group that has pruned a key which a query at a position would see, or else
// -1. Evicted keys are not missed. Content that is unedited also needs its last block, and so does
// any under eviction with rotation, which takes slots for positions.
func KeysMissing(plan *layout.Plan, c *private.Content, position int) int {
	end, _ := End(c.Runs)
	if g := LastBlockMissing(plan, c); g >= 0 && (c.Unedited >= end || plan.Eviction.Rotate) {
		return g
	}
	for g, table := range c.Tables {
		if plan.Evicts(g) {
			// Under rotation, layers agree on a token's position only after all their evicted blocks.
			if plan.Eviction.Rotate && end > 0 && slices.Contains(table.IDs[end/plan.BlockSize:], private.NoBlock) {
				return g
			}
			continue
		}
		for r := range Within(c.Runs, IndexFrom(c.Runs, plan.Groups[g].FirstVisible(position)), end) {
			if slices.Contains(table.IDs[r.Index/plan.BlockSize:plan.Blocks(r.Index+r.Count)], private.NoBlock) {
				return g
			}
		}
	}
	return -1
}
