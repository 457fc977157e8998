package server

import (
	"strings"
	"unicode/utf8"
)

// contentTokens picks the tokens that make up a chat's content, for its logprobs. That leaves out
// the end token, a stop string, thinking and calls. A token that is partly content is cut to that part.
type contentTokens struct {
	pending []pendingToken // not yet known to be in the content or not
	partial bool           // the last token that was kept ended within a character
}

type pendingToken struct {
	scoredToken
	piece   string
	content string // its characters that have become content
}

func (c *contentTokens) add(token scoredToken, piece []byte) {
	c.pending = append(c.pending, pendingToken{scoredToken: token, piece: string(piece)})
}

// match takes more content, and for each of its bytes the offset of that character in the generated
// text. It returns the tokens that are now known to be content. With last set, it decides on all.
func (c *contentTokens) match(content string, offsets []int, last bool) (tokens []scoredToken) {
	for i, r := range content {
		// A character belongs to the token that completes it.
		for len(c.pending) > 1 && c.pending[1].offset <= offsets[i] {
			tokens = c.settle(tokens, c.pending[1].offset == offsets[i])
		}
		if len(c.pending) > 0 {
			c.pending[0].content += string(r)
		}
	}
	for len(c.pending) > 0 && (last || c.pending[0].whole()) {
		tokens = c.settle(tokens, false)
	}
	return tokens
}

func (p *pendingToken) whole() bool { return p.piece != "" && strings.HasSuffix(p.content, p.piece) }

// settle appends the oldest pending token to tokens if it is content. With leadsOn, it holds the first bytes
// of a character that is content.
func (c *contentTokens) settle(tokens []scoredToken, leadsOn bool) []scoredToken {
	p := c.pending[0]
	c.pending = c.pending[1:]
	if !utf8.ValidString(p.piece) { // It has part of a character, and cannot be cut.
		c.partial = p.content != "" || leadsOn
		if c.partial {
			tokens = append(tokens, p.scoredToken)
		}
		return tokens
	}
	if !p.whole() {
		p.part = p.content
		if c.partial { // Replacement characters stand for the previous token's bytes.
			p.part = strings.TrimLeft(p.part, string(utf8.RuneError))
		}
		if p.part == "" {
			return tokens
		}
	}
	c.partial = false
	return append(tokens, p.scoredToken)
}
