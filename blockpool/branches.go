package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// A sequence gives up its window blocks and states as it goes on, long before its blocks of full
// attention. Those that it takes to resume at a branch point, such as the end of a system prompt, would
// thus be evicted first. So whenever an account makes blocks evictable, it renews those of the branch
// points on its path.

// maxBranches is how many branch points an account renews. The first ones serve the most prompts.
const maxBranches = 3

// markBranch notes a branch point at the last full block before it.
func (p *Pool) markBranch(m *private.MarkBranch) {
	a, logical := p.accounts[m.Holder], m.Length/p.plan.BlockSize-1
	if logical < 0 || logical >= len(a.path) {
		return
	}
	n := a.path[logical]
	n.branch = nil
	for _, id := range m.Blocks {
		n.branch = append(n.branch, p.blocks[id])
	}
	if len(a.branches) < maxBranches && !slices.Contains(a.branches, n) {
		a.branches = append(a.branches, n)
	}
}

// findBranches looks for the branch points on the path that still have all their blocks.
func (a *account) findBranches() {
	a.branches = nil
	for _, n := range a.path {
		if slices.ContainsFunc(n.branch, func(b *block) bool { return b.node == nil }) {
			n.branch = nil
		}
		if n.branch != nil && len(a.branches) < maxBranches {
			a.branches = append(a.branches, n)
		}
	}
}

// holdBranches has an account hold the evictable blocks of its branch points, and returns them.
func (p *Pool) holdBranches(a *account) (held []*block) {
	for _, n := range a.branches {
		for _, b := range n.branch {
			if b.evictable() {
				p.hold(a, b)
				held = append(held, b)
			}
		}
	}
	return held
}
