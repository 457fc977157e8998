package blockpool

import (
	"errors"

	"github.com/quire/quire/messages/private"
)

// A hit goes to another runtime one block at a time, as in write-back. Nothing is held meanwhile, so a slow
// receiver takes no memory from this runtime's sequences.

var errEvicted = errors.New("a block was evicted before it could be copied")

func (p *Pool) listHit(m *private.ListHit) *private.ListedHit {
	h, listed := p.lookUp(&m.Prompt), &private.ListedHit{}
	if h.Tokens <= m.Have {
		return listed
	}
	if n := h.checkpoint; n != nil {
		b := p.listBlock(m, n.parent, h.Tokens)
		for g := len(p.plan.Groups); g < len(p.groups); g++ {
			b.Memory[g] = n.copies[g][0].page.memory
		}
		listed.Blocks = append(listed.Blocks, b)
	}
	end := p.plan.Blocks(h.Tokens)
	for logical := m.Have / p.plan.BlockSize; logical < end && len(p.plan.Groups) > 0; logical++ {
		b := p.listBlock(m, h.path[logical].parent, h.Tokens)
		for g := range p.plan.Groups {
			// At the end of a chunk no block is needed, but the index would forget a prefix without any.
			if first, _ := p.plan.Needed(g, h.Tokens); logical < min(first, end-1) {
				continue
			}
			if found := p.blockUnder(h.path[logical].parent, b.Tokens, g); found != nil {
				b.Memory[g] = found.page.memory
			}
		}
		listed.Blocks = append(listed.Blocks, b)
	}
	return listed
}

// listBlock describes the logical block that follows a node in a hit of some length, as yet without memory.
func (p *Pool) listBlock(m *private.ListHit, parent *node, length int) private.ListedBlock {
	start := parent.depth * p.plan.BlockSize
	end := min(start+p.plan.BlockSize, length)
	b := private.ListedBlock{Under: parent, WriteBack: private.WriteBack{
		Logical: parent.depth, Root: private.SaltDigest(m.Prompt.Salt), Parent: parent.digest(),
		Tokens: private.WithKeys(m.Prompt.Tokens[start:end], start, m.Prompt.Keys),
		Memory: make([][]byte, len(p.groups)),
	}}
	if end == length && m.Prompt.Granularity.Floor(length) < length { // An earlier prompt's end has allowed it.
		b.Ends = []int{end - start}
	}
	return b
}

// blockUnder returns a group's block for the tokens that follow a node, or nil. One of keys and values may have more.
func (p *Pool) blockUnder(parent *node, tokens []private.KeyedToken, group int) *block {
	if group < len(p.plan.Groups) {
		if n, common := parent.closest(tokens, group); common == len(tokens) {
			return n.copies[group][0]
		}
	} else if at, found := search(parent.checkpoints, tokens); found && p.hasAllState(parent.checkpoints[at]) {
		return parent.checkpoints[at].copies[group][0]
	}
	return nil
}

func (p *Pool) lendListed(m *private.ListedBlock) (*private.WriteBack, error) {
	p.endWriteBack()
	lent := m.WriteBack
	lent.Memory = make([][]byte, len(m.Memory))
	for g, listed := range m.Memory {
		if listed == nil {
			continue
		}
		b := p.blockUnder(m.Under.(*node), m.Tokens, g)
		if b == nil {
			p.endWriteBack()
			return nil, errEvicted
		}
		lent.Memory[g] = p.writeBack.lend(b)
	}
	return &lent, nil
}
