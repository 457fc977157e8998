package reply

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

var shortID = regexp.MustCompile("^" + mistralID + "$")

// Adapt returns a chat as the model's template takes it. It changes a message in the same way on every
// turn, so that a prompt begins with the one before. wantsJSON says that the content must be JSON.
func (f *Format) Adapt(chat tokenizer.Chat, wantsJSON bool) (tokenizer.Chat, error) {
	t := &f.template
	var described []*tool
	if !t.listsTools {
		described = newToolbox(chat.Tools).list
	}
	if i := slices.IndexFunc(described, func(t *tool) bool { return t.Name == "" }); i >= 0 {
		return chat, &tokenizer.ChatError{Field: "tools", Err: fmt.Errorf("tools[%d]: the tool has no name", i)}
	}
	chat.Messages = slices.Clone(chat.Messages)
	for i := range chat.Messages {
		f.adaptMessage(&chat.Messages[i])
	}
	if chat.Continue && !t.keepsReasoning {
		chat.Messages[len(chat.Messages)-1].Reasoning = ""
	}
	if t.oneSystem {
		chat.Messages = mergeSystem(chat.Messages)
	}
	if t.noLateSystem {
		chat.Messages = foldLateSystem(chat.Messages)
	}
	usesTools := len(chat.Tools) > 0 || slices.ContainsFunc(chat.Messages, isResult)
	chat.FoldSystem = t.noSystem || t.losesSystem && usesTools

	switch {
	case !t.writesCalls && len(described) > 0:
		chat.Messages = plainTurns(chat.Messages, newHints(described, wantsJSON))
	case !t.writesCalls:
		chat.Messages = plainTurns(chat.Messages, nil)
	case t.oneCall:
		chat.Messages = splitCalls(chat.Messages)
	}
	if len(described) > 0 {
		chat = f.describeTools(chat, described)
	}
	return chat, nil
}

func isResult(m tokenizer.Message) bool { return m.Role == "tool" }

func isSystem(m tokenizer.Message) bool { return m.Role == "system" || m.Role == "developer" }

func (f *Format) adaptMessage(m *tokenizer.Message) {
	t := &f.template
	if m.Role == "developer" && !t.knowsDeveloper {
		m.Role = "system"
	}
	if t.noTextBeside && len(m.ToolCalls) > 0 && m.Reasoning != "" {
		m.Reasoning, m.Content = paragraphs(m.Reasoning, m.Content), ""
	}
	if !t.shortIDs {
		return
	}
	if m.Role == "tool" {
		m.ToolCallID = shortened(m.ToolCallID)
	}
	m.ToolCalls = slices.Clone(m.ToolCalls)
	for i, call := range m.ToolCalls {
		m.ToolCalls[i].ID = shortened(call.ID)
	}
}

// shortened returns an id of nine letters and digits.
func shortened(id string) string {
	if shortID.MatchString(id) {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return base32.StdEncoding.EncodeToString(sum[:])[:9]
}

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// leadingSystem counts the system and developer messages that begin a chat.
func leadingSystem(messages []tokenizer.Message) (count int) {
	for count < len(messages) && isSystem(messages[count]) {
		count++
	}
	return count
}

// mergeSystem makes one message of the leading system and developer messages.
func mergeSystem(messages []tokenizer.Message) []tokenizer.Message {
	count := leadingSystem(messages)
	if count < 2 {
		return messages
	}
	contents := make([]string, count)
	for i := range contents {
		contents[i] = messages[i].Content
	}
	return append([]tokenizer.Message{{Role: "system", Content: paragraphs(contents...)}}, messages[count:]...)
}

// foldLateSystem gives the user each system or developer message after the leading ones. It joins the user's
// messages beside it, since a template may demand that roles alternate.
func foldLateSystem(messages []tokenizer.Message) []tokenizer.Message {
	count := leadingSystem(messages)
	folded := slices.Clone(messages[:count])
	for rest := messages[count:]; len(rest) > 0; rest = rest[count:] {
		count = 0
		var contents []string
		for ; count < len(rest) && (isSystem(rest[count]) || rest[count].Role == "user"); count++ {
			contents = append(contents, rest[count].Content)
		}
		count = max(count, 1)
		if slices.ContainsFunc(rest[:count], isSystem) {
			folded = append(folded, tokenizer.Message{Role: "user", Content: paragraphs(contents...)})
		} else {
			folded = append(folded, rest[:count]...)
		}
	}
	return folded
}

// splitCalls gives each call a message of its own, with its result after it.
func splitCalls(messages []tokenizer.Message) (split []tokenizer.Message) {
	for len(messages) > 0 {
		m := messages[0]
		messages = messages[1:]
		if len(m.ToolCalls) < 2 {
			split = append(split, m)
			continue
		}
		results := map[string][]tokenizer.Message{} // by the id of their call
		count := 0
		for ; count < len(messages) && messages[count].Role == "tool"; count++ {
			id := messages[count].ToolCallID
			results[id] = append(results[id], messages[count])
		}
		takeResult := func(id string) {
			if len(results[id]) > 0 {
				split = append(split, results[id][0])
				results[id] = results[id][1:]
			}
		}
		for _, call := range m.ToolCalls {
			m.ToolCalls = []tokenizer.ToolCall{call}
			split = append(split, m)
			m.Content, m.Reasoning = "", ""
			takeResult(call.ID)
		}
		for _, result := range messages[:count] { // Those of no call come last.
			takeResult(result.ToolCallID)
		}
		messages = messages[count:]
	}
	return split
}
