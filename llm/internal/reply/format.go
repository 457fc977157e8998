// Package reply sorts what a chat model writes into reasoning, content and tool calls.
package reply

import (
	"encoding/json"

	"github.com/quire/quire/llm/tokenizer"
)

// Format is how one model writes its replies. It is safe for concurrent use.
type Format struct{}

// Detect finds the format from the chat template and the vocabulary. t may be nil.
func Detect(*tokenizer.Tokenizer) *Format { return new(Format) }

// Tools reports whether the template passes tools on, and the model's calls can be parsed.
func (f *Format) Tools() bool { return false }

// Markers returns the special tokens that a parser must be given as text.
func (f *Format) Markers() []int32 { return nil }

// NewParser returns a parser for one reply to prompt.
func (f *Format) NewParser([]int32, []json.RawMessage) *Parser { return new(Parser) }

// Delta is what some more text adds to a reply.
type Delta struct {
	Reasoning, Content string
	Calls              []Call
}

// Call is a whole tool call. Its Arguments are a JSON object.
type Call struct{ Name, Arguments string }

// Parser reads one reply as it is generated.
type Parser struct{}

// Push returns what text decides.
func (p *Parser) Push(text string) Delta { return Delta{Content: text} }

// Flush ends the reply, and returns what was held back.
func (p *Parser) Flush() Delta { return Delta{} }
