package blockpool

import (
	"cmp"
	"math"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// A prefix that several sequences have resumed from is worth most, by their number. Then come
// the prefixes that nothing continues, the most recently used first.

// sharedHits is the number of hits from which a prefix counts as shared. One hit is a chat's next turn.
const sharedHits = 2

func (p *Pool) countHit(h *hit) {
	if full := h.Tokens / p.plan.BlockSize; h.checkpoint != nil {
		h.checkpoint.hits++
	} else if full > 0 {
		h.path[full-1].hits++
	}
}

// valued is a node that a prompt can resume after.
type valued struct {
	*node
	shared int   // its hits, if it is shared
	used   int64 // Pool.clock at its last use
}

func (p *Pool) listValuable(m *private.ListValuable) *private.Valuable {
	all := p.resumePoints()
	slices.SortFunc(all, func(a, b valued) int {
		return cmp.Or(cmp.Compare(b.shared, a.shared), cmp.Compare(b.used, a.used))
	})
	answer, counted, room := &private.Valuable{}, map[*node]bool{}, m.Bytes
	for _, v := range all[:min(len(all), m.Count)] {
		var path []*node
		var bytes int64
		for n := v.node; n.parent != nil && !counted[n]; n = n.parent {
			path = append(path, n)
			bytes += n.bytes()
		}
		if bytes > room {
			continue
		}
		room -= bytes
		for _, n := range path {
			counted[n] = true
		}
		answer.Prompts = append(answer.Prompts, p.promptEndingAt(v.node))
	}
	return answer
}

// resumePoints returns the nodes that are shared, or that nothing continues. With state, those are checkpoints.
func (p *Pool) resumePoints() (points []valued) {
	kind := nodeKind(len(p.plan.States) > 0)
	for n := range p.index.nodes() {
		if n.kind != kind || !n.hasBlocks() {
			continue
		}
		if n.hits >= sharedHits {
			points = append(points, valued{n, n.hits, n.lastUse()})
		} else if len(n.children) == 0 {
			points = append(points, valued{n, 0, n.lastUse()})
		}
	}
	return points
}

func (n *node) lastUse() (clock int64) {
	for _, b := range slices.Concat(n.copies...) {
		if !b.evictable() {
			return math.MaxInt64
		}
		clock = max(clock, b.queuedAt)
	}
	return clock
}

// bytes returns the size of one copy of a node's blocks.
func (n *node) bytes() (bytes int64) {
	for _, copies := range n.copies {
		if len(copies) > 0 {
			bytes += copies[0].bytes()
		}
	}
	return bytes
}

// promptEndingAt returns a prompt whose hit ends with a node. Its granularity is such that an import
// marks an end there just if this index has one.
func (p *Pool) promptEndingAt(last *node) messages.Prompt {
	var blocks [][]private.KeyedToken
	root := last
	for ; root.parent != nil; root = root.parent {
		blocks = append(blocks, root.tokens)
	}
	slices.Reverse(blocks)
	prompt := messages.Prompt{Salt: root.salt, Granularity: messages.Granularity{Multiple: math.MaxInt32}}
	prompt.Tokens, prompt.Keys = private.WithoutKeys(slices.Concat(blocks...))
	length := len(prompt.Tokens)
	if p.index.ends[last.digest()] == 0 {
		prompt.Granularity.Boundaries = []int{length}
	}
	for p.plan.Reusable(len(prompt.Tokens)) < length { // A prompt's last tokens are never reused.
		prompt.Tokens = append(prompt.Tokens, 0)
	}
	return prompt
}
