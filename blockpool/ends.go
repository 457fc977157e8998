package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// end marks the slot of a node after which a prompt or a sequence ended. A prompt with
// a messages.Granularity may resume there. It lasts as long as the node.
type end struct {
	slots  int
	digest [32]byte // of the prefix up to there
}

func (n *node) hasEnd(slots int) bool {
	return slices.ContainsFunc(n.ends, func(e end) bool { return e.slots == slots })
}

// markEnd marks an end after a node's first slots, and queues the node for write-back.
func (p *Pool) markEnd(n *node, slots int) {
	if !n.hasEnd(slots) {
		p.index.addEnd(n, slots)
		p.writeBack.add(n)
	}
}

func (x *index) addEnd(n *node, slots int) {
	digest := private.Digest(n.parent.digest(), n.tokens[:slots])
	n.ends = append(n.ends, end{slots, digest})
	x.ends[digest]++
}

// inheritEnds copies the ends that two nodes' common tokens cover, when a block moves between the nodes.
func (x *index) inheritEnds(from, to *node) {
	for _, e := range from.ends {
		if e.slots <= private.Common(from.tokens, to.tokens) && !to.hasEnd(e.slots) {
			x.addEnd(to, e.slots)
		}
	}
}

func (x *index) removeEnds(n *node) {
	for _, e := range n.ends {
		x.ends[e.digest]--
		if x.ends[e.digest] == 0 {
			delete(x.ends, e.digest)
		}
	}
	n.ends = nil
}

// coarsen shortens a hit until it ends where the prompt's granularity allows. Each try looks
// only at the tokens up to such a length, so that not even the choice of blocks depends on a
// partial match after it.
func (p *Pool) coarsen(prompt *messages.Prompt, exact hit) hit {
	prefixes := private.NewPrefixes(prompt, p.plan.BlockSize)
	for _, n := range exact.path[:min(exact.Matched/p.plan.BlockSize, len(exact.path))] {
		prefixes.Know(n.digest())
	}
	floor := func(length int) int {
		return p.plan.HitEnd(prompt, length, func(n int) bool { return p.index.ends[prefixes.Digest(n)] > 0 })
	}

	h := p.find(prompt, floor(exact.Matched))
	for length := floor(h.Tokens); length < h.Tokens; length = floor(h.Tokens) {
		shorter := p.find(prompt, length)
		shorter.Matched, shorter.Reason, shorter.Group = h.Matched, h.Reason, h.Group
		shorter.diverged = h.diverged
		h = shorter
	}
	// A caller can create an end by sending a guess as a prompt. The reason must not tell it that
	// another prompt continues from there.
	if prompt.Granularity.Floor(h.Matched) < h.Matched {
		h.diverged = false
		if h.Reason == messages.Diverged {
			h.Reason = messages.Exhausted
		}
	}
	return h
}
