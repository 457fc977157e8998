// Package tokenizer turns text and chats into token ids, and ids back into text.
//
// It reads the BPE tokenizers of Hugging Face folders and GGUF files, byte-level
// and byte-fallback, and gives the ids that Python's tokenizers library gives for
// the same tokenizer.json. Text passes through these stages:
//
//	added tokens → normalizer → normalized added tokens → pre-tokenizer → BPE → post-processor
//
// A stage or option that is not implemented is refused by name when loading.
package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Tokenizer encodes and decodes for one model. It is safe for concurrent use.
type Tokenizer struct {
	vocab       *vocabulary
	rawAdded    addedMatcher // matched before normalizing
	normalize   normalizer
	normalAdded addedMatcher // matched after normalizing
	preTokenize preTokenizer
	bpe         *bpe
	frame       frame
	decoder     decoder
	specials    addedMatcher      // every special token, as it is written
	named       map[string]string // "bos_token" and the like
	turnEnds    []int32           // what ends generation besides EOS, if the file tells
	template    *template         // nil if the model has none
}

// definition describes a tokenizer, whichever file it was read from.
type definition struct {
	model         model
	added         []addedToken
	normalizer    *component
	preTokenizer  *component
	postProcessor *component
	decoder       *component
}

// build checks the definition and compiles its stages.
func (d *definition) build(vocab *vocabulary) (*Tokenizer, error) {
	t := &Tokenizer{vocab: vocab}
	err := cmp.Or(checkGrowth(d.normalizer, d.preTokenizer), checkGrowth(d.decoder))
	if err != nil {
		return nil, err
	}
	if t.bpe, err = newBPE(&d.model); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if t.normalize, err = newNormalizer(d.normalizer); err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	if t.preTokenize, err = newPreTokenizer(d.preTokenizer); err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	if t.frame, err = newFrame(d.postProcessor, vocab); err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}
	if t.decoder, err = newDecoder(d.decoder); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	for _, token := range vocab.added {
		t.indexAdded(token)
	}
	return t, nil
}

func (t *Tokenizer) indexAdded(token *addedToken) {
	if token.Special {
		t.specials.insert(token.Content, token)
	}
	if !token.Normalized {
		t.rawAdded.insert(token.Content, token)
		return
	}
	normalized := t.normalize(whole(token.Content)).text
	t.normalAdded.insert(normalized, token)
	if !token.Special {
		t.vocab.tokens[token.ID] = normalized // decodes to what it matched, such as a space before it
	}
}

// Encode returns the ids of text, with the tokens that the model wants round it
// (such as BOS) unless text already has them. The text of a special token
// becomes that token; see [Tokenizer.EncodeChat] for text that is not trusted.
func (t *Tokenizer) Encode(text string) ([]int32, error) {
	ids, err := t.EncodeBare(text)
	if err != nil {
		return nil, err
	}
	return t.frame.wrap(ids), nil
}

// EncodeBare is [Tokenizer.Encode] without the tokens round the text.
func (t *Tokenizer) EncodeBare(text string) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, fmt.Errorf("text: %w", err)
	}
	return t.encode(text, ""), nil
}

// encode runs every stage but the post-processor. A guard, if not empty, is the
// character that marks special-token text as plain; see [Tokenizer.guardUnmarked].
func (t *Tokenizer) encode(text, guard string) []int32 {
	out := merger{bpe: t.bpe, ids: make([]int32, 0, len(text)/4+2)}
	if guard != "" {
		out.barred = t.vocab.special
	}
	addToken := func(id int32) { out.ids = append(out.ids, id) }
	addWord := func(word span) { out.add(word.text) }
	addNormalized := func(s span) { t.preTokenize(s.without(guard), addWord) }
	addRaw := func(s span) { t.normalAdded.split(t.normalize(s), guard, addToken, addNormalized) }
	t.rawAdded.split(whole(text), guard, addToken, addRaw)
	return out.ids
}

// Size returns the highest id plus one.
func (t *Tokenizer) Size() int { return len(t.vocab.tokens) }

// EOS returns the id of the configured eos_token, if there is one.
func (t *Tokenizer) EOS() (int32, bool) { return t.vocab.id(t.named["eos_token"]) }

// EndTokens returns, in order, the ids at which generation ends: [Tokenizer.EOS]
// and, for a GGUF file, which has no generation_config.json to list them, the
// tokens that end a turn.
func (t *Tokenizer) EndTokens() []int32 {
	ids := slices.Clone(t.turnEnds)
	if eos, ok := t.EOS(); ok {
		ids = append(ids, eos)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRuneInString(text[offset:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("invalid UTF-8 at byte %d (0x%02X)", offset, text[offset])
		}
		offset += size
	}
}
