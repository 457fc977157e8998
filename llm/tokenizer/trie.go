package tokenizer

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
)

const (
	// maxPieceSize bounds the steps at each byte of a text, or of a piece whose merges are sought.
	// SentencePiece allows 512 characters.
	maxPieceSize  = 2048
	maxPieceTotal = 16 << 20 // Each byte may be a node in a trie.
)

// pieceTrie finds the tokens that a text starts with. Its nodes are numbered breadth first from the root, 0, so
// that the children of a node are neighbours.
type pieceTrie struct {
	labels   []byte  // by node: the byte that leads to it
	ids      []int32 // by node: the token that ends there, or none
	children []int32 // those of node n are from children[n] up to children[n+1]
	longest  int     // the bytes of the longest token
}

func newPieceTrie(vocab map[string]int32) (*pieceTrie, error) {
	t := &pieceTrie{labels: []byte{0}}
	pieces := slices.Sorted(maps.Keys(vocab))
	total := 0
	for _, piece := range pieces {
		if err := checkPieceSize(vocab[piece], piece); err != nil {
			return nil, err
		}
		t.longest = max(t.longest, len(piece))
		total += len(piece)
	}
	if total > maxPieceTotal {
		return nil, fmt.Errorf("the tokens together are past the limit of %d bytes", maxPieceTotal)
	}
	level := [][]string{pieces} // for each node at one depth, the pieces that pass through it
	for depth := 0; len(level) > 0; depth++ {
		var next [][]string
		for _, group := range level {
			id := int32(none)
			if len(group[0]) == depth {
				id = vocab[group[0]]
				group = group[1:]
			}
			t.ids = append(t.ids, id)
			t.children = append(t.children, int32(len(t.labels)))
			for len(group) > 0 {
				label := group[0][depth]
				size := 1
				for size < len(group) && group[size][depth] == label {
					size++
				}
				t.labels = append(t.labels, label)
				next = append(next, group[:size])
				group = group[size:]
			}
		}
		level = next
	}
	t.children = append(t.children, int32(len(t.labels)))
	return t, nil
}

func checkPieceSize(id int32, piece string) error {
	if len(piece) > maxPieceSize {
		return fmt.Errorf("token %d has %d bytes, past the limit of %d", id, len(piece), maxPieceSize)
	}
	return nil
}

// child returns the node that a byte leads to, or none.
func (t *pieceTrie) child(node int32, label byte) int32 {
	first := t.children[node]
	i := bytes.IndexByte(t.labels[first:t.children[node+1]], label)
	if i < 0 {
		return none
	}
	return first + int32(i)
}

// find returns the node that text leads to from the root, or none.
func (t *pieceTrie) find(text string) int32 {
	node := int32(0)
	for i := 0; i < len(text) && node != none; i++ {
		node = t.child(node, text[i])
	}
	return node
}

// prefixes visits, shortest first, the tokens that the start of text leads to from a node, which may be none.
func (t *pieceTrie) prefixes(node int32, text string, visit func(id int32, size int)) {
	for i := 0; i < len(text) && node != none; i++ {
		node = t.child(node, text[i])
		if node != none && t.ids[node] != none {
			visit(t.ids[node], i+1)
		}
	}
}
