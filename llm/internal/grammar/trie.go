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
type trie []trieNode

type trieNode struct {
	token int32  // the one that ends here, or noToken
	end   int32  // the index after the last descendant
	depth uint16 // bytes before this one
	byte  byte
}

const noToken = -1

func newTrie(texts []string, ids []int32) trie {
	slices.SortStableFunc(ids, func(x, y int32) int { return strings.Compare(texts[x], texts[y]) })
	var (
		nodes    trie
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
	return slices.Clip(nodes)
}
