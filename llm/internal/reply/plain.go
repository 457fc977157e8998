package reply

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

// plainSyntax is for models that have no format of their own. A reply is one call or none, since small
// models would otherwise repeat it.
var plainSyntax = syntax{
	name: "plain", before: "Call: ", head: "$name", single: true, leading: true,
	arguments: argumentSyntax{open: " {", close: "}", Arguments: jsonArguments.Arguments},
}

// plainTurns writes calls into the assistant's content, just as the grammar has them, and turns their results
// into messages from the user.
func plainTurns(messages []tokenizer.Message, hints *hints) (plain []tokenizer.Message) {
	var results []string
	for i, m := range messages {
		switch {
		case m.Role == "tool":
			results = append(results, "Result: "+m.Content)
			if i+1 < len(messages) && (messages[i+1].Role == "tool" || messages[i+1].Role == "user") {
				continue
			}
			m = tokenizer.Message{Role: "user", Content: paragraphs(append(results, hints.afterResult())...)}
			results = nil
		case m.Role == "user":
			m.Content = paragraphs(append(results, m.Content, hints.afterQuestion(m.Content))...)
			results = nil
		case len(m.ToolCalls) > 0:
			calls := make([]string, len(m.ToolCalls))
			for i, call := range m.ToolCalls {
				calls[i] = plainSyntax.write(call.Name, respaced(cmp.Or(call.Arguments, "{}")))
				hints.noteCall(call.Name)
			}
			m.Content = paragraphs(m.Content, strings.Join(calls, "\n"))
			m.ToolCalls = nil
		}
		plain = append(plain, m)
	}
	return plain
}

// respaced returns JSON spaced as a grammar has it. It leaves other text as it is.
func respaced(text string) string {
	if !json.Valid([]byte(text)) {
		return text
	}
	var out strings.Builder
	inString, escaped := false, false
	for _, c := range []byte(text) {
		if inString || !isSpace(c) {
			out.WriteByte(c)
		}
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			inString = !inString
		case !inString && (c == ',' || c == ':'):
			out.WriteByte(' ')
		}
	}
	return out.String()
}
