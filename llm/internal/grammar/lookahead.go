package grammar

import (
	"iter"
	"regexp"
	"strings"
)

// lookahead is a condition on the start of a text.
type lookahead struct {
	pattern  string
	negative bool
}

// cutLookaheads takes the lookaheads that follow a leading ^ out of a pattern, as in ^(?!0)\d+$. There they are
// conditions on the whole text. It leaves any others for the parser to refuse.
func cutLookaheads(pattern string) (found []lookahead, rest string) {
	rest, anchored := strings.CutPrefix(pattern, "^")
	for anchored && (strings.HasPrefix(rest, "(?=") || strings.HasPrefix(rest, "(?!")) {
		end := groupEnd(rest)
		if end < 0 {
			break
		}
		found = append(found, lookahead{pattern: rest[len("(?="):end], negative: rest[2] == '!'})
		rest = rest[end+1:]
	}
	if len(found) == 0 || hasAlternatives(rest) || strings.IndexAny(rest, "*+?{") == 0 {
		return nil, pattern
	}
	return found, "^" + rest
}

// groupEnd returns the index of the parenthesis that closes a pattern's first group, or -1.
func groupEnd(pattern string) int {
	for i, depth := range operators(pattern) {
		if depth == 0 {
			return i
		}
	}
	return -1
}

// hasAlternatives reports whether a pattern has a bar outside all groups.
func hasAlternatives(pattern string) bool {
	for i, depth := range operators(pattern) {
		if depth == 0 && pattern[i] == '|' {
			return true
		}
	}
	return false
}

// operatorPiece finds parentheses and bars, and the escapes and classes in which those are plain characters.
var operatorPiece = regexp.MustCompile(`(?s)\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|[()|]`)

// operators yields the index of each parenthesis and bar, with the number of groups that are open after it.
func operators(pattern string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		depth := 0
		for at := 0; ; {
			piece := operatorPiece.FindStringIndex(pattern[at:])
			if piece == nil {
				return
			}
			i := at + piece[0]
			at += piece[1]
			switch pattern[i] {
			case '(':
				depth++
			case ')':
				depth--
			}
			if at == i+1 && !yield(i, depth) {
				return
			}
		}
	}
}
