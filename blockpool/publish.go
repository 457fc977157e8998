package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

func (p *Pool) publish(m *private.Publish) {
	a := p.accounts[m.Holder]
	logical := m.First
	for tokens := range slices.Chunk(m.Tokens, p.plan.BlockSize) {
		start := logical * p.plan.BlockSize
		n := p.index.child(a, logical, private.WithKeys(tokens, start, a.keys), kvNode)
		p.index.setPath(a, append(a.path[:logical], n))

		for _, table := range m.Tables {
			// A fork may have published as much of the same block, or more.
			if id := table[logical-m.First]; id != private.NoBlock && p.blocks[id].node.length() < len(tokens) {
				p.enter(p.blocks[id], n)
			}
		}
		for _, length := range m.Ends {
			if slots := length - start; slots > 0 && slots <= len(tokens) {
				p.markEnd(n, slots)
			}
		}
		logical++
	}
}

func (p *Pool) publishState(m *private.PublishState) {
	a := p.accounts[m.Holder]
	n := p.index.child(a, m.Logical, private.WithKeys(m.Tokens, m.Logical*p.plan.BlockSize, a.keys), checkpointNode)
	for _, id := range m.State {
		if b := p.blocks[id]; b.node == nil {
			p.enter(b, n)
		}
	}
	p.index.prune(n)
}

// enter adds a held block to a node, and frees the node's cached copy if nobody holds that.
func (p *Pool) enter(b *block, n *node) {
	p.index.attach(b, n)
	if cached := n.copies[b.group][0]; cached.refs == 0 {
		p.unqueue(cached)
		p.free(cached)
	}
	p.writeBack.add(n)
}
