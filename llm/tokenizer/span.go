package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// span is a stretch of text on its way through the stages.
type span struct {
	text string
	// lead counts the bytes at the start of text that stem from the input's first
	// character. Metaspace's "first" scheme prepends only where there are any.
	lead int
}

// whole returns the span of an entire input.
func whole(text string) span {
	_, size := utf8.DecodeRuneInString(text)
	return span{text, size}
}

func (s span) slice(start, end int) span {
	return span{s.text[start:end], max(0, min(s.lead, end)-start)}
}

// prepend leaves an empty span empty.
func (s span) prepend(prefix string) span {
	if s.text == "" {
		return s
	}
	if s.lead > 0 {
		s.lead += len(prefix)
	}
	return span{prefix + s.text, s.lead}
}

// convert applies a conversion that works character by character.
func (s span) convert(f func(string) string) span {
	text := f(s.text)
	return span{text, min(len(f(s.text[:s.lead])), len(text))}
}

// replace puts content in place of every match of p.
func (s span) replace(p pattern, content string) span {
	var out strings.Builder
	lead := 0
	for _, part := range partition(s.text, p) {
		if part.matched {
			out.WriteString(content)
			if s.lead > 0 && part.end <= s.lead {
				lead = out.Len()
			}
			continue
		}
		if kept := s.slice(part.start, part.end); kept.lead > 0 {
			lead = out.Len() + kept.lead
		}
		out.WriteString(s.text[part.start:part.end])
	}
	return span{out.String(), lead}
}

func (s span) without(char string) span {
	if char == "" {
		return s
	}
	return s.replace(literal(char), "")
}

// leadingSpace returns the length in bytes of the white space that starts text.
func leadingSpace(text string) int {
	return len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
}

// trailingSpace returns the length in bytes of the white space that ends text.
func trailingSpace(text string) int {
	return len(text) - len(strings.TrimRightFunc(text, unicode.IsSpace))
}
