package server

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/quire/quire/llm"
)

// readChatTools reads the tools of a chat completion, which go to the template as they are.
func readChatTools(b *body) (tools []json.RawMessage) {
	for tool := range b.objects("tools") {
		tool.only("type", "function")
		tool.refuse(unsupportedInTool)
		checkFunction(tool.object("function"), "parameters")
	}
	b.is("tools", &tools)
	return tools
}

// readFlatTools reads tools whose function is not in an inner object, and returns them as a chat completion has them.
func readFlatTools(b *body, kind, schemaField string) (tools []json.RawMessage) {
	fields := []string{"name", "description", schemaField, "strict", "input_examples", "output_schema"}
	for tool := range b.objects("tools") {
		tool.only("type", kind)
		checkFunction(tool, schemaField)
		var members []string
		for _, field := range fields {
			name := field
			if field == schemaField {
				name = "parameters"
			}
			if tool.has(field) {
				members = append(members, fmt.Sprintf("%q: %s", name, tool.fields[field]))
			}
		}
		tools = append(tools, fmt.Appendf(nil, `{"type": "function", "function": {%s}}`, strings.Join(members, ", ")))
	}
	return tools
}

// checkFunction checks the definition of a function, whose schema is in a given field.
func checkFunction(function *body, schemaField string) {
	function.text("name")
	function.read("description", new(string), "a string")
	function.object(schemaField)
	function.flag("strict")
	function.refuse(unsupportedInTool)
}

// readToolChoice reads which tools an answer may or must call, as either of OpenAI's APIs says it.
func readToolChoice(b *body, r *llm.Request) {
	r.OneCall = b.has("parallel_tool_calls") && !b.flag("parallel_tool_calls")
	if !b.has("tool_choice") || b.is("tool_choice", &r.ToolChoice) {
		b.only("tool_choice", "auto", "none", "required")
		return
	}
	choice := b.object("tool_choice")
	if choice.text("type") != "allowed_tools" {
		r.ToolChoice, r.AllowedTools = llm.ToolsRequired, []string{readFunctionName(choice)}
		return
	}
	allowed := choice.unwrap("allowed_tools")
	allowed.only("mode", "auto", "required")
	r.ToolChoice = llm.ToolChoice(allowed.text("mode"))
	for tool := range allowed.objects("tools") {
		r.AllowedTools = append(r.AllowedTools, readFunctionName(tool))
	}
	if len(r.AllowedTools) > 0 {
		return
	}
	if !allowed.has("tools") || r.ToolChoice == llm.ToolsRequired {
		allowed.fail("tools", "must name at least one tool")
	}
	r.ToolChoice = llm.ToolsNone
}

func readFunctionName(reference *body) string {
	reference.only("type", "function")
	return reference.unwrap("function").text("name")
}
