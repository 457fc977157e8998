package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// A branch point is a length at which prompts diverge, such as the end of a system prompt. A sequence
// returns its window and state blocks long before its blocks of full attention, so LRU order would evict
// those of a branch point first. To prevent that, whenever an account makes blocks evictable, it renews
// the blocks of the branch points on its path: they become the most recently used.

// maxBranches is how many branch points an account renews. The first ones serve the most prompts.
const maxBranches = 3

// markBranch notes a branch point at the last full block before it.
func (p *Pool) markBranch(m *private.MarkBranch) {
	a := p.accounts[m.Holder]
	logical := m.Length/p.plan.BlockSize - 1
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
