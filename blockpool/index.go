package blockpool

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quire/quire/messages"
)

// index is a tree of published blocks for each salt. A node's children are
// sorted by their tokens, so the child that shares most with a prompt is a
// neighbour of the place where the prompt would go.
type index struct {
	groups int
	roots  map[string]*node
}

// node stands for one block's tokens after those of its ancestors.
type node struct {
	parent   *node
	children []*node
	depth    int    // 0 for a root
	salt     string // of a root
	symbols  []symbol
	// copies has each group's blocks with this content. Sequences that ran side
	// by side each hold their own; once nobody holds any, one at most is left.
	copies [][]*block
}

// place returns the node's place in a block table, or -1 without a node.
func (n *node) place() int {
	if n == nil {
		return -1
	}
	return n.depth - 1
}

// symbol is a token with the extra keys that cover it.
type symbol struct {
	token int32
	keys  string
}

func compareSymbols(a, b symbol) int {
	if a.token != b.token {
		return cmp.Compare(a.token, b.token)
	}
	return cmp.Compare(a.keys, b.keys)
}

// spell returns the symbols of tokens that begin at index first of a sequence.
func spell(tokens []int32, first int, keys []messages.Key) []symbol {
	symbols := make([]symbol, len(tokens))
	for i, token := range tokens {
		symbols[i].token = token
	}
	for _, key := range keys {
		from, to := max(key.From-first, 0), min(key.To-first, len(tokens))
		if from >= to {
			continue
		}
		// The length keeps "a" and "bc" apart from "ab" and "c".
		tagged := strconv.Itoa(len(key.Key)) + ":" + key.Key
		for i := from; i < to; i++ {
			symbols[i].keys += tagged
		}
	}
	return symbols
}

func (n *node) search(symbols []symbol) (at int, found bool) {
	return slices.BinarySearchFunc(n.children, symbols, func(child *node, symbols []symbol) int {
		return slices.CompareFunc(child.symbols, symbols, compareSymbols)
	})
}

// closest returns the child that shares the most leading symbols, and how many.
func (n *node) closest(symbols []symbol) (best *node, most int) {
	at, _ := n.search(symbols)
	for _, child := range n.children[max(at-1, 0):min(at+1, len(n.children))] {
		common := 0
		for common < min(len(symbols), len(child.symbols)) && symbols[common] == child.symbols[common] {
			common++
		}
		if common > most {
			best, most = child, common
		}
	}
	return best, most
}

func (x *index) root(salt string) *node {
	if x.roots[salt] == nil {
		x.roots[salt] = &node{salt: salt}
	}
	return x.roots[salt]
}

// child returns the child with exactly these symbols, adding it if need be.
func (x *index) child(parent *node, symbols []symbol) *node {
	at, found := parent.search(symbols)
	if !found {
		child := &node{parent: parent, depth: parent.depth + 1, symbols: symbols, copies: make([][]*block, x.groups)}
		parent.children = slices.Insert(parent.children, at, child)
	}
	return parent.children[at]
}

// attach moves a block to a node.
func (x *index) attach(b *block, n *node) {
	n.copies[b.group] = append(n.copies[b.group], b)
	x.detach(b)
	b.node = n
}

// detach takes a block out of the index, along with the nodes that it leaves empty.
func (x *index) detach(b *block) {
	n := b.node
	if n == nil {
		return
	}
	b.node = nil
	n.copies[b.group] = slices.DeleteFunc(n.copies[b.group], func(other *block) bool { return other == b })
	for ; n.empty(); n = n.parent {
		if n.parent == nil {
			delete(x.roots, n.salt)
			return
		}
		at, _ := n.parent.search(n.symbols)
		n.parent.children = slices.Delete(n.parent.children, at, at+1)
	}
}

func (n *node) empty() bool {
	return len(n.children) == 0 && !slices.ContainsFunc(n.copies, func(blocks []*block) bool { return len(blocks) > 0 })
}
