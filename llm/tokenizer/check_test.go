package tokenizer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	question = Message{Role: "user", Content: "Bind it."}
	twoCalls = Message{
		Role: "assistant", Content: "At once.", Reasoning: "So.", ToolCalls: []ToolCall{{Name: "f"}, {Name: "g"}},
	}
	result = Message{Role: "tool", Name: "f", ToolCallID: "1"}
)

func chatOf(messages ...Message) Chat { return Chat{Messages: messages} }

// eachMessage returns a template with body in a loop over the messages m.
func eachMessage(body string) string { return "{% for m in messages %}" + body + "{% endfor %}" }

func TestWhatATemplateDropsIsAnError(t *testing.T) {
	const noPlace = "the chat template has no place for this "
	base := loadFamily(t, "smollm2")
	tools := offering(`{"function": {"name": "hi"}}`, `{"name": "f"}`)
	contents := eachMessage("{{ m.content }}")
	only := func(condition string) string { return eachMessage("{{ m.content if " + condition + " }}") }
	for _, c := range []struct {
		source      string
		chat        Chat
		field, want string
	}{
		{contents, tools, "tools", "tools[0]: " + noPlace + "tool"},
		{"{{ 'Use tools.' if tools }}" + contents, tools, "tools", "tools[0]"},
		{"{{ tools[0] | tojson }}" + contents, tools, "tools", "tools[1]"},
		{contents, chatOf(question, twoCalls), "messages", "messages[1].tool_calls[0]: " + noPlace + "call"},
		{contents + "{{ messages[1].tool_calls[0] }}", chatOf(question, twoCalls), "messages", "tool_calls[1]"},
		{only("m.role != 'tool'"), chatOf(question, result), "messages", noPlace + "tool message"},
		{chatTemplate(t, "instructions"), chatOf(briefing, question), "messages", "messages[0]: " + noPlace + "system"},
		{only("loop.first or m.role != 'system'"), chatOf(briefing, briefing), "messages", "messages[1]"},
		{"{{ messages[-1].content }}", chatOf(question, question), "messages", "messages[0]: " + noPlace + "user"},
	} {
		var fault *ChatError
		require.ErrorAs(t, withTemplate(t, base, c.source).CheckChat(c.chat), &fault, c.source)
		assert.Equal(t, c.field, fault.Field, c.source)
		assert.ErrorContains(t, fault, c.want, c.source)
	}
}

func TestATemplateMayChangeWhatItKeeps(t *testing.T) {
	base := loadFamily(t, "smollm2")
	chat := chatOf(briefing, Message{Role: "user", Content: " "}, twoCalls, result, Message{Role: "assistant"})
	chat.Tools = rawJSON(`{"function": {"name": "f", "parameters": {}}}`)
	sources := []string{
		"{{ tools[0].function.name }}" +
			eachMessage("{{ m.tool_calls | upper if m.tool_calls else m.content | trim | e }}"),
		"{{ tools }}{{ messages }}{{ raise_exception('no') if messages[0].content != 'Bind the pages.' }}",
	}
	for _, name := range toolTemplates {
		sources = append(sources, chatTemplate(t, name))
	}
	for _, source := range sources {
		assert.NoError(t, withTemplate(t, base, source).CheckChat(chat), source)
	}
}

func TestARoleIsStandardOrTheTemplatesOwn(t *testing.T) {
	base := loadFamily(t, "smollm2")
	for _, c := range []struct{ body, known, unknown string }{
		{"{{ m.role }}{{ m['content'] }}", "system tool", "usr User content developer"},
		{"{{ m.role | capitalize }}{{ m.content }}", "user", "narrator"},
		{"{{ '?' if m.role == 'user' else '!' }}{{ m.content }}", "assistant", "bot"},
		{"{{ 'result' if m.role in ['tool', 'ipython'] else m.role }}{{ m.content }}", "ipython", "python"},
		{"{{ 'model' if m.role == 'assistant' else m.role }}{{ m.content }}", "model", "bot"},
		{"{{ m.content if m.role | lower in ['user', 'developer'] }}", "User developer", "usr"},
		{"{{ m.role if m.role in ['user', 'critic'] else raise_exception('no') }}{{ m.content }}", "critic", "usr"},
	} {
		tok := withTemplate(t, base, eachMessage(c.body))
		check := func(role string) error { return tok.CheckChat(chatOf(question, Message{Role: role, Content: "a"})) }
		for role := range strings.FieldsSeq(c.known) {
			assert.NoError(t, check(role), c.body)
		}
		for _, role := range append(strings.Fields(c.unknown), "") {
			assert.ErrorContains(t, check(role), fmt.Sprintf("messages[1].role: %q is not", role), c.body)
		}
	}

	var crowd Chat
	for i := range maxOwnRoles + 1 {
		crowd.Messages = append(crowd.Messages, Message{Role: fmt.Sprint(i), Content: "a"})
	}
	tok := withTemplate(t, base, eachMessage("{{ m.role | length }}{{ m.content }}"))
	assert.ErrorContains(t, tok.CheckChat(crowd), "more than 8 roles")
}

// The calls are spelled as by the later templates of LFM2.5, which write them themselves.
func TestCallsGoIntoTheContentWhereTheTemplateExpectsThemThere(t *testing.T) {
	tok := mustLoad(t, files{
		tokenizerFile: seedFile(t, familyDir("lfm2"), tokenizerFile),
		configFile:    `{"additional_special_tokens": ["<|tool_call_start|>", "<|tool_call_end|>"]}`,
		templateFile:  eachMessage("{{ m.content }}"),
	})
	chat := chatOf(Message{Role: "assistant", Content: "On it.", ToolCalls: []ToolCall{
		{Name: "bind", Arguments: `{"title": "a\"b", "sewn": true, "pages": [1, null]}`}, {Name: "rest"},
	}})
	require.NoError(t, tok.CheckChat(chat))
	ids, err := tok.EncodeChat(chat)
	require.NoError(t, err)
	want, err := tok.EncodeBare(`<|tool_call_start|>[bind(title="a\"b", sewn=True, pages=[1, None]), ` +
		`rest()]<|tool_call_end|>On it.`)
	require.NoError(t, err)
	assert.Equal(t, want, ids)
}
