package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

// index is a tree of published blocks for each salt. A node's children are
// sorted by their tokens, so the child that shares most with a prompt is a
// neighbour of the place where the prompt would go.
type index struct {
	groups int
	roots  map[string]*node
	ends   map[[32]byte]int // how many nodes have an end with that digest
}

// node stands for one block's tokens after those of its ancestors.
type node struct {
	parent      *node
	children    []*node
	checkpoints []*node // sorted likewise
	checkpoint  bool    // it is one: its blocks are state, and it has nothing below
	depth       int     // 0 for a root
	salt        string  // of a root
	symbols     []private.Symbol
	// copies has each group's blocks with this content. Sequences that ran side
	// by side each hold their own; once nobody holds any, one at most is left.
	copies [][]*block
	ends   []end

	pins     int       // accounts that will publish below it, which a window may have left without blocks
	waiting  int       // times, to be lent
	orphaned bool      // and has had its parent lent again already
	known    *[32]byte // its digest, once asked for
}

// place returns the node's place in a block table, or -1 without a node.
func (n *node) place() int {
	if n == nil {
		return -1
	}
	return n.depth - 1
}

// length returns the number of the node's tokens, or 0 without a node.
func (n *node) length() int {
	if n == nil {
		return 0
	}
	return len(n.symbols)
}

// digest identifies the prefix that ends with the node, across processes.
func (n *node) digest() [32]byte {
	var unknown []*node
	for at := n; at != nil && at.known == nil; at = at.parent {
		unknown = append(unknown, at)
	}
	for _, at := range slices.Backward(unknown) {
		if at.parent == nil {
			at.known = new(private.SaltDigest(at.salt))
		} else {
			at.known = new(private.Digest(*at.parent.known, at.symbols))
		}
	}
	return *n.known
}

func search(nodes []*node, symbols []private.Symbol) (at int, found bool) {
	return slices.BinarySearchFunc(nodes, symbols, func(child *node, symbols []private.Symbol) int {
		return private.Compare(child.symbols, symbols)
	})
}

const anyGroup = -1

// closest returns the child that shares the most leading symbols, and how many,
// among those with a block of a group, or of any. They share ever fewer with
// their distance from where the symbols would go.
func (n *node) closest(symbols []private.Symbol, group int) (best *node, most int) {
	at, _ := search(n.children, symbols)
	for _, side := range [...]struct{ from, step int }{{at, 1}, {at - 1, -1}} {
		for i := side.from; i >= 0 && i < len(n.children); i += side.step {
			common := private.Common(symbols, n.children[i].symbols)
			if common <= most {
				break
			} else if group == anyGroup || len(n.children[i].copies[group]) > 0 {
				best, most = n.children[i], common
			}
		}
	}
	return best, most
}

func complete(copies [][]*block) bool {
	return !slices.ContainsFunc(copies, func(blocks []*block) bool { return len(blocks) == 0 })
}

// child returns the node with exactly these symbols at a place of an account's
// path, adding it if need be.
func (x *index) child(a *account, place int, symbols []private.Symbol, checkpoint bool) *node {
	if x.roots[a.salt] == nil {
		x.roots[a.salt] = &node{salt: a.salt}
	}
	parent := x.roots[a.salt]
	if place > 0 {
		parent = a.path[place-1]
	}
	return x.under(parent, symbols, checkpoint)
}

func (x *index) under(parent *node, symbols []private.Symbol, checkpoint bool) *node {
	siblings := parent.below(checkpoint)
	at, found := search(*siblings, symbols)
	if !found {
		child := &node{parent: parent, checkpoint: checkpoint, depth: parent.depth + 1, symbols: symbols, copies: make([][]*block, x.groups)}
		*siblings = slices.Insert(*siblings, at, child)
	}
	return (*siblings)[at]
}

func (n *node) below(checkpoints bool) *[]*node {
	if checkpoints {
		return &n.checkpoints
	}
	return &n.children
}

// follow gives an account another path.
func (x *index) follow(a *account, path []*node) {
	pinned := a.pinned
	if a.path, a.pinned = path, nil; len(path) > 0 {
		a.pinned = path[len(path)-1]
		a.pinned.pins++
	}
	if pinned != nil {
		pinned.pins--
		x.prune(pinned)
	}
}

// attach moves a block to a node.
func (x *index) attach(b *block, n *node) {
	n.copies[b.group] = append(n.copies[b.group], b)
	if b.node != nil {
		x.inheritEnds(b.node, n)
	}
	x.detach(b)
	b.node = n
}

// detach takes a block out of the index.
func (x *index) detach(b *block) {
	if n := b.node; n != nil {
		b.node = nil
		n.copies[b.group] = slices.DeleteFunc(n.copies[b.group], func(other *block) bool { return other == b })
		x.prune(n)
	}
}

// prune removes a node that leads to no block, and the ancestors that it leaves so.
func (x *index) prune(n *node) {
	for ; len(n.children)+len(n.checkpoints) == 0 && n.pins == 0 && !n.hasBlocks(); n = n.parent {
		if n.parent == nil {
			delete(x.roots, n.salt)
			return
		}
		x.removeEnds(n)
		siblings := n.parent.below(n.checkpoint)
		at, _ := search(*siblings, n.symbols)
		*siblings = slices.Delete(*siblings, at, at+1)
	}
}

func (n *node) hasBlocks() bool {
	return slices.ContainsFunc(n.copies, func(blocks []*block) bool { return len(blocks) > 0 })
}
