package tokenizer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// A label is labelPrefix and labelDigits more digits, which no change of case and no escaping alters.
const labelPrefix, labelDigits = "73915", 9

// outline is a chat with a numbered label in place of each part that must reach the model. Its
// rendering shows what a template drops, whatever the template does to the text that it keeps.
type outline struct {
	chat  Chat
	parts []chatPart // by label; the tools come first
}

// chatPart is a tool, a message's content, or one of its calls.
type chatPart struct{ message, index int32 } // either is none where it does not apply

func newOutline(chat Chat) *outline {
	o := &outline{chat: chat, parts: make([]chatPart, 0, len(chat.Tools)+len(chat.Messages))}
	for i := range chat.Tools {
		o.parts = append(o.parts, chatPart{none, int32(i)})
	}
	o.chat.Messages = slices.Clone(chat.Messages)
	for i := range o.chat.Messages {
		m := &o.chat.Messages[i]
		if m.Reasoning != "" {
			m.Reasoning = "a"
		}
		switch {
		case m.Content != "" && len(m.ToolCalls) > 0:
			m.Content = "a"
		case m.Content != "" || m.Role == "tool":
			m.Content = o.add(i, none)
		}
		m.ToolCalls = slices.Clone(m.ToolCalls)
		for j := range m.ToolCalls {
			m.ToolCalls[j].Arguments = `{"a": "` + o.add(i, j) + `"}`
		}
	}
	return o
}

func label(number int) string { return fmt.Sprintf("%s%0*d", labelPrefix, labelDigits, number) }

func (o *outline) add(message, index int) string {
	o.parts = append(o.parts, chatPart{int32(message), int32(index)})
	return label(len(o.parts) - 1)
}

// labelTool puts a tool's label in its name and description, of which a template writes at least one.
func labelTool(index int, tool *jinja.Dict) {
	function, _ := tool.Get("function")
	if inner, is := function.(*jinja.Dict); is {
		tool = inner
	}
	tool.Set("name", label(index))
	tool.Set("description", label(index))
}

// render returns the outline's text, with one role renamed.
func (o *outline) render(t *Tokenizer, role, renamed string) (string, error) {
	chat := o.chat
	if role != renamed {
		chat.Messages = slices.Clone(chat.Messages)
		for i, m := range chat.Messages {
			if m.Role == role {
				chat.Messages[i].Role = renamed
			}
		}
	}
	text, err := t.runTemplate(chat, labelTool)
	return text.String, err
}

// handlesRole reports whether the template treats role differently from a made-up one; text is its rendering
// of the outline. A template that copies any role also handles the one that it writes for a standard role, as
// Gemma writes "model" for the assistant.
func (o *outline) handlesRole(t *Tokenizer, role, text string) bool {
	const disguise = "51937"
	other, err := o.render(t, role, disguise+role)
	plain := func(text string) string { return strings.ReplaceAll(text, disguise, "") }
	if err != nil || !strings.EqualFold(plain(other), plain(text)) {
		return true
	}
	return other != text && slices.ContainsFunc(standardRoles, func(standard string) bool {
		same, err := o.render(t, role, standard)
		return err == nil && same == text
	})
}

// firstMissing returns the first part whose label is not in the outline's text.
func (o *outline) firstMissing(text string) (_ chatPart, missing bool) {
	found := make([]bool, len(o.parts))
	for {
		_, rest, ok := strings.Cut(text, labelPrefix)
		if !ok || len(rest) < labelDigits {
			break
		}
		if number, err := strconv.ParseUint(rest[:labelDigits], 10, 31); err == nil && int(number) < len(found) {
			found[number] = true
		}
		text = rest
	}
	if i := slices.Index(found, false); i >= 0 {
		return o.parts[i], true
	}
	return chatPart{}, false
}
