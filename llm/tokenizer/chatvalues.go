package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// templateVariables returns what transformers gives a template when an OpenAI server such as vLLM calls it.
func (t *Tokenizer) templateVariables(chat Chat, c *converter) (map[string]jinja.Value, error) {
	variables := map[string]jinja.Value{generationSwitch: !chat.Continue, "documents": nil}
	for name, text := range t.named {
		variables[name] = jinja.Text{String: text, Marks: t.specials.mark(text, "")}
	}
	variables["messages"] = c.messages(chat.Messages)
	if c.err != nil {
		return nil, &ChatError{messagesField, c.err}
	}
	variables["tools"] = c.tools(chat.Tools)
	if c.err != nil {
		return nil, &ChatError{toolsField, c.err}
	}
	for _, name := range slices.Sorted(maps.Keys(chat.Variables)) {
		if t.reserves(name) {
			return nil, &ChatError{variablesField, fmt.Errorf("%s cannot set %q", variablesField, name)}
		}
		variables[name] = c.json(name, chat.Variables[name])
		if c.err != nil {
			return nil, &ChatError{variablesField, fmt.Errorf("%s.%w", variablesField, c.err)}
		}
	}
	return variables, nil
}

// reserves reports whether a chat may not set a variable of this name.
func (t *Tokenizer) reserves(name string) bool {
	return name == "messages" || name == "tools" || strings.HasPrefix(name, "_") ||
		t.named[name] != "" || slices.Contains(standardTokens, name) || jinja.IsFunction(name)
}

// reasoningKeys returns the keys of a message under which a template looks for its reasoning.
func reasoningKeys(template *jinja.Template) (keys []jinja.Value) {
	const usual = "reasoning_content"
	for _, other := range []string{"reasoning", "thinking", "thought"} {
		if template.Names(other) && !template.Names(usual) {
			keys = append(keys, other)
		}
	}
	return append(keys, usual)
}

// converter turns the parts of a chat into a template's values. It keeps its first
// error, which starts with the name of the part.
type converter struct {
	reasoningKeys []jinja.Value
	editTool      func(index int, tool *jinja.Dict) // or nil
	argumentForms func() argumentForms

	size int // of the chat, in bytes
	err  error
}

func (c *converter) fail(name string, err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("%s: %w", name, err)
	}
}

func (c *converter) messages(messages []Message) jinja.Value {
	if len(messages) == 0 {
		c.err = errors.New("the chat has no messages")
	}
	return convertAll(c, "messages", messages, c.message)
}

func (c *converter) message(_ int, m Message) jinja.Value {
	value := jinja.NewDict(2)
	value.Set("role", c.text(".role", m.Role))
	value.Set("content", c.text(".content", m.Content))
	if m.Name != "" {
		value.Set("name", c.text(".name", m.Name))
	}
	if m.Reasoning != "" {
		reasoning := c.text(".reasoning_content", m.Reasoning)
		for _, key := range c.reasoningKeys {
			value.Set(key, reasoning)
		}
	}
	if m.ToolCallID != "" {
		value.Set("tool_call_id", c.text(".tool_call_id", m.ToolCallID))
	}
	if len(m.ToolCalls) > 0 {
		value.Set("tool_calls", convertAll(c, ".tool_calls", m.ToolCalls, c.call))
	}
	return value
}

func (c *converter) call(_ int, call ToolCall) jinja.Value {
	value := jinja.NewDict(3)
	function := jinja.NewDict(2)
	if call.ID != "" {
		value.Set("id", c.text(".id", call.ID))
	}
	value.Set("type", c.text(".type", "function"))
	value.Set("function", function)
	function.Set("name", c.text(".function.name", call.Name))
	function.Set("arguments", c.arguments(cmp.Or(call.Arguments, "{}")))
	return value
}

func (c *converter) tools(tools []json.RawMessage) jinja.Value {
	if len(tools) == 0 {
		return nil
	}
	return convertAll(c, "tools", tools, func(i int, tool json.RawMessage) jinja.Value {
		value := c.object("", tool)
		if c.editTool != nil && c.err == nil {
			c.editTool(i, value)
		}
		return value
	})
}

func convertAll[T any](c *converter, name string, items []T, convert func(int, T) jinja.Value) jinja.Value {
	values := make([]jinja.Value, len(items))
	for i := 0; i < len(items) && c.err == nil; i++ {
		values[i] = convert(i, items[i])
		if c.err != nil {
			c.err = fmt.Errorf("%s[%d]%w", name, i, c.err)
		}
	}
	return &jinja.List{Items: values}
}

func (c *converter) text(name, text string) jinja.Value {
	c.size += len(name) + len(text)
	c.fail(name, checkUTF8(text))
	return text
}

func (c *converter) json(name string, data []byte) jinja.Value {
	c.size += len(name) + len(data)
	value, err := parseJSON(data)
	c.fail(name, err)
	return value
}

func (c *converter) object(name string, data []byte) *jinja.Dict {
	value, is := c.json(name, data).(*jinja.Dict)
	if !is {
		c.fail(name, errors.New("not a JSON object"))
	}
	return value
}
