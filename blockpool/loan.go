package blockpool

import (
	"slices"

	"github.com/quire/quire/messages"
)

// loan lends published blocks to whoever saves them, one node at a time. The
// pool never waits for that: what is evicted before its turn is not saved.
type loan struct {
	offered chan<- struct{} // hears when there is something new; nil without a borrower
	waiting []*node
	swept   int // length of waiting when the evicted were last taken out
	blocks  []*block
}

func (l *loan) offer(n *node) {
	if l.offered == nil || n.waiting {
		return
	}
	if len(l.waiting) > 2*l.swept { // A stalled disk must not make the list grow for ever.
		l.waiting = slices.DeleteFunc(l.waiting, func(n *node) bool {
			n.waiting = n.hasBlocks()
			return !n.waiting
		})
		l.swept = len(l.waiting)
	}
	l.waiting, n.waiting = append(l.waiting, n), true
	select {
	case l.offered <- struct{}{}:
	default:
	}
}

// lend takes the last loan back and makes the next.
func (p *Pool) lend(m *messages.Borrow) *messages.Lent {
	l := &p.loan
	for _, b := range l.blocks {
		if b.lent = false; b.refs == 0 && b.node == nil {
			p.free(b)
		}
	}
	l.blocks = nil

	for !m.Nothing && len(l.waiting) > 0 {
		n := l.waiting[0]
		if l.waiting, n.waiting = l.waiting[1:], false; !n.hasBlocks() {
			continue
		}
		lent := &messages.Lent{Place: n.place(), Parent: n.parent.digest(), Symbols: n.symbols, Memory: make([][]byte, len(n.copies))}
		for g, copies := range n.copies {
			if len(copies) > 0 {
				copies[0].lent, lent.Memory[g] = true, copies[0].page.memory
				l.blocks = append(l.blocks, copies[0])
			}
		}
		return lent
	}
	return &messages.Lent{}
}
