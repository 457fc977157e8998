package tokenizer

import (
	"regexp"

	"github.com/quire/quire/llm/internal/jinja"
)

// A template trims, cuts and joins a chat's strings, and adds its own "<" and ">", so checking those strings cannot
// tell which special tokens the output will spell. Instead, the special tokens in the template's source are marked
// before it runs, and any unmarked one in the output is plain text.

// roleOpener is also marked where the template completes it with a role.
const roleOpener = "<|"

var (
	// roleFollows matches what follows the opener in '<|' + message.role + '|>', or in <|{{ role }}|>.
	roleFollows = regexp.MustCompile(`^(['"]\s*[+~]|\{\{-?)\s*[\w.\['"]*\brole\b`)
	roleTokens  = map[string]bool{"<|system|>": true, "<|user|>": true, "<|assistant|>": true, "<|tool|>": true}
)

// mark is a [jinja.Marker] for m's tokens.
func (m *addedMatcher) mark(text, following string) (marks []jinja.Range) {
	for at := 0; at < len(text); {
		_, size := m.longest(text[at:])
		if size == 0 && text[at:] == roleOpener && roleFollows.MatchString(following) {
			size = len(roleOpener)
		}
		if size > 0 {
			marks = append(marks, jinja.Range{Start: at, End: at + size})
		}
		at += max(size, 1)
	}
	return marks
}

// trustedEnd returns the end of the special token that the template wrote at a mark. ok is false if
// there is none, as when the text after the mark makes it a different token.
func (m *addedMatcher) trustedEnd(text string, mark jinja.Range) (end int, ok bool) {
	if mark.Start == mark.End {
		return 0, false
	}
	token, size := m.longest(text[mark.Start:])
	end = mark.Start + size
	opensRole := text[mark.Start:mark.End] == roleOpener
	return end, token != nil && (end == mark.End || opensRole && roleTokens[token.Content])
}
