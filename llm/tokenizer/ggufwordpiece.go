package tokenizer

import (
	"fmt"
	"strings"
)

// What BERT's tokenizer.json says, and GGUF does not.
const (
	bertPrefix       = "##"
	bertMaxWordChars = 100
)

// respellWordPiece undoes the converter's spelling, which marks the tokens that start a word and not those that
// continue one.
func respellWordPiece(token string, tokenType int64) string {
	word, starts := strings.CutPrefix(token, spaceMark)
	bracketed := strings.HasPrefix(token, "[") && strings.HasSuffix(token, "]")
	switch {
	case tokenType == controlToken || tokenType == unknownToken || bracketed:
		return token
	case starts && word != "":
		return word
	}
	return bertPrefix + token
}

// defineWordPiece describes a tokenizer of the model "bert".
func defineWordPiece(k *ggufKeys, v *ggufVocabulary) (*definition, frame) {
	for stored, role := range map[string]string{"bos": "cls", "eos": "sep"} { // as the converter stores them
		if id, ok := v.roles[stored]; ok {
			v.roles[role] = id
			delete(v.roles, stored)
		}
	}
	for _, role := range []string{"cls", "sep", "unk"} {
		if _, ok := v.roles[role]; !ok {
			k.fail(fmt.Errorf("%s%s_token_id names no token", ggufPrefix, ggufRoles[role]))
		}
	}
	lower := ggufKey(k, "normalizer.lowercase", !v.has("A")) // Older files do not say.
	strip := ggufKey(k, "normalizer.strip_accents", lower)
	return &definition{
		model: model{
			kind: wordPieceModel, vocab: v.ids, unk: v.unk(), prefix: bertPrefix, maxWordChars: bertMaxWordChars,
		},
		normalizer:   &component{Type: "BertNormalizer", Lowercase: &lower, StripAccents: &strip},
		preTokenizer: &component{Type: "BertPreTokenizer"},
		decoder:      &component{Type: "WordPiece", Prefix: bertPrefix, Cleanup: true},
	}, bertFrame(v.roles["cls"], v.roles["sep"])
}
