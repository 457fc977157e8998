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
	branch []*block // the window and state blocks of a branch point at the end of this block, or in the next

	hits        int       // new sequences whose hit had this checkpoint, or else this as its last full block
	pathEnds    int       // accounts whose path ends here; they keep the node even if it has no blocks
	queued      int       // entries in the queue of write-back
	sentParent  bool      // write-back has already queued its parent again for it
	knownDigest *[32]byte // cached by digest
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

// closest returns the child that shares the most leading tokens with tokens, and that count. Unless group
// is anyGroup, the child must have a block of that group. The search goes outwards from where tokens would
// be inserted, since the count only falls with the distance.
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
