package server

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/quire/quire/llm"
)

// readChat returns a request with the conversation of a chat completion added.
func readChat(b *body, r llm.Request) llm.Request {
	r.Tools = readChatTools(b)
	readToolChoice(b, &r)
	for message := range b.objects("messages") {
		r.Messages = append(r.Messages, readMessage(message))
	}
	if len(r.Messages) == 0 {
		b.fail("messages", "must be a list of at least one message")
	}
	readTemplateOptions(b, &r)
	return r
}

// readTemplateOptions reads what shapes the prompt of a conversation on any route, besides its messages and tools.
func readTemplateOptions(b *body, r *llm.Request) {
	b.read("chat_template_kwargs", &r.TemplateVariables, "an object")
	readThinking(b, r)
	b.read("continue_final_message", &r.Continue, "true or false")
	readGenerationPrompt(b, r)
	b.refuse(unsupportedInPrompt, unsupportedInConversation)
}

// readGenerationPrompt reads whether the template opens a turn for the answer.
func readGenerationPrompt(b *body, r *llm.Request) {
	const field = "add_generation_prompt"
	switch opens := b.flag(field); {
	case opens && r.Continue:
		b.fail(field, "cannot be true where the final message is continued")
	case !opens && !r.Continue && b.has(field):
		variables := map[string]json.RawMessage{}
		maps.Copy(variables, r.TemplateVariables)
		variables[field] = b.fields[field]
		r.TemplateVariables = variables
	}
}

func readMessage(b *body) llm.Message {
	m := llm.Message{Role: b.text("role")}
	switch m.Role {
	case "system", "developer", "user", "assistant", "tool":
	default:
		b.fail("role", "is %.20q, but must be system, developer, user, assistant or tool", m.Role)
	}
	m.Content = readText(b, "content", "text")
	if !b.has("content") && m.Role != "assistant" {
		b.missing("content")
	}
	b.read("name", &m.Name, "a string")
	b.read("tool_call_id", &m.ToolCallID, "a string")
	b.read(b.nameOf("reasoning_content", "reasoning"), &m.Reasoning, "a string")
	b.refuse(unsupportedInMessage)
	for call := range b.objects("tool_calls") {
		m.ToolCalls = append(m.ToolCalls, readCall(call))
	}
	return m
}

// readText reads a string, or parts of some types with a text each, which it joins with newlines.
func readText(b *body, field string, types ...string) (text string) {
	if !b.has(field) || b.is(field, &text) {
		return text
	} else if !b.is(field, new([]json.RawMessage)) {
		b.fail(field, "must be a string or a list of text parts")
	}
	var parts []string
	for part := range b.objects(field) {
		if kind := part.text("type"); !slices.Contains(types, kind) {
			part.fail("type", "is %.20q, but only text is supported", kind)
		}
		parts = append(parts, part.anyText("text"))
	}
	return strings.Join(parts, "\n")
}

func readCall(b *body) llm.ToolCall {
	b.only("type", "function")
	function := b.object("function")
	call := llm.ToolCall{Name: function.text("name"), Arguments: readArguments(function, "arguments")}
	b.read("id", &call.ID, "a string")
	return call
}

// readArguments reads the arguments of an earlier call: an object, or the text that the model wrote.
func readArguments(b *body, field string) (arguments string) {
	if quoted := b.is(field, &arguments); !quoted && b.has(field) {
		b.object(field)
		arguments = string(b.fields[field])
	}
	if strings.TrimSpace(arguments) == "" {
		return "{}"
	}
	return arguments
}
