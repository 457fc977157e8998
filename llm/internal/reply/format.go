// Package reply splits a chat model's output into reasoning, content and tool calls.
package reply

import (
	"slices"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

const (
	thinkOpener = "<think>"
	thinkCloser = "</think>"
	space       = " \t\r\n"

	// promptTail is how many of a prompt's last tokens are searched for the think opener and the white space after it.
	promptTail = 16
)

// Format is how one model writes its replies. It is safe for concurrent use.
type Format struct {
	tokenizer *tokenizer.Tokenizer
	thinks    bool
	calls     *syntax // nil if there is none that we can parse

	markers    []string // the texts that shape a reply
	special    []string // those that are special tokens
	specialIDs []int32
}

// Detect finds the format from the chat template and the vocabulary. t may be nil.
func Detect(t *tokenizer.Tokenizer) *Format {
	f := &Format{tokenizer: t}
	if t == nil {
		return f
	}
	f.thinks = t.TemplateMentions(thinkOpener) || t.TemplateMentions(thinkCloser) || hasToken(t, thinkCloser)
	if f.thinks {
		f.markers = []string{thinkOpener, thinkCloser}
	}
	f.calls = detectCalls(t)
	if f.calls != nil && f.calls.opener != "" {
		f.markers = append(f.markers, f.calls.opener, f.calls.closer)
	}
	for _, marker := range f.markers {
		if id, ok := tokenFor(t, marker); ok && t.Decode([]int32{id}) == "" {
			f.special = append(f.special, marker)
			f.specialIDs = append(f.specialIDs, id)
		}
	}
	return f
}

// Tools reports whether the template passes tools on, and the model's calls can be parsed.
func (f *Format) Tools() bool { return f.calls != nil }

// Markers returns the special tokens that a parser must be given as text.
func (f *Format) Markers() []int32 { return slices.Clone(f.specialIDs) }

// Thinks reports whether the model can think before it answers.
func (f *Format) Thinks() bool { return f.thinks }

// NewParser returns a parser for one reply. Without callable tools, it looks for no calls.
func (f *Format) NewParser(r *Rules) *Parser {
	p := &Parser{scanner: scanner{markers: f.markers}, special: f.special, tools: &toolbox{definitions: r.Callable}}
	p.reasoning.trimsStart = true
	p.state, p.oneCall = r.Start.state, r.OneCall
	if len(r.Callable) > 0 {
		p.calls = f.calls
	}
	return p
}

// tokenFor returns the token whose text is marker, if there is one.
func tokenFor(t *tokenizer.Tokenizer, marker string) (int32, bool) {
	ids, _ := t.EncodeBare(marker) // fails only for invalid UTF-8
	for _, id := range ids {
		if strings.Trim(string(t.Piece(id)), space) == marker {
			return id, true
		}
	}
	return 0, false
}

func hasToken(t *tokenizer.Tokenizer, marker string) bool {
	_, ok := tokenFor(t, marker)
	return ok
}

// spell returns the text of ids, special tokens included.
func spell(t *tokenizer.Tokenizer, ids []int32) string {
	var text []byte
	for _, id := range ids {
		text = append(text, t.Piece(id)...)
	}
	return string(text)
}
