package reply

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

// syntax is one family's way to write calls.
type syntax struct {
	// opener and closer enclose a call. Without them, a call is a JSON object that starts the reply
	// or follows another call.
	opener, closer string
	// parse reads what stands between the two. It returns nil if that is malformed.
	parse func(body string, tools *toolbox) []Call
	// quotes, unless nil, reports whether body ends inside a value, where a marker is only text. It
	// gets the body piece by piece; quoted is its result for the piece before.
	quotes func(body string, quoted bool) bool
}

var (
	taggedJSON = &syntax{"<tool_call>", "</tool_call>", parseJSONCall, endsInJSONString}
	taggedXML  = &syntax{"<tool_call>", "</tool_call>", parseXMLCall, endsInParameter}
	pythonList = &syntax{"<|tool_call_start|>", "<|tool_call_end|>", parsePythonCalls, nil}
	bareJSON   = &syntax{parse: parseBareCall}
)

// A made-up tool and a call of it, which show how a template writes such things.
var (
	probeTools = []json.RawMessage{json.RawMessage(`{"type": "function", "function": {
		"name": "probe", "description": "Probes.",
		"parameters": {"type": "object", "properties": {"depth": {"type": "integer", "description": "How deep."}}}}}`)}
	probeMessages = []tokenizer.Message{
		{Role: "user", Content: "Sound it out."},
		{Role: "assistant", ToolCalls: []tokenizer.ToolCall{
			{ID: "call00001", Name: "probe", Arguments: `{"depth": 7}`},
		}},
		{Role: "tool", ToolCallID: "call00001", Content: "Done"},
	}
)

// detectCalls renders a made-up call with the template, and returns the syntax that parses it back, or nil. Searching
// the template for <tool_call> would not do: several families put other formats inside that tag.
func detectCalls(t *tokenizer.Tokenizer) *syntax {
	render := func(messages []tokenizer.Message) string {
		ids, _ := t.EncodeChat(tokenizer.Chat{Messages: messages, Tools: probeTools}) // a refusal shows no syntax
		return spell(t, ids)
	}
	prompt := render(probeMessages[:1])
	if !strings.Contains(prompt, "probe") {
		return nil
	}
	whole := render(probeMessages)
	_, answer, _ := strings.Cut(whole, probeMessages[0].Content) // skips the instructions and their examples
	for _, s := range []*syntax{taggedJSON, taggedXML, pythonList} {
		if s.readsProbe(answer) {
			return s
		}
	}
	if answer, ok := strings.CutPrefix(whole, prompt); ok && bareJSON.readsProbe(answer) {
		return bareJSON
	}
	if hasToken(t, pythonList.opener) && !strings.Contains(answer, "probe") {
		return pythonList // LFM2's templates leave earlier calls out
	}
	return nil
}

func (s *syntax) readsProbe(text string) bool {
	p := &Parser{calls: s, tools: &toolbox{definitions: probeTools}}
	if s.opener != "" {
		p.scanner.markers = []string{s.opener, s.closer}
	}
	return slices.ContainsFunc(p.Push(text).Calls, func(c Call) bool {
		return c.Name == "probe" && strings.Join(strings.Fields(c.Arguments), "") == `{"depth":7}`
	})
}
