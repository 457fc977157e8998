package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
)

// match opens an account that holds the longest cached prefix of a prompt.
func (p *Pool) match(m *messages.Match) *messages.Matched {
	a := p.open(m.Holder, m.Prompt.Salt, m.Prompt.Keys, m.Errand)
	path, reuse := p.lookUp(&m.Prompt)
	p.index.follow(a, path[:p.plan.Blocks(reuse.Tokens)])

	tables := make([]messages.Table, len(p.groups))
	for g := range tables {
		first, _ := p.plan.Needs(g, reuse.Tokens)
		for place, n := range a.path {
			if place < first {
				tables[g].Append(messages.NoBlock, nil)
			} else {
				tables[g].Append(n.copies[g][0].id, n.copies[g][0].page.memory)
			}
		}
		if p.holdTable(a, tables[g].IDs, reuse.Tokens); !m.Errand {
			p.groups[g].Hits += int64(len(a.path) - first)
		}
	}
	if !m.Errand {
		p.promptTokens += int64(len(m.Prompt.Tokens))
		p.reusedTokens += int64(reuse.Tokens)
	}
	return &messages.Matched{Length: reuse.Tokens, Tables: tables}
}

// lookUp finds the longest prefix of a prompt from which every group can resume.
// The last token is never reused: it must yield logits.
func (p *Pool) lookUp(prompt *messages.Prompt) (path []*node, reuse messages.Reuse) {
	if !p.plan.PrefixCache {
		return nil, messages.Reuse{Reason: messages.Disabled}
	}
	tokens := prompt.Tokens[:max(len(prompt.Tokens)-1, 0)]
	n, goesOn := p.index.roots[prompt.Salt], false
	for block := range slices.Chunk(tokens, p.plan.BlockSize) {
		if n == nil {
			break
		}
		child, common := n.closest(messages.Spell(block, reuse.Matched, prompt.Keys))
		if goesOn = len(n.children) > 0; child != nil {
			n, path, reuse.Matched, goesOn = child, append(path, child), reuse.Matched+common, common < len(child.symbols)
		}
		if common < p.plan.BlockSize {
			break
		}
	}

	var lacking int
	reuse.Tokens, lacking = p.plan.Resumable(reuse.Matched, func(group, place int) bool { return len(path[place].copies[group]) > 0 })
	switch {
	case lacking >= 0:
		reuse.Reason, reuse.Group = messages.Evicted, p.groups[lacking].Name
	case reuse.Tokens == len(tokens):
		reuse.Reason = messages.LastToken
	case goesOn:
		reuse.Reason = messages.Diverged
	default:
		reuse.Reason = messages.Exhausted
	}
	return path, reuse
}

func (p *Pool) publish(m *messages.Publish) {
	a := p.accounts[m.Holder]
	for place, rest := m.First, m.Tokens; len(rest) > 0; place++ {
		tokens := rest[:min(len(rest), p.plan.BlockSize)]
		rest = rest[len(tokens):]
		n := p.index.child(a, place, messages.Spell(tokens, place*p.plan.BlockSize, a.keys))
		p.index.follow(a, append(a.path[:place], n))

		for _, table := range m.Tables {
			// A fork's twin may have published as much of the same block, or more.
			if id := table[place-m.First]; id != messages.NoBlock && p.blocks[id].node.length() < len(tokens) {
				p.enter(p.blocks[id], n)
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
