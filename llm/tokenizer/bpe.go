package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// bpe holds a model's look-up tables.
type bpe struct {
	vocab      map[string]int32
	wholeWords bool // a word that is in vocab is not merged
	longest    int  // the bytes of the longest token
	chars      map[rune]int32
	bytes      [256]int32
	rules      map[pair]rule
	unk        int32
	fuseUnk    bool
}

type pair struct{ left, right int32 }

// rule merges a pair into the token id. Lower ranks go first.
type rule struct{ rank, id int32 }

func newBPE(m *model) (*bpe, error) {
	b := &bpe{
		vocab: m.vocab, wholeWords: m.ignoreMerges, chars: make(map[rune]int32), bytes: m.byteIDs(), fuseUnk: m.fuseUnk,
	}
	for token, id := range m.vocab {
		b.longest = max(b.longest, len(token))
		if r, size := utf8.DecodeRuneInString(token); size > 0 && size == len(token) {
			b.chars[r] = id
		}
	}
	var err error
	b.unk, err = m.unkID()
	if err != nil {
		return nil, err
	}
	b.rules, err = m.rules()
	return b, err
}

func (m *model) rules() (map[pair]rule, error) {
	rules := make(map[pair]rule, len(m.merges))
	for rank, merge := range m.merges {
		left, okLeft := m.vocab[merge[0]]
		right, okRight := m.vocab[merge[1]]
		id, okJoined := m.vocab[merge[0]+merge[1]]
		if !okLeft || !okRight || !okJoined {
			return nil, fmt.Errorf("merge %d, of %q and %q, needs a token that is not in the vocabulary",
				rank+1, merge[0], merge[1])
		}
		if m.rankByID {
			rank = int(id)
		}
		rules[pair{left, right}] = rule{int32(rank), id}
	}
	return rules, nil
}
