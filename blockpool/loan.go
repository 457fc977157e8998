package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// loan lends published blocks to whoever saves them, one node at a time. The
// pool never waits for that: what is evicted before its turn is not saved.
type loan struct {
	offered chan<- struct{} // hears when there is something new; nil without a borrower
	waiting []*node
	swept   int   // length of waiting when repeats and the evicted were last taken out
	node    *node // of the last loan
	blocks  []*block
}

func (l *loan) offer(n *node) {
	if l.offered == nil || len(l.waiting) > 0 && l.waiting[len(l.waiting)-1] == n {
		return
	}
	if len(l.waiting) > 2*l.swept+64 { // A stalled disk must not make the list grow for ever.
		l.waiting = slices.DeleteFunc(l.waiting, func(n *node) bool {
			needless := n.waiting > 1 || !n.hasBlocks()
			if needless {
				n.waiting--
			}
			return needless
		})
		l.swept = len(l.waiting)
	}
	l.waiting, n.waiting, n.orphaned = append(l.waiting, n), n.waiting+1, false
	select {
	case l.offered <- struct{}{}:
	default:
	}
}

// lend takes the last loan back and makes the next.
func (p *Pool) lend(m *private.Borrow) *private.Lent {
	l := &p.loan
	for _, b := range l.blocks {
		if b.lent = false; b.refs == 0 && b.node == nil {
			p.free(b)
		}
	}
	if n := l.node; m.Orphan && !n.orphaned && n.parent.hasBlocks() {
		n.orphaned, n.parent.orphaned, n.waiting, n.parent.waiting = true, false, n.waiting+1, n.parent.waiting+1
		l.waiting = slices.Insert(l.waiting, 0, n.parent, n)
	}
	if m.Retry {
		l.waiting, l.node.orphaned = append(l.waiting, l.node), false
		l.node.waiting++
	}
	l.blocks = nil

	for !m.Nothing && len(l.waiting) > 0 {
		n := l.waiting[0]
		if l.waiting, n.waiting = l.waiting[1:], n.waiting-1; !n.hasBlocks() {
			continue
		}
		lent := &private.Lent{Place: n.place(), Parent: n.parent.digest(), Symbols: n.symbols, Memory: make([][]byte, len(n.copies))}
		for g, copies := range n.copies {
			if len(copies) > 0 {
				copies[0].lent, lent.Memory[g] = true, copies[0].page.memory
				l.blocks = append(l.blocks, copies[0])
			}
		}
		for _, e := range n.ends {
			lent.Ends = append(lent.Ends, e.slots)
		}
		lent.Root = private.SaltDigest(l.blocks[0].salt)
		l.node = n
		return lent
	}
	return &private.Lent{}
}
