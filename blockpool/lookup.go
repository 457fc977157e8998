package blockpool

import (
	"slices"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// hit is where a prompt can be resumed.
type hit struct {
	messages.Reuse
	diverged   bool // after Matched, the index continues with other tokens than the prompt
	path       []*node
	siblings   []*node // by group: a sibling that supplies the last block, if the last node has none
	checkpoint *node
}

// lookUp finds the longest prefix of a prompt that it may reuse.
func (p *Pool) lookUp(prompt *messages.Prompt) hit {
	if !p.plan.PrefixCache {
		return hit{Reuse: messages.Reuse{Reason: messages.Disabled}}
	}
	h := p.find(prompt, p.plan.Reusable(len(prompt.Tokens)))
	if prompt.Granularity.Multiple > 1 {
		return p.coarsen(prompt, h)
	}
	return h
}

// find returns the longest prefix, of at most limit tokens, from which every group can resume.
func (p *Pool) find(prompt *messages.Prompt, limit int) hit {
	h := p.walk(prompt, limit)
	blockSize := p.plan.BlockSize
	longest := h.Matched
	if len(p.plan.Groups) == 0 { // A checkpoint then needs no node for its last tokens.
		h.path = h.path[:longest/blockSize]
		longest = min(limit, (len(h.path)+1)*blockSize)
	}

	var lacking int
	h.siblings = make([]*node, len(p.plan.Groups))
	h.Tokens, lacking = p.plan.Resumable(prompt, longest, layout.Cached{
		Slots: func(group, logical int) (slots int) {
			if len(h.path[logical].copies[group]) > 0 {
				return blockSize
			}
			// A sibling with the same first tokens may still have its blocks.
			start := logical * blockSize
			tokens := private.WithKeys(prompt.Tokens[start:min(start+blockSize, limit)], start, prompt.Keys)
			h.siblings[group], slots = h.path[logical].parent.closest(tokens, group)
			return slots
		},
		LastCheckpoint: func(tokens int) (length int) {
			h.checkpoint, length = p.lastCheckpoint(prompt, h.path, tokens)
			return length
		},
	})
	h.Matched = max(h.Matched, h.Tokens)

	reusable := p.plan.Reusable(len(prompt.Tokens))
	h.diverged = h.diverged && h.Matched < reusable
	switch {
	case h.Tokens == p.plan.LastResumable(prompt, reusable):
		h.Reason = messages.LastToken
	case h.Tokens < h.Matched && lacking == len(p.plan.Groups):
		h.Reason = messages.NoState
	case h.Tokens < h.Matched && lacking >= 0:
		h.Reason, h.Group = messages.Evicted, p.groups[lacking].Name
	case h.diverged:
		h.Reason = messages.Diverged
	default:
		h.Reason = messages.Exhausted
	}
	return h
}

// walk follows a prompt's first tokens down the index, whether or not the nodes have blocks.
func (p *Pool) walk(prompt *messages.Prompt, limit int) (h hit) {
	n := p.index.roots[prompt.Salt]
	if n == nil {
		return h
	}
	for tokens := range slices.Chunk(prompt.Tokens[:limit], p.plan.BlockSize) {
		child, common := n.closest(private.WithKeys(tokens, h.Matched, prompt.Keys), anyGroup)
		if child == nil {
			break
		}
		n = child
		h.path = append(h.path, child)
		h.Matched += common
		if common < p.plan.BlockSize {
			h.diverged = common < len(child.tokens)
			return h
		}
	}
	h.diverged = len(n.children) > 0
	return h
}

// lastCheckpoint returns the latest checkpoint within a prompt's first tokens,
// whose full blocks are on the path, and its length.
func (p *Pool) lastCheckpoint(prompt *messages.Prompt, path []*node, length int) (*node, int) {
	for logical := p.plan.Blocks(length) - 1; logical >= 0; logical-- {
		parent := p.index.roots[prompt.Salt]
		start := logical * p.plan.BlockSize
		if logical > 0 {
			parent = path[logical-1]
		}
		if parent == nil || len(parent.checkpoints) == 0 {
			continue
		}
		tokens := private.WithKeys(prompt.Tokens[start:min(start+p.plan.BlockSize, length)], start, prompt.Keys)
		for ; len(tokens) > 0; tokens = tokens[:len(tokens)-1] {
			if at, found := search(parent.checkpoints, tokens); found && p.hasAllState(parent.checkpoints[at]) {
				return parent.checkpoints[at], start + len(tokens)
			}
		}
	}
	return nil, 0
}

func (p *Pool) hasAllState(checkpoint *node) bool {
	return !slices.ContainsFunc(checkpoint.copies[len(p.plan.Groups):], func(blocks []*block) bool {
		return len(blocks) == 0
	})
}
