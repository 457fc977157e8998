package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// writeBack hands published blocks to whoever saves them, one node at a time. The pool never waits
// for that: a block that is evicted while it is queued is not saved.
type writeBack struct {
	wake   chan<- struct{} // signalled when a node is queued; nil if nobody saves
	queue  []*node
	pruned int      // the queue's length when repeats and evicted nodes were last taken out
	last   *node    // the node that was handed out last
	blocks []*block // of that node, while they are being copied
}

func (w *writeBack) add(n *node) {
	if w.wake == nil || len(w.queue) > 0 && w.queue[len(w.queue)-1] == n {
		return
	}
	if len(w.queue) > 2*w.pruned+64 { // A stalled disk must not make the queue grow for ever.
		w.prune()
	}
	w.push(n)
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *writeBack) push(n *node) {
	w.queue = append(w.queue, n)
	n.queued++
	n.sentParent = false
}

func (w *writeBack) prune() {
	kept := w.queue[:0]
	for _, n := range w.queue {
		if n.queued > 1 || !n.hasBlocks() {
			n.queued--
		} else {
			kept = append(kept, n)
		}
	}
	clear(w.queue[len(kept):])
	w.queue, w.pruned = kept, len(kept)
}

func (w *writeBack) retry() { w.push(w.last) }

// goBackForParent puts the last node's parent at the head of the queue, and the node after it. It
// does so once, or a parent that cannot be saved would be tried for ever.
func (w *writeBack) goBackForParent() {
	n := w.last
	if n.sentParent || !n.parent.hasBlocks() {
		return
	}
	n.sentParent, n.parent.sentParent = true, false
	n.queued++
	n.parent.queued++
	w.queue = slices.Insert(w.queue, 0, n.parent, n)
}

// pop returns the next node that still has blocks, or nil.
func (w *writeBack) pop() *node {
	for len(w.queue) > 0 {
		n := w.queue[0]
		w.queue = w.queue[1:]
		n.queued--
		if n.hasBlocks() {
			return n
		}
	}
	return nil
}

// lend keeps a block's memory from being reused until endWriteBack, and returns it.
func (w *writeBack) lend(b *block) []byte {
	b.saving = true
	w.blocks = append(w.blocks, b)
	return b.page.memory
}

func (p *Pool) nextWriteBack(m *private.NextWriteBack) *private.WriteBack {
	w := &p.writeBack
	p.endWriteBack()
	if m.ParentFirst {
		w.goBackForParent()
	}
	n := w.pop()
	if n == nil {
		return &private.WriteBack{}
	}

	w.last = n
	next := &private.WriteBack{
		Logical: n.logical(), Parent: n.parent.digest(), Tokens: n.tokens, Memory: make([][]byte, len(n.copies)),
	}
	for g, copies := range n.copies {
		if len(copies) > 0 {
			next.Memory[g] = w.lend(copies[0])
		}
	}
	for _, e := range n.ends {
		next.Ends = append(next.Ends, e.slots)
	}
	next.Root = private.SaltDigest(w.blocks[0].salt)
	return next
}

func (p *Pool) endWriteBack() {
	for _, b := range p.writeBack.blocks {
		b.saving = false
		if !b.inUse() {
			p.free(b)
		}
	}
	p.writeBack.blocks = nil
}
