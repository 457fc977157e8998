package tokenizer

import (
	"regexp"
	"strings"
)

// A template trims, cuts and joins a chat's strings, and puts its own "<" and ">"
// round them, so no look at those strings tells what they will spell. Instead the
// special tokens that stand whole in the template are marked before it runs, and
// every other one in its output is plain text.
//
// Marks are noncharacters, which Unicode sets aside for such use. A chat that holds
// them has them escaped, so it cannot forge one.
const (
	markOpen  = "\uFDD0"
	markClose = "\uFDD1"
	markRole  = "\uFDD2" // before a "<|" that the template completes with a role
)

// isMark reports whether r is a mark, or part of an escaped one.
func isMark(r rune) bool { return '\uFDD0' <= r && r <= '\uFDD6' }

var (
	escaper   = strings.NewReplacer(markOpen, "\uFDD3\uFDD4", markClose, "\uFDD3\uFDD5", markRole, "\uFDD3\uFDD6", "\uFDD3", "\uFDD3\uFDD3")
	unescaper = strings.NewReplacer("\uFDD3\uFDD4", markOpen, "\uFDD3\uFDD5", markClose, "\uFDD3\uFDD6", markRole, "\uFDD3\uFDD3", "\uFDD3", markClose, "")

	// roleOpener matches the start of '<|' + message.role + '|>', or of <|{{ role }}|>.
	roleOpener = regexp.MustCompile(`<\|(['"]\s*[+~]|\{\{-?)\s*[\w.\['"]*\brole\b`)
	roleTokens = map[string]bool{"<|system|>": true, "<|user|>": true, "<|assistant|>": true, "<|tool|>": true}
)

func escapeMarks(text string) string {
	if !strings.Contains(text, markOpen[:2]) { // the bytes that all marks start with
		return text
	}
	return escaper.Replace(text)
}

// markRoles marks the places where a template's source builds a token from a role.
func markRoles(source string) string { return roleOpener.ReplaceAllString(source, markRole+"$0") }

// mark returns a template's own text with each of m's tokens marked.
func (m *addedMatcher) mark(text string) string {
	var out strings.Builder
	for text != "" {
		if token, size := m.longest(text); token != nil {
			out.WriteString(markOpen + text[:size] + markClose)
			text = text[size:]
		} else {
			out.WriteByte(text[0])
			text = text[1:]
		}
	}
	return out.String()
}

// unmark takes the marks out of a template's output, and lists where its marked tokens start and end.
func (m *addedMatcher) unmark(text string) (_ string, tokens [][2]int) {
	var out strings.Builder
	for {
		at := strings.IndexAny(text, markOpen+markRole)
		if at < 0 {
			return out.String() + unescaper.Replace(text), tokens
		}
		out.WriteString(unescaper.Replace(text[:at]))
		mark := text[at : at+len(markOpen)]
		if text = text[at+len(mark):]; text == "" {
			continue
		}
		token, size := m.longest(text)
		if token != nil && (mark == markOpen && strings.HasPrefix(text[size:], markClose) || mark == markRole && roleTokens[token.Content]) {
			tokens = append(tokens, [2]int{out.Len(), out.Len() + size})
		}
	}
}

// withoutMarks returns text as a person should see it.
func withoutMarks(text string) string {
	text, _ = new(addedMatcher).unmark(text)
	return text
}
