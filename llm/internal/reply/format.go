// Package reply knows how chat models write their replies. It fits a chat to the model's template, splits
// the reply into reasoning, content and tool calls, and builds the grammars that constrain it.
//
// A [layout] says how a reply's parts follow each other, and a [syntax] how calls are written. The
// families' syntaxes are a table in families.go, from which both parsers and grammars work.
package reply

import (
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/tokenizer"
)

// layout is a way to arrange thinking, content and calls.
type layout interface {
	// markup returns the texts that shape a reply.
	markup() []string
	start(promptEnd string) state
	// leavesThinkingOpen reports whether the content of a message ends within thinking.
	leavesThinkingOpen(content string) bool
	// endOfThinking is empty if the model does not think.
	endOfThinking() string
	newReader(r *Rules, constrained bool, out *output) reader
	grammar(g *grammarBuilder) (*grammar.Expr, error)
}

// Format is how one model writes its replies. It is safe for concurrent use.
type Format struct {
	tokenizer *tokenizer.Tokenizer
	layout    layout
	calls     *syntax // nil in harmony
	template  traits

	special    []string // the special tokens within the layout's markup
	specialIDs []int32
	endIDs     []int32
}

// Detect finds the format from the chat template and the vocabulary. t may be nil.
func Detect(t *tokenizer.Tokenizer) *Format {
	f := &Format{tokenizer: t, layout: &tagged{calls: &plainSyntax}, calls: &plainSyntax}
	if t == nil {
		return f
	}
	f.probe()
	for _, markup := range f.layout.markup() {
		for _, id := range specialTokens(t, markup) {
			if !slices.Contains(f.specialIDs, id) {
				f.special = append(f.special, strings.Trim(string(t.Piece(id)), space))
				f.specialIDs = append(f.specialIDs, id)
			}
		}
	}
	f.endIDs = specialTokens(t, strings.Join(callEnders, ""))
	return f
}

func specialTokens(t *tokenizer.Tokenizer, text string) []int32 {
	ids, _ := t.EncodeBare(text) // It fails only for invalid UTF-8.
	return slices.DeleteFunc(ids, func(id int32) bool {
		return !t.IsSpecial(id) || !strings.Contains(text, strings.Trim(string(t.Piece(id)), space))
	})
}

// Markers returns the special tokens that a parser must be given as text.
func (f *Format) Markers() []int32 { return slices.Clone(f.specialIDs) }

// EndTokens returns the special tokens with which the model ends its turn after calls. Its settings may lack them.
func (f *Format) EndTokens() []int32 { return slices.Clone(f.endIDs) }

// Thinks reports whether the model can think before it answers.
func (f *Format) Thinks() bool { return f.layout.endOfThinking() != "" }

// NewParser returns a parser for one reply. Without callable tools, it looks for no calls. It expects
// that the reply follows [Format.Grammar] if the rules need that.
func (f *Format) NewParser(r *Rules) *Parser {
	out := &output{special: f.special, verbatim: r.Content != nil && !r.MustCall, mayCall: len(r.Callable) > 0}
	out.reasoning.trimsStart = !r.Start.Continued
	out.calls.onlyOne = r.OneCall
	return &Parser{out: out, reader: f.layout.newReader(r, f.NeedsGrammar(r), out)}
}
