package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// addedToken is a token that is matched literally in the text, before the model runs.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`     // controls the model and is not shown
	Normalized bool   `json:"normalized"`  // is looked for after normalizing
	SingleWord bool   `json:"single_word"` // is not found inside a word
	LStrip     bool   `json:"lstrip"`      // swallows the white space before it
	RStrip     bool   `json:"rstrip"`      // swallows the white space after it
}

// addedMatcher is a trie of added tokens. Its zero value is empty.
type addedMatcher struct {
	roots [256]*trieNode
}

type trieNode struct {
	token    *addedToken // the one that ends here, if any
	children map[byte]*trieNode
}

func (m *addedMatcher) insert(text string, token *addedToken) {
	if text == "" {
		return
	}
	if m.roots[text[0]] == nil {
		m.roots[text[0]] = new(trieNode)
	}
	node := m.roots[text[0]]
	for _, b := range []byte(text[1:]) {
		if node.children == nil {
			node.children = make(map[byte]*trieNode)
		}
		if node.children[b] == nil {
			node.children[b] = new(trieNode)
		}
		node = node.children[b]
	}
	node.token = token
}

// longest returns the longest token that is a prefix of text, and its size in bytes. text must not be empty.
func (m *addedMatcher) longest(text string) (token *addedToken, size int) {
	node := m.roots[text[0]]
	for n := 1; node != nil; n++ {
		if node.token != nil {
			token, size = node.token, n
		}
		if n == len(text) {
			break
		}
		node = node.children[text[n]]
	}
	return token, size
}

// split passes on, in order, the added tokens in s and the text between them.
// A special token that is followed by a guard stays text.
func (m *addedMatcher) split(s span, work *meter, emitToken func(int32), emitText func(span)) {
	text := s.text
	done := 0
	for at := 0; at < len(text) && work.err == nil; {
		token, size := m.longest(text[at:])
		if token == nil {
			at++
			continue
		}
		start, end := at, at+size
		at = end
		guarded := token.Special && strings.HasPrefix(text[end:], guard)
		if guarded || token.SingleWord && insideWord(text[:start], text[end:]) {
			continue
		}
		if token.LStrip {
			start = max(start, done)
			start -= trailingSpace(text[done:start])
		}
		if token.RStrip {
			end = max(end, done)
			end += leadingSpace(text[end:])
		}
		if start >= end {
			continue // swallowed by the token before it
		}
		if done < start {
			emitText(s.slice(done, start))
		}
		emitToken(token.ID)
		done = end
	}
	if done < len(text) && work.err == nil {
		emitText(s.slice(done, len(text)))
	}
}

func insideWord(before, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return isWord(previous) || isWord(next)
}
