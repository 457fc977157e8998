package blockpool

import (
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// rewrite is a block that an account asks to write from a slot on.
type rewrite struct {
	*block
	account *account
	slot    int
	inPlace bool
}

func (r *rewrite) published() bool { return r.node != nil && len(r.node.symbols) > r.slot }

// reserve grants a whole step's needs, or none of them.
func (p *Pool) reserve(m *private.Reserve) (*private.Reserved, error) {
	wanted, room, err := p.checkCap(m.Needs) // First, as no bytes would make up for it.
	if err != nil {
		return nil, err
	}
	var rewrites []rewrite
	var need int64
	for i, needs := range m.Needs {
		for g, n := range needs {
			need += int64(n.Blocks+len(n.Rewrites)) * int64(p.groups[g].BlockBytes)
			for _, r := range n.Rewrites {
				rewrites = append(rewrites, rewrite{block: p.blocks[r.Block], account: p.accounts[m.Holders[i]], slot: r.Slot})
			}
		}
	}

	available := p.available()
	if need = chooseInPlace(rewrites, need, available); need > available {
		return nil, &messages.ShortageError{Need: need, Available: available, Budget: p.memory.budget}
	}
	needs, optional := p.fitState(m.Needs, wanted, room, available-need)
	p.evict(need + optional)
	grants, err := p.grant(&private.Reserve{Holders: m.Holders, Needs: needs}, rewrites)
	if err != nil {
		return nil, err
	}
	for _, r := range rewrites {
		if !r.inPlace {
			continue
		}
		if r.see(r.account, 0); r.published() {
			p.withdraw(r.block, r.slot)
		}
	}
	return &private.Reserved{Grants: grants}, nil
}

// withdraw takes a block's slots from one on out of the index. Those before stay,
// as a pin may stand for them.
func (p *Pool) withdraw(b *block, slot int) {
	if p.groups[b.group].Evictions++; slot == 0 {
		p.index.detach(b)
	} else {
		p.enter(b, p.index.under(b.node.parent, b.node.symbols[:slot], false))
	}
}

// chooseInPlace marks the rewrites that need no copy, and returns what is still
// needed. Published slots never change, so a published block is copied, unless
// memory is so short that they must leave the index as any cached block would.
func chooseInPlace(rewrites []rewrite, need, available int64) int64 {
	taken := map[*block]bool{}
	for _, published := range []bool{false, true} {
		for i := range rewrites {
			r := &rewrites[i]
			if r.published() != published || published && need <= available {
				continue
			}
			if !taken[r.block] && (!r.lent || !published) && r.exclusive(r.account, r.slot) {
				taken[r.block], r.inPlace = true, true
				need -= r.bytes()
			}
		}
	}
	return need
}

// grant allocates the blocks. It fails only if the system refuses memory.
func (p *Pool) grant(m *private.Reserve, rewrites []rewrite) (grants [][]private.Grant, err error) {
	fresh := map[*account][]*block{}
	add := func(table *private.Table, a *account, group int) {
		var b *block
		if err == nil {
			b, err = p.allocate(group, a.salt)
		}
		if err == nil {
			p.hold(a, b)
			fresh[a] = append(fresh[a], b)
			table.Append(b.id, b.page.memory)
		}
	}
	grants = make([][]private.Grant, len(m.Needs))
	for i, needs := range m.Needs {
		grants[i] = make([]private.Grant, len(needs))
		for g, need := range needs {
			grant, a := &grants[i][g], p.accounts[m.Holders[i]]
			for range need.Rewrites {
				if rewrites[0].inPlace {
					grant.Copies.Append(private.NoBlock, nil)
				} else {
					add(&grant.Copies, a, g)
				}
				rewrites = rewrites[1:]
			}
			for range need.Blocks {
				add(&grant.Table, a, g)
			}
		}
	}
	if err != nil {
		for a, blocks := range fresh {
			p.drop(a, blocks, private.Spent)
		}
	}
	return grants, err
}
