package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalForm returns text in a Unicode normalization form.
//
// Package norm breaks up a run of more than 30 combining marks with a joiner,
// which Python does not. Such text takes the textbook algorithm instead.
func normalForm(form norm.Form, text string) string {
	out := form.String(text)
	if strings.Count(out, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return out
	}
	decomposition := norm.NFD
	if form == norm.NFKC || form == norm.NFKD {
		decomposition = norm.NFKD
	}
	runes := decompose(decomposition, text)
	if form != decomposition {
		runes = compose(runes)
	}
	return string(runes)
}

// nextSequence returns the first offset from at on where no normalization form joins or reorders characters.
func nextSequence(text string, at int) int {
	for ; at < len(text); at++ {
		if !utf8.RuneStart(text[at]) {
			continue
		}
		first := norm.NFKC.PropertiesString(text[at:])
		if parts := first.Decomposition(); parts != nil {
			first = norm.NFKC.Properties(parts)
		}
		if first.BoundaryBefore() {
			return at
		}
	}
	return len(text)
}

func decompose(form norm.Form, text string) []rune {
	runes := make([]rune, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		runes = append(runes, []rune(form.String(string(r)))...)
	}
	for start := 0; start < len(runes); {
		end := start
		for end < len(runes) && combiningClass(runes[end]) != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int {
			return cmp.Compare(combiningClass(a), combiningClass(b))
		})
		start = end + 1
	}
	return runes
}

// compose joins each character to the last starter, unless a mark between them blocks it.
func compose(runes []rune) []rune {
	out := runes[:0]
	starter := -1
	for _, r := range runes {
		class := combiningClass(r)
		last := len(out) - 1
		if starter >= 0 && (starter == last || combiningClass(out[last]) < class) {
			pair := norm.NFC.String(string([]rune{out[starter], r}))
			if joined, size := utf8.DecodeRuneInString(pair); size == len(pair) {
				out[starter] = joined
				continue
			}
		}
		if class == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return out
}

func combiningClass(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }
