package blockpool

import "github.com/quire/quire/messages"

// tail is a partly filled block that an account asks to write from a slot on.
type tail struct {
	*block
	account *account
	slot    int
	grant   *messages.Grant
}

// exclusive reports whether no other account sees or writes the wanted slots.
func (t tail) exclusive() bool {
	return t.refs == 1 || t.shared <= t.slot && (t.writer == nil || t.writer == t.account)
}

func (t tail) published() bool { return t.node != nil && len(t.node.symbols) > t.slot }

// reserve grants a whole step's needs, or none of them.
func (p *Pool) reserve(m *messages.Reserve) (*messages.Reserved, error) {
	grants := make([][]messages.Grant, len(m.Holders))
	var tails []tail
	var need int64
	for i, needs := range m.Needs {
		grants[i] = make([]messages.Grant, len(needs))
		for g, n := range needs {
			grants[i][g].Copied = n.Slot > 0
			need += int64(blocksFor(n, grants[i][g])) * int64(p.plan.Groups[g].BlockBytes)
			if n.Slot > 0 {
				tails = append(tails, tail{p.blocks[n.Tail], p.accounts[m.Holders[i]], n.Slot, &grants[i][g]})
			}
		}
	}

	available := p.memory.free() + p.order.bytes
	inPlace, need := chooseInPlace(tails, need, available)
	if need > available {
		return nil, &messages.ShortageError{Need: need, Available: available, Budget: p.memory.budget}
	}
	for p.memory.free() < need {
		p.evict(p.order.oldest)
		p.evictedBlocks++
	}
	if err := p.fill(m, grants); err != nil {
		return nil, err
	}
	for _, t := range inPlace {
		if t.published() {
			p.index.detach(t.block)
			p.evictedBlocks++
		}
		t.writer, t.shared = t.account, min(t.shared, t.slot)
	}
	return &messages.Reserved{Grants: grants}, nil
}

// chooseInPlace finds the tails that need no copy, and returns what is still
// needed. Published slots never change, so a published tail is copied, unless
// memory is so short that it must leave the index as any cached block would.
func chooseInPlace(tails []tail, need, available int64) (map[*block]tail, int64) {
	chosen := map[*block]tail{}
	for _, published := range []bool{false, true} {
		for _, t := range tails {
			if _, taken := chosen[t.block]; taken || !t.exclusive() || t.published() != published {
				continue
			}
			if !published || need > available {
				chosen[t.block], t.grant.Copied = t, false
				need -= t.bytes()
			}
		}
	}
	return chosen, need
}

func blocksFor(need messages.Need, grant messages.Grant) int {
	if grant.Copied {
		return need.Blocks + 1
	}
	return need.Blocks
}

// fill allocates the granted blocks. It fails only if the system refuses memory.
func (p *Pool) fill(m *messages.Reserve, grants [][]messages.Grant) error {
	var fresh []*block
	for i, needs := range m.Needs {
		a := p.accounts[m.Holders[i]]
		for g, need := range needs {
			for range blocksFor(need, grants[i][g]) {
				b, err := p.allocate(g)
				if err != nil {
					for _, b := range fresh {
						p.drop(b.writer, []*block{b})
					}
					return err
				}
				b.writer, fresh = a, append(fresh, b)
				p.hold(a, b, 0)
				appendBlock(&grants[i][g].Table, b)
			}
		}
	}
	return nil
}

func (p *Pool) evict(b *block) {
	p.order.remove(b)
	p.free(b)
}
