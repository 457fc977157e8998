package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// span is a piece of text that passes through the tokenizer's stages.
type span struct {
	text string
	// lead counts the bytes at the start of text that stem from the input's first
	// character. Metaspace's "first" scheme prepends only where there are any.
	lead int
	// rawBytes says that text is yet to be written in the byte alphabet, which would double its size.
	rawBytes bool
}

// whole returns the span of an entire input.
func whole(text string) span {
	_, size := utf8.DecodeRuneInString(text)
	return span{text: text, lead: size}
}

func (s span) slice(start, end int) span {
	return span{text: s.text[start:end], lead: max(0, min(s.lead, end)-start)}
}

// prepend adds a prefix to s, unless s is empty.
func (s span) prepend(prefix string) span {
	if s.text == "" {
		return s
	}
	if s.lead > 0 {
		s.lead += len(prefix)
	}
	return span{text: prefix + s.text, lead: s.lead}
}

// convert applies a conversion that works character by character.
func (s span) convert(f func(string) string) span {
	text := f(s.text)
	return span{text: text, lead: min(len(f(s.text[:s.lead])), len(text))}
}

// replace puts content in place of every match of p.
func (s span) replace(p pattern, content string, m *meter) span {
	size := len(s.text)
	matches := 0
	partition(s.text, p, m, func(found part) {
		if found.matched {
			size += len(content) - (found.end - found.start)
			matches++
		}
	})
	if matches == 0 || m.err != nil {
		return s
	}
	var out strings.Builder
	out.Grow(size)
	lead := 0
	partition(s.text, p, m, func(found part) {
		if found.matched {
			out.WriteString(content)
			if s.lead > 0 && found.end <= s.lead {
				lead = out.Len()
			}
			return
		}
		if kept := s.slice(found.start, found.end); kept.lead > 0 {
			lead = out.Len() + kept.lead
		}
		out.WriteString(s.text[found.start:found.end])
	})
	return span{text: out.String(), lead: lead}
}

func (s span) withoutGuards() span {
	return s.convert(func(text string) string { return strings.ReplaceAll(text, guard, "") })
}

// spelled returns s with its raw bytes, if it has those, written in the byte alphabet.
func (s span) spelled() span {
	if !s.rawBytes {
		return s
	}
	return s.convert(func(text string) string { return string(appendSpelled(nil, text)) })
}

// leadingSpace returns the length in bytes of the white space that starts text.
func leadingSpace(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
}

// trailingSpace returns the length in bytes of the white space that ends text.
func trailingSpace(text string) int {
	return len(text) - len(strings.TrimRightFunc(text, unicode.IsSpace))
}
