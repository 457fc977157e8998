package llm

import (
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm/tokenizer"
)

// ContentToken is a token of a chat's content, as opposed to the end token, a stop string, thinking and calls.
type ContentToken struct {
	ID      int32
	Part    string // if only some of the token's text is content, that text
	LogProb float64
	Top     []Candidate
}

// contentTokens picks the tokens that make up a chat's content.
type contentTokens struct {
	tokenizer *tokenizer.Tokenizer
	pending   []pendingToken // not yet known to be in the content or not
	partial   bool           // the last token that was kept ended within a character
}

type pendingToken struct {
	ContentToken
	offset  int // characters before it
	piece   string
	content string // its characters that have become content
}

func (c *contentTokens) add(token *Token, offset int) {
	c.pending = append(c.pending, pendingToken{
		ContentToken: ContentToken{ID: token.ID, LogProb: token.LogProb, Top: token.Top},
		offset:       offset,
		piece:        string(c.tokenizer.Piece(token.ID)),
	})
}

// match takes more content, and for each of its bytes the offset of that character in the generated text.
// No later content comes from before the offset settled. It returns the tokens that are now known to be
// content. With last set, it decides on all.
func (c *contentTokens) match(content string, offsets []int, settled int, last bool) (tokens []ContentToken) {
	for i, r := range content {
		// A character belongs to the token that completes it.
		for len(c.pending) > 1 && c.pending[1].offset <= offsets[i] {
			tokens = c.settle(tokens, c.pending[1].offset == offsets[i])
		}
		if len(c.pending) > 0 {
			c.pending[0].content += string(r)
		}
	}
	for len(c.pending) > 0 && (last || c.pending[0].whole() || len(c.pending) > 1 && c.pending[1].offset < settled) {
		tokens = c.settle(tokens, false)
	}
	return tokens
}

func (p *pendingToken) whole() bool { return p.piece != "" && strings.HasSuffix(p.content, p.piece) }

// settle appends the oldest pending token to tokens if it is content. With leadsOn, it holds the first bytes
// of a character that is content.
func (c *contentTokens) settle(tokens []ContentToken, leadsOn bool) []ContentToken {
	p := c.pending[0]
	c.pending = c.pending[1:]
	if !utf8.ValidString(p.piece) { // It has part of a character, and cannot be cut.
		c.partial = p.content != "" || leadsOn
		if c.partial {
			tokens = append(tokens, p.ContentToken)
		}
		return tokens
	}
	if !p.whole() {
		p.Part = p.content
		if c.partial { // Replacement characters stand for the previous token's bytes.
			p.Part = strings.TrimLeft(p.Part, string(utf8.RuneError))
		}
		if p.Part == "" {
			return tokens
		}
	}
	c.partial = false
	return append(tokens, p.ContentToken)
}
