package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// match opens an account that holds the longest cached prefix of a prompt.
func (p *Pool) match(m *private.Match) *private.Matched {
	a := p.open(m.Holder, m.Prompt.Salt, m.Prompt.Keys, m.Errand)
	hit := p.lookUp(&m.Prompt)
	p.index.follow(a, hit.path[:min(p.plan.Blocks(hit.Tokens), len(hit.path))])
	if place := len(a.path); hit.Tokens >= (place+1)*p.plan.BlockSize { // State alone leaves no node for its last block.
		p.index.follow(a, append(a.path, p.index.child(a, place, hit.checkpoint.symbols, false)))
	}

	counted := !m.Errand && !m.Again
	matched := &private.Matched{Length: hit.Tokens, Known: hit.Matched, Tables: make([]private.Table, len(p.plan.Groups))}
	take := func(table *private.Table, b *block) {
		if table.Append(b.id, b.page.memory); counted {
			p.groups[b.group].Hits++
		}
	}
	for g := range matched.Tables {
		first, _ := p.plan.Needs(g, hit.Tokens)
		for place, n := range a.path {
			switch {
			case place < first:
				matched.Tables[g].Append(private.NoBlock, nil)
			case len(n.copies[g]) == 0:
				take(&matched.Tables[g], hit.siblings[g].copies[g][0])
			default:
				take(&matched.Tables[g], n.copies[g][0])
			}
		}
		p.holdTable(a, matched.Tables[g].IDs, hit.Tokens)
	}
	for g := len(matched.Tables); hit.checkpoint != nil && g < len(p.groups); g++ {
		take(&matched.State, hit.checkpoint.copies[g][0])
		p.hold(a, hit.checkpoint.copies[g][0])
	}
	if counted {
		p.promptTokens += int64(len(m.Prompt.Tokens))
		p.reusedTokens += int64(hit.Tokens)
	}
	return matched
}

// hit is where a prompt can be resumed.
type hit struct {
	messages.Reuse
	path       []*node
	siblings   []*node // by group, of the last node if that has no block of the group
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
func (p *Pool) find(prompt *messages.Prompt, limit int) (h hit) {
	tokens, blockSize := prompt.Tokens[:limit], p.plan.BlockSize
	n, goesOn := p.index.roots[prompt.Salt], false
	for block := range slices.Chunk(tokens, blockSize) {
		if n == nil {
			break
		}
		child, common := n.closest(private.Spell(block, h.Matched, prompt.Keys), anyGroup)
		if goesOn = len(n.children) > 0; child != nil {
			n, h.path, h.Matched, goesOn = child, append(h.path, child), h.Matched+common, common < len(child.symbols)
		}
		if common < blockSize {
			break
		}
	}
	if n != nil && h.Matched%blockSize == 0 {
		goesOn = len(n.children) > 0
	}

	reach := h.Matched
	if len(p.plan.Groups) == 0 { // A checkpoint then needs no node for its last tokens.
		h.path = h.path[:reach/blockSize]
		reach = min(len(tokens), (len(h.path)+1)*blockSize)
	}
	var lacking int
	h.siblings = make([]*node, len(p.plan.Groups))
	h.Tokens, lacking = p.plan.Resumable(reach,
		func(group, place int) int {
			if len(h.path[place].copies[group]) > 0 {
				return blockSize
			}
			// A sibling that begins alike may still have its blocks.
			symbols := private.Spell(tokens[place*blockSize:min((place+1)*blockSize, len(tokens))], place*blockSize, prompt.Keys)
			sibling, common := h.path[place].parent.closest(symbols, group)
			h.siblings[group] = sibling
			return common
		},
		func(tokens int) (length int) {
			h.checkpoint, length = p.lastCheckpoint(prompt, h.path, tokens)
			return length
		})
	h.Matched = max(h.Matched, h.Tokens)
	switch {
	case h.Tokens == p.plan.Reusable(len(prompt.Tokens)):
		h.Reason = messages.LastToken
	case h.Tokens < h.Matched && lacking == len(p.plan.Groups):
		h.Reason = messages.NoState
	case h.Tokens < h.Matched:
		h.Reason, h.Group = messages.Evicted, p.groups[lacking].Name
	case goesOn:
		h.Reason = messages.Diverged
	default:
		h.Reason = messages.Exhausted
	}
	return h
}

func (p *Pool) publish(m *private.Publish) {
	a := p.accounts[m.Holder]
	for place, rest := m.First, m.Tokens; len(rest) > 0; place++ {
		tokens := rest[:min(len(rest), p.plan.BlockSize)]
		rest = rest[len(tokens):]
		n := p.index.child(a, place, private.Spell(tokens, place*p.plan.BlockSize, a.keys), false)
		p.index.follow(a, append(a.path[:place], n))

		for _, table := range m.Tables {
			// A fork's twin may have published as much of the same block, or more.
			if id := table[place-m.First]; id != private.NoBlock && p.blocks[id].node.length() < len(tokens) {
				p.enter(p.blocks[id], n)
			}
		}
		for _, length := range m.Ends {
			if slots := length - place*p.plan.BlockSize; slots > 0 && slots <= len(tokens) {
				p.markEnd(n, slots)
			}
		}
	}
}

// enter files a held block under a node, in place of a copy that nobody holds.
func (p *Pool) enter(b *block, n *node) {
	p.index.attach(b, n)
	if cached := n.copies[b.group][0]; cached.refs == 0 {
		p.unqueue(cached)
		p.free(cached)
	}
	p.loan.offer(n)
}
