package blockpool

import (
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// match opens an account that holds the longest cached prefix of a prompt.
func (p *Pool) match(m *private.Match) *private.Matched {
	a := p.open(m.Holder, m.Prompt.Salt, m.Prompt.Keys, m.Purpose)
	h := p.lookUp(&m.Prompt)
	p.index.setPath(a, h.path[:min(p.plan.Blocks(h.Tokens), len(h.path))])
	if next := len(a.path); h.Tokens >= (next+1)*p.plan.BlockSize { // State alone leaves no node for its last block.
		p.index.setPath(a, append(a.path, p.index.child(a, next, h.checkpoint.tokens, kvNode)))
	}
	a.findBranches()

	matched := &private.Matched{Length: h.Tokens, Known: h.Matched, Diverged: h.diverged}
	matched.Tables, matched.State = p.blocksOf(&h)
	for _, table := range matched.Tables {
		p.holdTable(a, table.IDs, h.Tokens)
	}
	for _, id := range matched.State.IDs {
		p.hold(a, p.blocks[id])
	}
	if m.Purpose == private.NewSequence {
		p.promptTokens += int64(len(m.Prompt.Tokens))
		p.reusedTokens += int64(h.Tokens)
		p.countHit(&h)
		for b := range a.holds {
			p.groups[b.group].Hits++
		}
	}
	return matched
}

// peek returns what match would reuse, and the bytes that would still be available. It holds nothing.
func (p *Pool) peek(prompt *messages.Prompt) *private.Peeked {
	h := p.lookUp(prompt)
	peeked := &private.Peeked{Reuse: h.Reuse, Available: p.available(), StateFits: p.leastStateRoom() > 0}
	tables, _ := p.blocksOf(&h)
	for _, table := range tables {
		for _, id := range table.IDs[:h.Tokens/p.plan.BlockSize] {
			if id != private.NoBlock && p.blocks[id].evictable() {
				peeked.Available -= p.blocks[id].bytes()
			}
		}
	}
	return peeked
}

// blocksOf returns the blocks with which a sequence resumes from a hit.
func (p *Pool) blocksOf(h *hit) (tables []private.Table, state private.Table) {
	add := func(table *private.Table, n *node, group int) {
		table.Append(n.copies[group][0].id, n.copies[group][0].page.memory)
	}
	tables = make([]private.Table, len(p.plan.Groups))
	for g := range tables {
		first, end := p.plan.Needed(g, h.Tokens)
		for logical, n := range h.path[:end] {
			switch {
			case logical < first:
				tables[g].Append(private.NoBlock, nil)
			case len(n.copies[g]) == 0:
				add(&tables[g], h.siblings[g], g)
			default:
				add(&tables[g], n, g)
			}
		}
	}
	for g := len(tables); h.checkpoint != nil && g < len(p.groups); g++ {
		add(&state, h.checkpoint, g)
	}
	return tables, state
}
