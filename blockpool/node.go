package blockpool

import (
	"slices"

	"github.com/quire/quire/messages/private"
)

type nodeKind bool

const (
	kvNode nodeKind = false
	// A checkpointNode has the state after exactly its tokens. It is a leaf, below the node of the
	// last full block before those end.
	checkpointNode nodeKind = true
)

// node stands for one block's tokens after those of its ancestors. Its children are sorted by their
// tokens, so the child that shares most with a prompt is a neighbour of where the prompt would go.
type node struct {
	parent      *node
	children    []*node
	checkpoints []*node // sorted likewise
	kind        nodeKind
	depth       int    // 0 for a root
	salt        string // of a root
	tokens      []private.KeyedToken
	// copies has each group's blocks with this content. Sequences that ran side
	// by side each hold their own; once nobody holds any, one at most is left.
	copies [][]*block
	ends   []end
	branch []*block // what it takes to resume at a branch point within a block after the node

	pathEnds    int       // accounts that will publish below it, which a window may have left without blocks
	queued      int       // entries in the queue of write-back
	sentParent  bool      // write-back has gone back for its parent already
	knownDigest *[32]byte // once it has been asked for
}

// logical returns the node's logical block, or -1 without a node.
func (n *node) logical() int {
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
	return len(n.tokens)
}

func (n *node) hasBlocks() bool {
	return slices.ContainsFunc(n.copies, func(blocks []*block) bool { return len(blocks) > 0 })
}

func (n *node) below(kind nodeKind) *[]*node {
	if kind == checkpointNode {
		return &n.checkpoints
	}
	return &n.children
}

// digest identifies the prefix that ends with the node, across processes.
func (n *node) digest() [32]byte {
	var unknown []*node
	for at := n; at != nil && at.knownDigest == nil; at = at.parent {
		unknown = append(unknown, at)
	}
	for _, at := range slices.Backward(unknown) {
		if at.parent == nil {
			at.knownDigest = new(private.SaltDigest(at.salt))
		} else {
			at.knownDigest = new(private.Digest(*at.parent.knownDigest, at.tokens))
		}
	}
	return *n.knownDigest
}

func search(nodes []*node, tokens []private.KeyedToken) (at int, found bool) {
	return slices.BinarySearchFunc(nodes, tokens, func(child *node, tokens []private.KeyedToken) int {
		return private.Compare(child.tokens, tokens)
	})
}

const anyGroup = -1

// closest returns the child that shares the most leading tokens, and how many, among those with a
// block of a group, or of any. Children share ever fewer with their distance from where the tokens would go.
func (n *node) closest(tokens []private.KeyedToken, group int) (best *node, most int) {
	at, _ := search(n.children, tokens)
	for _, side := range [...]struct{ from, step int }{{at, 1}, {at - 1, -1}} {
		for i := side.from; i >= 0 && i < len(n.children); i += side.step {
			common := private.Common(tokens, n.children[i].tokens)
			if common <= most {
				break
			}
			if group == anyGroup || len(n.children[i].copies[group]) > 0 {
				best, most = n.children[i], common
			}
		}
	}
	return best, most
}
