package reply

import (
	"encoding/json"
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/tokenizer"
)

// promptEnd is how many of a prompt's last tokens are searched for markup.
const promptEnd = 32

type state int

const (
	answering state = iota
	starting        // thinking may follow
	thinking
)

// Start is where a prompt leaves the reply. It is comparable, and prints with %v.
type Start struct {
	State     state
	Continued bool // the reply goes on from a message's text
}

// Start looks at the end of a chat's prompt.
func (f *Format) Start(prompt []int32) Start {
	if f.tokenizer == nil {
		return Start{}
	}
	return Start{State: f.layout.start(f.tokenizer.Excerpt(prompt[max(0, len(prompt)-promptEnd):]))}
}

// StartWithin is Start for a prompt that ends within the last message of an adapted chat.
func (f *Format) StartWithin(last tokenizer.Message, prompt []int32) Start {
	switch {
	case last.Content == "" && last.Reasoning == "":
		return f.Start(prompt)
	case last.Content == "" || f.layout.leavesThinkingOpen(last.Content):
		return Start{thinking, true}
	}
	return Start{answering, true}
}

// Rules are what a request asks of a reply. They belong to one goroutine, and do not change after their first use.
type Rules struct {
	Start Start
	// Tools are those in the prompt, and Callable those of them that the reply may call.
	Tools, Callable   []json.RawMessage
	MustCall, OneCall bool
	// Content, unless nil, builds the expression that the content must match. The reply then has
	// either such content or calls.
	Content func(*grammar.Builder) (*grammar.Expr, error)

	callable *toolbox // read once for all samples
	relaxed  bool
}

func (r *Rules) toolbox() *toolbox {
	if r.callable == nil {
		r.callable = newToolbox(r.Callable)
	}
	return r.callable
}

// Relax lets the tools that are not strict take any arguments, for when their schemas are too much for a
// grammar. It reports whether that changes anything.
func (r *Rules) Relax() bool {
	changes := !r.relaxed && slices.ContainsFunc(r.toolbox().list, func(t *tool) bool { return !t.Strict })
	r.relaxed = true
	return changes
}

// NeedsGrammar reports whether it takes a grammar to hold a reply to the rules.
func (f *Format) NeedsGrammar(r *Rules) bool {
	switch {
	case r.Content != nil || r.MustCall || len(r.Callable) < len(r.Tools):
		return true
	case len(r.Callable) == 0:
		return false
	}
	return r.OneCall || !f.template.listsTools ||
		slices.ContainsFunc(r.toolbox().list, func(t *tool) bool { return t.Strict })
}

// Grammar returns the expression for a whole reply, whose thinking is free.
func (f *Format) Grammar(b *grammar.Builder, r *Rules) (*grammar.Expr, error) {
	g := &grammarBuilder{Builder: b, rules: r, special: f.special, compiled: map[argumentsKey]*grammar.Expr{}}
	return f.layout.grammar(g)
}

// EndOfThinking returns the text that ends a reply's thinking, with its markers spelled out.
func (f *Format) EndOfThinking() string { return f.layout.endOfThinking() }
