// Package tokenizer turns text and chats into token ids, and ids back into text.
//
// It reads the BPE, WordPiece and Unigram tokenizers of Hugging Face folders and
// GGUF files, and gives the ids that Python's tokenizers library gives for the
// same tokenizer.json. Text passes through these stages:
//
//	added tokens → normalizer → normalized added tokens → pre-tokenizer → model → post-processor
//
// A stage or option that is not implemented is refused by name when loading.
package tokenizer

import (
	"cmp"
	"fmt"
	"math"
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
	encodeWords wordEncoder
	frame       frame
	decoder     decoder
	specials    addedMatcher      // every special token, as it is written
	named       map[string]string // "bos_token" and the like
	turnEnds    []int32           // what ends generation besides EOS, if the file tells
	template    *template         // nil if the model has none
	origin      origin

	joins              func() *joins        // built on first use; nil unless the model is BPE
	callMovers         map[string]*template // by the marker that opens calls
	normalizesSpecials bool                 // some special token is looked for after normalizing
	truncatesLeft      bool                 // a text that is truncated loses its start
	limit              int                  // the most tokens that an encoding may have
}

const noLimit = math.MaxInt

// definition describes a tokenizer, whichever file it was read from.
type definition struct {
	model         model
	added         []addedToken
	normalizer    *component
	preTokenizer  *component
	postProcessor *component
	decoder       *component
	truncation    struct{ Direction string }
}

// build checks the definition and compiles its stages.
func (d *definition) build(vocab *vocabulary) (*Tokenizer, error) {
	t := &Tokenizer{vocab: vocab, limit: noLimit}
	err := cmp.Or(checkGrowth(d.normalizer, d.preTokenizer), checkGrowth(d.decoder))
	if err != nil {
		return nil, err
	}
	if err := t.setModel(&d.model); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	t.normalize, err = newNormalizer(d.normalizer)
	if err != nil {
		return nil, fmt.Errorf("normalizer: %w", err)
	}
	t.preTokenize, err = newPreTokenizer(d.preTokenizer)
	if err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	t.frame, err = newFrame(d.postProcessor, vocab)
	if err != nil {
		return nil, fmt.Errorf("post_processor: %w", err)
	}
	t.decoder, err = newDecoder(d.decoder)
	if err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	m := newMeter(vocab.addedBytes)
	for _, token := range vocab.added {
		t.indexAdded(token, m)
	}
	if m.err != nil {
		return nil, fmt.Errorf("normalizer: %w", m.err)
	}
	if err := t.decoder.checkPatterns(vocab.tokens); err != nil {
		return nil, fmt.Errorf("decoder: %w", err)
	}
	t.callMovers = t.newCallMovers()
	return t, nil
}

func (t *Tokenizer) indexAdded(token *addedToken, m *meter) {
	if token.Special {
		t.specials.insert(token.Content, token)
	}
	if !token.Normalized {
		t.rawAdded.insert(token.Content, token)
		return
	}
	normalized := t.normalize(whole(token.Content), m).text
	t.normalizesSpecials = t.normalizesSpecials || token.Special
	t.normalAdded.insert(normalized, token)
	if !token.Special {
		t.vocab.tokens[token.ID] = normalized // decodes to what it matched, such as a space before it
	}
}

// WithLimit returns a tokenizer like t that encodes no text or chat to more than the given number of tokens.
// It stops as soon as the result is certain to have more, with an error that wraps [ErrTooLong].
func (t *Tokenizer) WithLimit(tokens int) *Tokenizer {
	changed := *t
	changed.limit = max(tokens, 0)
	return &changed
}

// Encode returns the ids of text, with the tokens that the model adds around it (such as BOS) unless text already has
// them. The text of a special token becomes that token; see [Tokenizer.EncodeChat] for text that is not trusted.
func (t *Tokenizer) Encode(text string) ([]int32, error) {
	return t.framed(t.EncodeBare(text))
}

// framed runs the post-processor on the result of an encoding.
func (t *Tokenizer) framed(ids []int32, err error) ([]int32, error) {
	if err != nil {
		return nil, err
	}
	ids = t.frame.wrap(ids)
	if len(ids) > t.limit {
		return nil, tooLong(t.limit)
	}
	return ids, nil
}

// EncodeBare is [Tokenizer.Encode] without the tokens added around the text.
func (t *Tokenizer) EncodeBare(text string) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, fmt.Errorf("text: %w", err)
	}
	return t.encode(text, false)
}

// encode runs every stage but the post-processor. If text is guarded, a special token is recognized
// only where it has no [guard].
func (t *Tokenizer) encode(text string, guarded bool) ([]int32, error) {
	out := &output{limit: t.limit}
	if guarded {
		out.barred = t.vocab.special
	}
	if err := t.encodeInto(out, text); err != nil {
		return nil, err
	}
	return out.ids.slice(), nil
}

func (t *Tokenizer) encodeInto(out *output, text string) error {
	m := newMeter(len(text))
	out.meter = m
	out.ids.last = make([]int32, 0, min(len(text)/4+2, idsPerChunk))
	cut := t.preTokenize(m, t.encodeWords(out))
	addNormalized := func(s span) {
		s = s.withoutGuards()
		if s.text != "" && m.err == nil {
			cut(s)
		}
	}
	addRaw := func(s span) {
		if !t.normalizesSpecials {
			s = s.withoutGuards() // now, since normalizing can make the text three times as long
		}
		t.normalAdded.split(t.normalize(s, m), m, out.addToken, addNormalized)
	}
	t.rawAdded.split(whole(text), m, out.addToken, addRaw)
	return m.err
}

// IsSpecial reports whether id is a special token. In a chat, only the template can write one.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.vocab.special[id] }

// Size returns the highest id plus one.
func (t *Tokenizer) Size() int { return len(t.vocab.tokens) }

// EOS returns the id of the configured eos_token, if there is one.
func (t *Tokenizer) EOS() (int32, bool) { return t.vocab.id(t.named["eos_token"]) }

// Named returns the text of a token such as "bos_token" or "pad_token", or "" if the tokenizer names none.
func (t *Tokenizer) Named(name string) string { return t.named[name] }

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
