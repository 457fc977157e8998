package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
)

// match opens an account that holds the longest prefix of the prompt from which
// every group can resume. The last token is never reused: it must yield logits.
func (p *Pool) match(m *messages.Match) *messages.Matched {
	a := p.open(m.Holder, m.Prompt.Salt, m.Prompt.Keys)
	path, length := p.walk(a, m.Prompt.Tokens[:max(len(m.Prompt.Tokens)-1, 0)])
	length = p.resumable(path, length)
	a.path = path[:p.plan.Blocks(length)]

	tables := make([]messages.Table, len(p.plan.Groups))
	for g := range tables {
		for place, n := range a.path {
			p.hold(a, n.copies[g][0], p.slots(length, place))
			appendBlock(&tables[g], n.copies[g][0])
		}
	}
	p.promptTokens += int64(len(m.Prompt.Tokens))
	p.reusedTokens += int64(length)
	return &messages.Matched{Length: length, Tables: tables}
}

// walk follows tokens down the index to where they diverge.
func (p *Pool) walk(a *account, tokens []int32) (path []*node, length int) {
	n := p.index.roots[a.salt]
	for block := range slices.Chunk(tokens, p.plan.BlockSize) {
		if n == nil {
			break
		}
		var common int
		if n, common = n.closest(spell(block, length, a.keys)); n != nil {
			path, length = append(path, n), length+common
		}
		if common < p.plan.BlockSize {
			break
		}
	}
	return path, length
}

// resumable shortens a match until every group has the blocks that it needs.
func (p *Pool) resumable(path []*node, length int) int {
	for g := 0; g < len(p.plan.Groups); g++ {
		first, end := p.plan.Groups[g].Needs(length)
		if gap := slices.IndexFunc(path[first:end], func(n *node) bool { return len(n.copies[g]) == 0 }); gap >= 0 {
			length, g = (first+gap)*p.plan.BlockSize, -1 // The earlier groups must agree again.
		}
	}
	return length
}

func (p *Pool) publish(m *messages.Publish) {
	a := p.accounts[m.Holder]
	a.path = a.path[:m.First]
	for tokens := range slices.Chunk(m.Tokens, p.plan.BlockSize) {
		place := len(a.path)
		var parent *node
		if place > 0 {
			parent = a.path[place-1]
		} else {
			parent = p.index.root(a.salt)
		}
		// A fork's twin may have published more of the same block.
		var n *node
		for _, table := range m.Tables {
			b := p.blocks[table[place-m.First]]
			if b.node != nil && len(b.node.symbols) >= len(tokens) {
				continue
			}
			if n == nil {
				n = p.index.child(parent, spell(tokens, place*p.plan.BlockSize, a.keys))
			}
			p.enter(b, n)
		}
		if n == nil {
			n = p.blocks[m.Tables[0][place-m.First]].node
		}
		a.path = append(a.path, n)
	}
}

// enter files a held block under a node, in place of a copy that nobody holds.
func (p *Pool) enter(b *block, n *node) {
	p.index.attach(b, n)
	if cached := n.copies[b.group][0]; cached.refs == 0 {
		p.evict(cached)
	}
}
