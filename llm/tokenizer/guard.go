package tokenizer

import (
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/jinja"
)

// guard is inserted after the first character of a special token that must stay plain text. It
// keeps the token from matching, and is removed before words are cut, so that the text merges as
// usual. No valid UTF-8 holds this byte, so no input can forge it.
const guard = "\xFF"

// EncodePlain is [Tokenizer.Encode] for untrusted text: the text of a special token stays plain text.
func (t *Tokenizer) EncodePlain(text string) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, fmt.Errorf("text: %w", err)
	}
	text, err := t.guardSpecials(text, nil)
	if err != nil {
		return nil, err
	}
	return t.framed(t.encode(text, true))
}

// guardSpecials guards the special tokens in text, except those that a template has marked.
func (t *Tokenizer) guardSpecials(text string, marks []jinja.Range) (string, error) {
	guards := 0
	for start, end := range t.plainRanges(text, marks) {
		for range t.guardOffsets(text, start, end) {
			guards++
		}
	}
	if guards == 0 && !t.normalizesSpecials {
		return text, nil
	}
	var out strings.Builder
	out.Grow(len(text) + guards*len(guard))
	m := newMeter(len(text))
	done := 0
	for start, end := range t.plainRanges(text, marks) {
		plainStart := out.Len() + start - done
		for at := range t.guardOffsets(text, start, end) {
			out.WriteString(text[done:at])
			out.WriteString(guard)
			done = at
		}
		out.WriteString(text[done:end])
		done = end
		if t.normalizesSpecials {
			t.checkNormalized(out.String()[plainStart:], m)
		}
	}
	return out.String(), m.err
}

// plainRanges yields the byte ranges of text between its trusted tokens. The last ends with the text.
func (t *Tokenizer) plainRanges(text string, marks []jinja.Range) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		done := 0
		for _, mark := range marks {
			end, trusted := t.specials.trustedEnd(text, mark)
			if !trusted || mark.Start < done {
				continue
			}
			if !yield(done, mark.Start) {
				return
			}
			done = end
		}
		yield(done, len(text))
	}
}

// guardOffsets yields the offset after the first character of each special token that starts in text[start:end].
func (t *Tokenizer) guardOffsets(text string, start, end int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := start; at < end; at++ {
			if token, _ := t.specials.longest(text[at:]); token == nil {
				continue
			}
			if _, size := utf8.DecodeRuneInString(text[at:]); !yield(at + size) {
				return
			}
		}
	}
}

// checkNormalized refuses text from which the normalizer would make a special
// token, as Lowercase does from "<EOS>".
func (t *Tokenizer) checkNormalized(text string, m *meter) {
	t.normalAdded.split(t.normalize(whole(text), m), m, func(id int32) {
		if t.vocab.special[id] {
			m.fail(fmt.Errorf("normalizing would turn part of the text into the special token %q", t.vocab.tokens[id]))
		}
	}, func(span) {})
}
