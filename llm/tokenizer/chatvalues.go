package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// templateGlobals are the functions that templates call by name.
var templateGlobals = []string{"cycler", "dict", "joiner", "namespace", "raise_exception", "range", "strftime_now"}

// templateVariables returns what transformers gives a template when an OpenAI
// server such as vLLM calls it, and the size of the chat in bytes.
func (t *Tokenizer) templateVariables(chat Chat) (_ map[string]jinja.Value, size int, _ error) {
	variables := map[string]jinja.Value{"add_generation_prompt": jinja.NewBool(true), "documents": jinja.None()}
	for name, text := range t.named {
		variables[name] = jinja.NewString(t.specials.mark(text))
	}
	var c converter
	if variables["messages"] = c.messages(chat.Messages); c.err != nil {
		return nil, 0, &ChatError{messagesField, c.err}
	}
	if variables["tools"] = c.tools(chat.Tools); c.err != nil {
		return nil, 0, &ChatError{toolsField, c.err}
	}
	for _, name := range slices.Sorted(maps.Keys(chat.Variables)) {
		if t.reserves(name) {
			return nil, 0, &ChatError{variablesField, fmt.Errorf("%s cannot set %q", variablesField, name)}
		}
		if variables[name] = c.json(name, string(chat.Variables[name])); c.err != nil {
			return nil, 0, &ChatError{variablesField, fmt.Errorf("%s.%w", variablesField, c.err)}
		}
	}
	return variables, c.size, nil
}

// reserves reports whether a chat may not set a variable of this name.
func (t *Tokenizer) reserves(name string) bool {
	return name == "messages" || name == "tools" || strings.HasPrefix(name, "_") ||
		t.named[name] != "" || slices.Contains(standardTokens, name) || slices.Contains(templateGlobals, name)
}

// converter turns the parts of a chat into a template's values. It keeps its first
// error, which starts with the name of the part.
type converter struct {
	size int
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

func (c *converter) message(m Message) jinja.Value {
	value := jinja.NewDict()
	c.set(value, "role", m.Role)
	c.set(value, "content", m.Content)
	c.setUnlessEmpty(value, "name", m.Name)
	c.setUnlessEmpty(value, "reasoning_content", m.Reasoning)
	c.setUnlessEmpty(value, "tool_call_id", m.ToolCallID)
	if len(m.ToolCalls) > 0 {
		value.AsDict().Set("tool_calls", convertAll(c, ".tool_calls", m.ToolCalls, c.call))
	}
	return value
}

func (c *converter) call(call ToolCall) jinja.Value {
	value, function := jinja.NewDict(), jinja.NewDict()
	c.setUnlessEmpty(value, "id", call.ID)
	c.set(value, "type", "function")
	value.AsDict().Set("function", function)
	function.AsDict().Set("name", c.text(".function.name", call.Name))
	function.AsDict().Set("arguments", c.object(".function.arguments", cmp.Or(call.Arguments, "{}")))
	return value
}

func (c *converter) tools(tools []json.RawMessage) jinja.Value {
	if len(tools) == 0 {
		return jinja.None()
	}
	return convertAll(c, "tools", tools, func(tool json.RawMessage) jinja.Value { return c.object("", string(tool)) })
}

func convertAll[T any](c *converter, name string, items []T, convert func(T) jinja.Value) jinja.Value {
	values := make([]jinja.Value, len(items))
	for i := 0; i < len(items) && c.err == nil; i++ {
		if values[i] = convert(items[i]); c.err != nil {
			c.err = fmt.Errorf("%s[%d]%w", name, i, c.err)
		}
	}
	return jinja.NewList(values)
}

func (c *converter) set(dict jinja.Value, key, text string) {
	dict.AsDict().Set(key, c.text("."+key, text))
}

func (c *converter) setUnlessEmpty(dict jinja.Value, key, text string) {
	if text != "" {
		c.set(dict, key, text)
	}
}

func (c *converter) text(name, text string) jinja.Value {
	c.size += len(name) + len(text)
	c.fail(name, checkUTF8(text))
	return jinja.NewString(escapeMarks(text))
}

func (c *converter) json(name, text string) jinja.Value {
	c.size += len(name) + len(text)
	value, err := parseValue(text)
	c.fail(name, err)
	return value
}

func (c *converter) object(name, text string) jinja.Value {
	value := c.json(name, text)
	if !value.IsDict() {
		c.fail(name, errors.New("not a JSON object"))
	}
	return value
}
