package blockpool

import (
	"iter"
	"maps"
	"slices"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// index is the prefix index: a tree of published blocks for each salt.
type index struct {
	groups    int
	blockSize int
	roots     map[string]*node
	ends      map[[32]byte]int           // how many nodes have an end with that digest
	watch     func(messages.PrefixEvent) // or nil
}

// child returns the node with exactly these tokens at a logical block of an account's path,
// adding it if need be.
func (x *index) child(a *account, logical int, tokens []private.KeyedToken, kind nodeKind) *node {
	if x.roots[a.salt] == nil {
		x.roots[a.salt] = &node{salt: a.salt}
	}
	parent := x.roots[a.salt]
	if logical > 0 {
		parent = a.path[logical-1]
	}
	return x.under(parent, tokens, kind)
}

func (x *index) under(parent *node, tokens []private.KeyedToken, kind nodeKind) *node {
	siblings := parent.below(kind)
	at, found := search(*siblings, tokens)
	if !found {
		*siblings = slices.Insert(*siblings, at, &node{
			parent: parent, kind: kind, depth: parent.depth + 1, tokens: tokens, copies: make([][]*block, x.groups),
		})
		x.report((*siblings)[at], true)
	}
	return (*siblings)[at]
}

// setPath replaces an account's path, and prunes the nodes that only the old path kept.
func (x *index) setPath(a *account, path []*node) {
	oldEnd := a.pathEnd
	a.path, a.pathEnd = path, nil
	if len(path) > 0 {
		a.pathEnd = path[len(path)-1]
		a.pathEnd.pathEnds++
	}
	if oldEnd != nil {
		oldEnd.pathEnds--
		x.prune(oldEnd)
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

// prune removes a node that leads to no block, and then each ancestor that is left empty.
func (x *index) prune(n *node) {
	for ; len(n.children)+len(n.checkpoints) == 0 && n.pathEnds == 0 && !n.hasBlocks(); n = n.parent {
		if n.parent == nil {
			delete(x.roots, n.salt)
			return
		}
		x.removeEnds(n)
		x.report(n, false)
		siblings := n.parent.below(n.kind)
		at, _ := search(*siblings, n.tokens)
		*siblings = slices.Delete(*siblings, at, at+1)
	}
}

// nodes yields every node but the roots, each after its parent.
func (x *index) nodes() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		stack := slices.Collect(maps.Values(x.roots))
		for len(stack) > 0 {
			n := stack[len(stack)-1]
			stack = append(append(stack[:len(stack)-1], n.children...), n.checkpoints...)
			if n.parent != nil && !yield(n) {
				return
			}
		}
	}
}

func (x *index) setWatch(watch func(messages.PrefixEvent)) {
	x.watch = watch
	for n := range x.nodes() {
		x.report(n, true)
	}
}

// report tells the watcher of a node that has been added or removed, if that is a full block's.
func (x *index) report(n *node, gained bool) {
	if x.watch != nil && n.kind == kvNode && len(n.tokens) == x.blockSize {
		x.watch(messages.PrefixEvent{Digest: n.digest(), Tokens: n.depth * x.blockSize, Gained: gained})
	}
}
