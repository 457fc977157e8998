package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// firstGuard starts Unicode's last private-use plane, from which guards are taken.
const firstGuard = 0x100000

// guardUnmarked turns a template's output into text to encode, with a guard after
// the first character of each special token that was not marked.
//
// The guard keeps the token from being found, and is removed before words are cut,
// so that the text round it merges as usual.
func (t *Tokenizer) guardUnmarked(marked string) (_, guard string, err error) {
	text, tokens := t.specials.unmark(marked)
	if guard, err = unusedCharacter(text); err != nil {
		return "", "", err
	}
	var out strings.Builder
	done := 0
	for _, token := range append(tokens, [2]int{len(text), len(text)}) {
		start, end := token[0], token[1]
		if start < end {
			if _, size := t.specials.longest(text[start:]); size != end-start {
				continue // what follows would make it another token
			}
		}
		plain := t.guardSpecials(text[done:], start-done, guard)
		if err := t.checkNormalized(plain, guard); err != nil {
			return "", "", err
		}
		out.WriteString(plain)
		out.WriteString(text[start:end])
		done = end
	}
	return out.String(), guard, nil
}

// EncodePlain is [Tokenizer.Encode] for text that is not trusted: that of a special token stays plain.
func (t *Tokenizer) EncodePlain(text string) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, fmt.Errorf("text: %w", err)
	}
	guard, err := unusedCharacter(text)
	if err != nil {
		return nil, err
	}
	text = t.guardSpecials(text, len(text), guard)
	if err := t.checkNormalized(text, guard); err != nil {
		return nil, err
	}
	return t.frame.wrap(t.encode(text, guard)), nil
}

// guardSpecials returns the first n bytes of text, guarding the special tokens that start there.
func (t *Tokenizer) guardSpecials(text string, n int, guard string) string {
	var out strings.Builder
	for i, r := range text[:n] {
		out.WriteRune(r)
		if token, _ := t.specials.longest(text[i:]); token != nil {
			out.WriteString(guard)
		}
	}
	return out.String()
}

// checkNormalized refuses text from which the normalizer would make a special
// token, as Lowercase does from "<EOS>".
func (t *Tokenizer) checkNormalized(text, guard string) (err error) {
	t.normalAdded.split(t.normalize(whole(text)), guard, func(id int32) {
		if t.vocab.special[id] {
			err = fmt.Errorf("normalizing would turn part of the text into the special token %q", t.vocab.tokens[id])
		}
	}, func(span) {})
	return err
}

// unusedCharacter picks a private-use character that text does not hold.
func unusedCharacter(text string) (string, error) {
	used := make(map[rune]bool)
	for _, r := range text {
		if r >= firstGuard {
			used[r] = true
		}
	}
	for r := rune(utf8.MaxRune); r >= firstGuard; r-- {
		if !used[r] {
			return string(r), nil
		}
	}
	return "", errors.New("the chat holds every character of Unicode's last private-use plane")
}
