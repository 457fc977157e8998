package reply

import (
	"encoding/json"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
)

// Start is where a prompt leaves the reply. It is comparable, and prints with %v.
type Start struct{ state state }

// Start looks at the end of a chat's prompt.
func (f *Format) Start(prompt []int32) Start {
	if !f.thinks {
		return Start{answering}
	}
	tail := spell(f.tokenizer, prompt[max(0, len(prompt)-promptTail):])
	tail = strings.TrimRight(tail, space)
	switch {
	case strings.HasSuffix(tail, thinkOpener):
		return Start{thinking}
	case strings.HasSuffix(tail, thinkCloser):
		return Start{answering}
	}
	return Start{starting}
}

// Rules are what a request asks of a reply.
type Rules struct {
	Start Start
	// Tools are those in the prompt, and Callable those of them that the reply may call.
	Tools, Callable   []json.RawMessage
	MustCall, OneCall bool
	// Content, unless nil, builds the expression that the content must match. The reply then has
	// either such content or calls.
	Content func(*grammar.Builder) (*grammar.Expr, error)
}

// NeedsGrammar reports whether it takes a grammar to hold a reply to the rules.
func (f *Format) NeedsGrammar(r *Rules) bool { return r.Content != nil }

// Grammar returns the expression for a whole reply, whose thinking is free.
func (f *Format) Grammar(b *grammar.Builder, r *Rules) (*grammar.Expr, error) {
	answer, err := r.Content(b)
	if err != nil || r.Start.state == answering {
		return answer, err
	}
	blank := b.Repeat(b.Literal("\n"), 0, 2)
	rest := b.Sequence(b.TextWithout(thinkCloser), b.Marker(thinkCloser), blank, answer)
	if r.Start.state == thinking {
		return rest, nil
	}
	return b.Choice(answer, b.Sequence(blank, b.Marker(thinkOpener), rest)), nil
}

// EndOfThinking returns the text that ends a reply's thinking, with its markers spelled out.
func (f *Format) EndOfThinking() string { return "\n" + thinkCloser + "\n\n" }
