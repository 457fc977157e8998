package grammar

import (
	"math"
	"slices"
	"strings"
)

// maxTokenBytes lets a node's depth fit its field, with the quotes of a special token.
const maxTokenBytes = math.MaxUint16 - 2*len(specialQuote)

// trie has a node for each prefix of some tokens' texts, in preorder: a node's descendants follow
// it. Tokens with the same text each have a last node of their own.
type trie struct {
	nodes []trieNode
	// first has for each byte the index of the first node that begins with it or a higher one. Most masks
	// allow few first bytes, and this spares them a read from memory for each of the others.
	first [256 + 1]int32
}

type trieNode struct {
	token int32  // the one that ends here, or noToken
	end   int32  // the index after the last descendant
	depth uint16 // bytes before this one
	byte  byte
}

const noToken = -1

func newTrie(texts []string, ids []int32) *trie {
	slices.SortStableFunc(ids, func(x, y int32) int { return strings.Compare(texts[x], texts[y]) })
	var (
		nodes    []trieNode
		path     []int // the nodes of previous
		previous string
	)
	closeFrom := func(depth int) {
		for _, i := range path[depth:] {
			nodes[i].end = int32(len(nodes))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		text := texts[id]
		shared := 0
		for shared < min(len(previous), len(text)-1) && previous[shared] == text[shared] {
			shared++
		}
		closeFrom(shared)
		for depth := shared; depth < len(text); depth++ {
			path = append(path, len(nodes))
			nodes = append(nodes, trieNode{token: noToken, depth: uint16(depth), byte: text[depth]})
		}
		nodes[len(nodes)-1].token = id
		previous = text
	}
	closeFrom(0)
	t := &trie{nodes: slices.Clip(nodes)}
	i := int32(0)
	for c := range t.first {
		for int(i) < len(nodes) && int(nodes[i].byte) < c {
			i = nodes[i].end
		}
		t.first[c] = i
	}
	return t
}
