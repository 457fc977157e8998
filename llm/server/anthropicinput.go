package server

import (
	"slices"
	"strings"

	"github.com/quire/quire/llm"
)

// anthropicChat is the conversation of a request to /v1/messages.
type anthropicChat struct {
	request llm.Request
	blocks  []block
	marks   []cacheMark
}

// readAnthropicChat adds a conversation to a request.
func readAnthropicChat(b *body, r llm.Request) *anthropicChat {
	c := &anthropicChat{}
	r.Tools = readFlatTools(b, "custom", "input_schema")
	index := 0
	for tool := range b.objects("tools") {
		c.readMark(tool, cacheMark{index: index, onTool: true})
		index++
	}
	readAnthropicToolChoice(b, &r)

	c.readContent(b, "system", "system")
	system := len(c.blocks)
	for message := range b.objects("messages") {
		message.only("role", "system", "user", assistant)
		if !message.has("content") {
			message.missing("content")
		}
		c.readContent(message, "content", message.text("role"))
	}
	if len(c.blocks) == system {
		b.fail("messages", "must be a list of at least one message with content")
		return c
	}
	c.readMark(b, cacheMark{index: len(c.blocks) - 1})

	r.Messages = messagesOf(c.blocks)
	r.Continue = c.blocks[len(c.blocks)-1].role == assistant
	b.spelled["continue_final_message"] = "messages"
	readTemplateOptions(b, &r)
	b.refuse(unsupportedInAnthropic)
	if r.Think == nil && r.ReasoningEffort == "" && r.ThinkingBudget == 0 && len(r.TemplateVariables) == 0 {
		r.Think = new(false) // Clients that do not ask for thinking expect the text in the first block.
	}
	c.request = r
	return c
}

func readAnthropicToolChoice(b *body, r *llm.Request) {
	if !b.has("tool_choice") {
		return
	}
	choice := b.object("tool_choice")
	choice.only("type", "auto", "none", "any", "tool")
	r.OneCall = choice.flag("disable_parallel_tool_use")
	switch choice.text("type") {
	case "none":
		r.ToolChoice = llm.ToolsNone
	case "any":
		r.ToolChoice = llm.ToolsRequired
	case "tool":
		r.ToolChoice, r.AllowedTools = llm.ToolsRequired, []string{choice.text("name")}
	}
}

// readContent reads a string or a list of blocks. Anthropic's API joins consecutive messages of one role.
func (c *anthropicChat) readContent(b *body, field, role string) {
	var text string
	if b.is(field, &text) {
		if text != "" || role == "user" {
			c.blocks = append(c.blocks, block{role: role, text: text, joins: true})
		}
		return
	}
	for part := range b.objects(field) {
		next := readAnthropicBlock(part, role)
		if field == "system" && isBillingHeader(next.text) {
			continue
		}
		c.blocks = append(c.blocks, next)
		mark := cacheMark{index: len(c.blocks) - 1}
		c.readMark(part, mark)
		if part.is("content", new(string)) {
			continue
		}
		for inner := range part.objects("content") {
			c.readMark(inner, mark)
		}
	}
}

// isBillingHeader reports whether a text is the line that Claude Code puts first in the system prompt. It is not meant
// for the model, and it changes with each request, so that nothing after it would be found in the cache.
func isBillingHeader(text string) bool {
	return strings.HasPrefix(text, "x-anthropic-billing-header:") && !strings.Contains(strings.TrimSpace(text), "\n")
}

// blockTypes has the types of block that each role may have.
var blockTypes = map[string][]string{
	"system": {"text"}, "user": {"text", "tool_result"}, assistant: {"text", "thinking", "tool_use"},
}

func readAnthropicBlock(b *body, role string) block {
	kind := b.text("type")
	if !slices.Contains(blockTypes[role], kind) {
		b.failWith(unsupportedValue, "type", "is %.40q, but in this role must be one of %q", kind, blockTypes[role])
	}
	switch kind {
	case "thinking":
		text := b.anyText("thinking")
		if text == "" {
			text = readPacked(b, "signature")
		}
		return block{kind: reasoningBlock, role: role, text: text}
	case "tool_use":
		return block{
			kind: callBlock, role: role, callID: b.text("id"), name: b.text("name"), text: readArguments(b, "input"),
		}
	case "tool_result":
		text := readText(b, "content", "text")
		if b.flag("is_error") { // No chat template has a place for the flag.
			text = "Error: " + text
		}
		return block{kind: resultBlock, role: "tool", callID: b.text("tool_use_id"), text: text}
	}
	return block{role: role, text: b.anyText("text"), joins: true}
}
