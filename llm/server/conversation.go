package server

import (
	"encoding/json"
	"strings"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

// readChat adds a conversation to a request, as tokens. It also returns the tools that it may call.
func (s *Server) readChat(b *body, request llm.Request, encode encoder) (llm.Request, []json.RawMessage, error) {
	request.Tools = s.readTools(b)
	for message := range b.objects("messages") {
		request.Messages = append(request.Messages, readMessage(message))
	}
	if len(request.Messages) == 0 {
		b.fail("messages", "must be a list of at least one message")
	}
	b.read("chat_template_kwargs", &request.TemplateVariables, "an object")
	s.readEffort(b, &request)
	b.refuse(unsupportedInPrompt, unsupportedInConversation)
	if b.err() != nil {
		return llm.Request{}, nil, b.err()
	}
	encoded, err := encode.run(request)
	return encoded, request.Tools, renamed(err, "messages")
}

func readMessage(b *body) llm.Message {
	m := llm.Message{Role: b.text("role")}
	switch m.Role {
	case "system", "user", "assistant", "tool":
	case "developer":
		m.Role = "system"
	default:
		b.fail("role", "is %.20q, but must be system, developer, user, assistant or tool", m.Role)
	}
	m.Content = readContent(b)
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

// readContent reads a string, or text parts, which it joins with newlines.
func readContent(b *body) (text string) {
	if !b.has("content") || b.is("content", &text) {
		return text
	} else if !b.is("content", new([]json.RawMessage)) {
		b.fail("content", "must be a string or a list of text parts")
	}
	var parts []string
	for part := range b.objects("content") {
		if kind := part.text("type"); kind != "text" {
			part.fail("type", "is %.20q, but only text is supported", kind)
		} else if !part.read("text", &text, "a string") {
			part.missing("text")
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "\n")
}

func readCall(b *body) tokenizer.ToolCall {
	b.only("type", "function")
	function := b.object("function")
	call := tokenizer.ToolCall{Name: function.text("name")}
	b.read("id", &call.ID, "a string")
	if !function.is("arguments", &call.Arguments) && function.has("arguments") { // Some clients send the object itself.
		call.Arguments = string(function.fields["arguments"])
	}
	if strings.TrimSpace(call.Arguments) == "" {
		call.Arguments = "{}"
	}
	if json.Unmarshal([]byte(call.Arguments), new(map[string]json.RawMessage)) != nil {
		function.fail("arguments", "must be the text of a JSON object")
	}
	return call
}

func (s *Server) readTools(b *body) (tools []json.RawMessage) {
	for tool := range b.objects("tools") {
		tool.only("type", "function")
		function := tool.object("function")
		function.text("name")
		function.read("description", new(string), "a string")
		function.object("parameters")
		tool.refuse(unsupportedInTool)
		function.refuse(unsupportedInFunction)
	}
	var choice string
	b.only("tool_choice", "auto", "none")
	if b.is("tool_choice", &choice) && choice == "none" {
		return nil
	}
	b.is("tools", &tools)
	if len(tools) > 0 && !s.format.Tools() {
		b.fail("tools", "cannot be used: this model's chat template has no format for calls that Quire can parse")
	}
	return tools
}
