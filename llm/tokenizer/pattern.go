package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern reports the byte range of each match in text, in order.
type pattern func(text string, found func(start, end int))

// literal matches a string that is not empty.
func literal(s string) pattern {
	return func(text string, found func(start, end int)) {
		for at := 0; ; {
			i := strings.Index(text[at:], s)
			if i < 0 {
				return
			}
			found(at+i, at+i+len(s))
			at += i + len(s)
		}
	}
}

// anyOf matches single characters of a class.
func anyOf(class func(rune) bool) pattern {
	return func(text string, found func(start, end int)) {
		for i, r := range text {
			if class(r) {
				found(i, i+utf8.RuneLen(r))
			}
		}
	}
}

// part is a byte range of a text: a match, or what lies between matches.
type part struct {
	start, end int
	matched    bool
}

// partition covers text with parts.
func partition(text string, p pattern) []part {
	if text == "" {
		return nil
	}
	var parts []part
	covered := 0
	p(text, func(start, end int) {
		if covered < start {
			parts = append(parts, part{covered, start, false})
		}
		parts = append(parts, part{start, end, true})
		covered = end
	})
	if covered < len(text) {
		parts = append(parts, part{covered, len(text), false})
	}
	return parts
}

// isWord is \w as Unicode defines it.
func isWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nd, unicode.M, unicode.Pc, unicode.Nl,
		unicode.Other_Alphabetic, unicode.Join_Control)
}

// isPunctuation counts the ASCII symbols, such as $ and +, as punctuation too.
func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}
