package tokenizer

import (
	"errors"
	"unicode/utf8"
)

// wordPiece is BERT's model: it takes the longest token that fits, from left to right.
type wordPiece struct {
	trie         *pieceTrie
	continuation int32 // the node of the prefix, such as "##"
	unk          int32
	maxWordChars int
}

func newWordPiece(m *model) (wordEncoder, error) {
	unk, err := m.unkID()
	if err != nil {
		return nil, err
	}
	if unk == none {
		return nil, errors.New("unk_token is missing")
	}
	trie, err := newPieceTrie(m.vocab)
	if err != nil {
		return nil, err
	}
	w := &wordPiece{trie, trie.find(m.prefix), unk, m.maxWordChars}
	return func(out *output) func(span) {
		return func(word span) { w.addWord(out, word.spelled().text) }
	}, nil
}

// addWord adds a word's tokens, or a single unk if any part of it has none.
func (w *wordPiece) addWord(out *output, word string) {
	if len(word) > w.maxWordChars && utf8.RuneCountInString(word) > w.maxWordChars {
		out.addToken(w.unk)
		return
	}
	start := out.ids.len()
	for node := int32(0); word != ""; node = w.continuation {
		longest, longestSize := int32(none), 0
		w.trie.prefixes(node, word, func(id int32, size int) {
			if !out.barred[id] {
				longest, longestSize = id, size
			}
		})
		if longest == none {
			out.ids.truncate(start)
			out.ids.add(w.unk)
			break
		}
		out.ids.add(longest)
		word = word[longestSize:]
	}
	out.checkLimit()
}
