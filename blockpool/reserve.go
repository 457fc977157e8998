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
	inPlace bool // it needs no copy
}

func (r *rewrite) published() bool { return r.node != nil && len(r.node.tokens) > r.slot }

// reserve grants a whole step's needs, or none of them.
func (p *Pool) reserve(m *private.Reserve) (*private.Reserved, error) {
	if shortage := p.checkStateCap(m.Needs); shortage != nil { // First: freeing bytes would not help.
		return nil, shortage
	}
	need, rewrites := p.addUp(m)
	available := p.available()
	need = chooseInPlace(rewrites, need, available)
	if need > available {
		return nil, &messages.ShortageError{Need: need, Available: available, Budget: p.memory.budget}
	}

	needs, optional := p.addCheckpoints(m.Needs, available-need)
	p.evict(need + optional)
	grants, err := p.grant(m.Holders, needs, rewrites)
	if err != nil {
		return nil, err
	}
	for _, r := range rewrites {
		if r.inPlace {
			p.allowOverwrite(r)
		}
	}
	return &private.Reserved{Grants: grants}, nil
}

// checkFit reports whether reserve would succeed. Its Need counts no copy that could be avoided.
func (p *Pool) checkFit(m *private.Reserve) *messages.Fit {
	if shortage := p.checkStateCap(m.Needs); shortage != nil {
		return &messages.Fit{Need: shortage.Need, Available: shortage.Available, Group: shortage.Group}
	}
	need, rewrites := p.addUp(m)
	need = chooseInPlace(rewrites, need, 0)
	return &messages.Fit{Fits: need <= p.available(), Need: need, Available: p.available()}
}

// addUp returns the bytes that a reservation needs if every rewrite takes a copy, and the rewrites.
func (p *Pool) addUp(m *private.Reserve) (bytes int64, rewrites []rewrite) {
	for i, needs := range m.Needs {
		a := p.accounts[m.Holders[i]]
		for g, need := range needs {
			bytes += int64(need.Blocks+len(need.Rewrites)) * int64(p.groups[g].BlockBytes)
			for _, r := range need.Rewrites {
				// CheckFit does not lock the sequence, which may have returned the block since.
				if b := p.blocks[r.Block]; a != nil && a.holds[b] > 0 {
					rewrites = append(rewrites, rewrite{block: b, account: a, slot: r.Slot})
				}
			}
		}
	}
	return bytes, rewrites
}

// chooseInPlace marks the rewrites that need no copy, and returns what is still needed. Published
// slots never change, so a published block is copied. But if memory is too short for that, its slots
// leave the index instead, as any cached block would.
func chooseInPlace(rewrites []rewrite, need, available int64) int64 {
	taken := map[*block]bool{}
	choose := func(r *rewrite) {
		if !taken[r.block] && r.exclusive(r.account, r.slot) {
			taken[r.block] = true
			r.inPlace = true
			need -= r.bytes()
		}
	}
	for i := range rewrites {
		if !rewrites[i].published() {
			choose(&rewrites[i])
		}
	}
	for i := 0; i < len(rewrites) && need > available; i++ {
		if rewrites[i].published() && !rewrites[i].saving {
			choose(&rewrites[i])
		}
	}
	return need
}

// allowOverwrite lets the account write a block from the rewrite's slot on. Published slots before
// that stay in the index, as a pin may depend on them.
func (p *Pool) allowOverwrite(r rewrite) {
	r.setVisible(r.account, allSlots)
	if !r.published() {
		return
	}
	p.groups[r.group].Evictions++
	if r.slot == 0 {
		p.index.detach(r.block)
	} else {
		p.enter(r.block, p.index.under(r.node.parent, r.node.tokens[:r.slot], kvNode))
	}
}

// grant allocates the blocks. It fails only if the system refuses memory.
func (p *Pool) grant(
	holders []*private.Holder, needs [][]private.Need, rewrites []rewrite,
) (grants [][]private.Grant, err error) {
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
	grants = make([][]private.Grant, len(needs))
	for i, holder := range holders {
		grants[i] = make([]private.Grant, len(needs[i]))
		for g, need := range needs[i] {
			grant := &grants[i][g]
			a := p.accounts[holder]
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
			p.drop(a, blocks, private.Unneeded)
		}
	}
	return grants, err
}
