package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern returns the byte range of the first match that starts at from or later, or none.
type pattern func(text string, from int, m *meter) (start, end int)

// literal matches a string that is not empty.
func literal(s string) pattern {
	return func(text string, from int, _ *meter) (start, end int) {
		i := strings.Index(text[from:], s)
		if i < 0 {
			return none, none
		}
		return from + i, from + i + len(s)
	}
}

// anyOf matches single characters of a class.
func anyOf(class func(rune) bool) pattern {
	return func(text string, from int, _ *meter) (start, end int) {
		i := strings.IndexFunc(text[from:], class)
		if i < 0 {
			return none, none
		}
		return from + i, afterCharacter(text, from+i)
	}
}

// afterCharacter returns the offset past the character at an offset. At the end of text, that is len(text) + 1.
func afterCharacter(text string, at int) int {
	_, size := utf8.DecodeRuneInString(text[at:])
	return at + max(size, 1)
}

// part is a byte range of a text: a match, or what lies between matches.
type part struct {
	start, end int
	matched    bool
}

// partition covers text with parts, and visits them in order.
func partition(text string, p pattern, m *meter, visit func(part)) {
	if text == "" {
		return
	}
	if ok := m.spend(len(text)); !ok {
		return
	}
	covered := 0
	lastEnd := none // of the previous match
	for from := 0; from <= len(text) && m.err == nil; {
		start, end := p(text, from, m)
		if start == none {
			break
		}
		from = end
		if start == end {
			from = afterCharacter(text, end)
		}
		if end == lastEnd {
			continue // no empty match directly after another match
		}
		if covered < start {
			visit(part{covered, start, false})
		}
		visit(part{start, end, true})
		covered = end
		lastEnd = end
	}
	if covered < len(text) && m.err == nil {
		visit(part{covered, len(text), false})
	}
}

// isWord is \w as Unicode defines it.
func isWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nd, unicode.M, unicode.Pc, unicode.Nl,
		unicode.Other_Alphabetic, unicode.Join_Control)
}
