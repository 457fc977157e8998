package tokenizer

import (
	"errors"
	"fmt"
)

// none stands where there is no id or index.
const none = -1

// The kinds of model, as tokenizer.json names them.
const (
	bpeModel       = "BPE"
	wordPieceModel = "WordPiece"
	unigramModel   = "Unigram"
)

// model describes the stage that turns a word into tokens.
type model struct {
	kind         string
	vocab        map[string]int32
	unk          *string // stands for text that vocab cannot spell
	byteFallback bool    // spell such text with tokens like <0xE2> instead

	// BPE
	merges       [][2]string // earlier ones are applied first
	fuseUnk      bool        // one unk for a run of unknown characters
	ignoreMerges bool        // take a word whole if it is in vocab
	rankByID     bool        // merges are applied in the order of the tokens that they make, as in tiktoken

	// WordPiece
	prefix       string // marks a token that continues a word
	maxWordChars int    // a longer word is unknown

	// Unigram
	scores []float64 // log-probabilities, by id
}

// wordEncoder is called once per encoding, and returns a function that adds the tokens of a word to out.
type wordEncoder func(out *output) func(word span)

// setModel builds the look-up tables of m.
func (t *Tokenizer) setModel(m *model) error {
	if len(m.vocab) == 0 {
		return errors.New("the vocabulary is empty")
	}
	var err error
	switch m.kind {
	case wordPieceModel:
		t.encodeWords, err = newWordPiece(m)
	case unigramModel:
		t.encodeWords, err = newUnigram(m)
	default:
		t.encodeWords, t.joins, err = newMerging(m, t.vocab)
	}
	return err
}

// unkID returns the id of m.unk, or none if there is no such token.
func (m *model) unkID() (int32, error) {
	if m.unk == nil {
		return none, nil
	}
	id, ok := m.vocab[*m.unk]
	if !ok {
		return none, fmt.Errorf("unk_token %q is not in the vocabulary", *m.unk)
	}
	return id, nil
}

// byteIDs returns the token that each byte falls back to, or none.
func (m *model) byteIDs() (ids [256]int32) {
	for value := range ids {
		ids[value] = none
		if id, ok := m.vocab[fmt.Sprintf("<0x%02X>", value)]; ok && m.byteFallback {
			ids[value] = id
		}
	}
	return ids
}
