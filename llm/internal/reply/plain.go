package reply

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

// plainSyntax is for models that have no format of their own.
var plainSyntax = syntax{
	name: "plain", before: "CALL ", head: "$name", separator: "\n",
	arguments: argumentSyntax{open: " {", close: "}", Arguments: jsonArguments.Arguments},
}

// describeTools moves a chat's tools into its system message.
func (f *Format) describeTools(chat tokenizer.Chat) (tokenizer.Chat, error) {
	var text strings.Builder
	text.WriteString("You have these tools:\n")
	for i, definition := range chat.Tools {
		t := readTool(definition)
		if t.Name == "" {
			return chat, &tokenizer.ChatError{Field: "tools", Err: fmt.Errorf("tools[%d]: the tool has no name", i)}
		}
		fmt.Fprintf(&text, "\n%s: %s\nParameters: %s\n", t.Name, t.Description, respaced(string(t.Parameters)))
	}
	if f.calls != nil {
		text.WriteString("\nTo call a tool, write:\n" + f.calls.example())
	}
	chat.Tools = nil
	if count := leadingSystem(chat.Messages); count > 0 {
		chat.Messages[count-1].Content = paragraphs(chat.Messages[count-1].Content, text.String())
	} else {
		chat.Messages = append([]tokenizer.Message{{Role: "system", Content: text.String()}}, chat.Messages...)
	}
	return chat, nil
}

// plainTurns writes calls into the assistant's content, and turns their results into messages from the user.
func plainTurns(messages []tokenizer.Message) (plain []tokenizer.Message) {
	var results []string
	for i, m := range messages {
		switch {
		case m.Role == "tool":
			results = append(results, "Result: "+m.Content)
			if i+1 < len(messages) && (messages[i+1].Role == "tool" || messages[i+1].Role == "user") {
				continue
			}
			m = tokenizer.Message{Role: "user"}
		case len(m.ToolCalls) > 0:
			var calls []string
			for _, call := range m.ToolCalls {
				calls = append(calls, plainSyntax.write(call.Name, respaced(cmp.Or(call.Arguments, "{}"))))
			}
			m.Content = paragraphs(m.Content, strings.Join(calls, plainSyntax.separator))
			m.ToolCalls = nil
		}
		m.Content = paragraphs(append(results, m.Content)...)
		results = nil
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
