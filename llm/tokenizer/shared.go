package tokenizer

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// The probes stand in for a chat's later messages. Every template must render the required probes,
// which differ in their text. The others have shapes that make some templates move or change the
// system part; a template may refuse those.
var (
	requiredProbes = [][]Message{
		{{Role: "user", Content: "a"}},
		{{Role: "user", Content: "7 Questions?"}},
	}
	optionalProbes = [][]Message{
		{{Role: "user"}},
		{{Role: "user", Content: "a", Name: "b"}},
		{{Role: "user", Content: "a"}, {Role: "assistant", Content: "b", Reasoning: "c"}, {Role: "user", Content: "d"}},
		{{Role: "user", Content: "a"}, {Role: "system", Content: "\x01"}},
		{
			{Role: "user", Content: "a"},
			{Role: "assistant", Content: "b"},
			{Role: "system", Content: "\x02"},
			{Role: "user", Content: "d"},
		},
		{{Role: "user", Content: "a"}, {Role: "developer", Content: "\x01"}},
		{
			{Role: "user", Content: "a"},
			{Role: "assistant", ToolCalls: []ToolCall{{ID: "call00001", Name: "f"}}},
			{Role: "tool", Content: "b", ToolCallID: "call00001"},
		},
	}
	roleProbe = []Message{{Role: "assistant", Content: "a"}, {Role: "user", Content: "b"}}
)

// SharedPrefix returns how many of a chat's leading ids depend only on the template, the
// leading system and developer messages, the examples, the tools, and the variables that are true or
// false. The ids are those from [Tokenizer.EncodeChat], of a chat that [Tokenizer.CheckChat]
// accepts. In case of doubt it returns 0.
//
// It renders the chat with other messages in place of the later ones, which it never reads.
func (t *Tokenizer) SharedPrefix(chat Chat, ids []int32) int {
	if t.template == nil {
		return 0
	}
	shared, err := t.WithLimit(noLimit).encode(t.sharedText(chat), true)
	if err != nil {
		return 0
	}
	return commonLength(shared[:t.settled(shared)], ids)
}

// sharedText returns the guarded text that starts the chat whatever its later messages are.
func (t *Tokenizer) sharedText(chat Chat) string {
	leading := slices.IndexFunc(chat.Messages, func(m Message) bool {
		return m.Role != "system" && m.Role != "developer"
	})
	if leading < 0 {
		leading = len(chat.Messages)
	}
	leading = min(leading+max(chat.Examples, 0), len(chat.Messages))
	system := chat.Messages[:leading]
	switches, masked := probeVariables(chat.Variables)
	probe := func(later []Message, variables map[string]json.RawMessage) Chat {
		return Chat{
			Messages: slices.Concat(system, later), Tools: chat.Tools, Variables: variables,
			FoldSystem: chat.FoldSystem,
		}
	}
	render := func(later []Message, variables map[string]json.RawMessage) (string, error) {
		return t.render(probe(later, variables))
	}

	shared, err := render(requiredProbes[0], switches)
	if err != nil {
		return ""
	}
	other, err := render(requiredProbes[1], switches)
	if err != nil {
		return ""
	}
	shared = commonText(shared, other)
	if len(masked) > len(switches) {
		other, _ = render(requiredProbes[0], masked) // if that fails, nothing is shared
		shared = commonText(shared, other)
	}
	for _, later := range optionalProbes {
		other, err := render(later, switches)
		if err == nil && !strings.HasPrefix(other, shared) && !t.dropsOneOf(leading, probe(later, switches)) {
			shared = commonText(shared, other)
		}
	}
	// A template that folds the system text into the first turn writes that turn's role ahead of it.
	if other, err := render(roleProbe, switches); err == nil {
		if common := commonText(shared, other); holdsFirst(common, system) == holdsFirst(shared, system) {
			return common
		}
	}
	return shared
}

// dropsOneOf reports whether the template drops one of a chat's leading messages, as some do when a later system
// message follows. [Tokenizer.CheckChat] refuses such chats, so the shared prefix need not hold for them.
func (t *Tokenizer) dropsOneOf(leading int, chat Chat) bool {
	o := newOutline(chat)
	text, err := o.render(t, "", "")
	if err != nil {
		return false
	}
	part, missing := o.firstMissing(text)
	return missing && part.message != none && int(part.message) < leading
}

// probeVariables returns a chat's boolean variables as switches. masked also has the other
// variables, with placeholders for their values, since those may hold an end user's text.
func probeVariables(variables map[string]json.RawMessage) (switches, masked map[string]json.RawMessage) {
	switches, masked = make(map[string]json.RawMessage), make(map[string]json.RawMessage)
	for name, value := range variables {
		value = bytes.TrimSpace(value)
		switch {
		case string(value) == "true", string(value) == "false":
			switches[name], masked[name] = value, value
		case bytes.HasPrefix(value, []byte("[")):
			masked[name] = json.RawMessage(`[{"\u0001": "\u0001"}]`)
		case bytes.HasPrefix(value, []byte("{")):
			masked[name] = json.RawMessage(`{"\u0001": "\u0001"}`)
		case bytes.HasPrefix(value, []byte(`"`)):
			masked[name] = json.RawMessage(`"\u0001"`)
		default:
			masked[name] = json.RawMessage(`987654321`)
		}
	}
	return switches, masked
}

// holdsFirst reports whether guarded text holds the content of the first of messages.
func holdsFirst(text string, messages []Message) bool {
	return len(messages) > 0 &&
		strings.Contains(strings.ReplaceAll(text, guard, ""), strings.TrimSpace(messages[0].Content))
}

// settled returns how many leading ids of a text stay the same whatever is appended to it.
func (t *Tokenizer) settled(ids []int32) int {
	for n := len(ids); n > 0; n-- {
		if t.IsSpecial(ids[n-1]) || n < len(ids) && t.joins != nil && t.joins().reach(ids[n-1], ids[n]) == 0 {
			return n
		}
	}
	return 0
}

// commonText returns the whole characters that start both a and b.
func commonText(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	for 0 < n && n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return a[:n]
}

func commonLength(a, b []int32) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
