package tokenizer

import (
	"encoding/json"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// argumentForm turns the text of a call's arguments into a value for a template.
type argumentForm func(text string) jinja.Value

// argumentForms say how a template takes the arguments of earlier calls.
type argumentForms struct {
	asText bool         // it fails on a parsed object, and takes the object's text
	broken argumentForm // for a text that is no JSON object
}

func asString(text string) jinja.Value { return text }

// asLiteral returns the one kind of value that the tojson filter writes as it stands.
func asLiteral(text string) jinja.Value { return jinja.LongInt(text) }

// asOneArgument is for templates that write the arguments one by one.
func asOneArgument(text string) jinja.Value {
	arguments := jinja.NewDict(1)
	arguments.Set("arguments", text)
	return arguments
}

// findArgumentForms has a template write a call in each form.
func (t *Tokenizer) findArgumentForms(chosen *template) argumentForms {
	const whole, cutOff = `{"a": "b"}`, `{"a": "b`
	write := func(arguments string, forms argumentForms) (string, error) {
		chat := Chat{
			Messages: []Message{
				{Role: "user", Content: "a"},
				{Role: "assistant", ToolCalls: []ToolCall{{ID: "call00001", Name: "f", Arguments: arguments}}},
				{Role: "tool", Content: "b", ToolCallID: "call00001"},
			},
			Tools: []json.RawMessage{json.RawMessage(`{"type": "function", "function": {
				"name": "f", "description": "F.",
				"parameters": {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}`)},
		}
		text, err := t.run(chosen, chat, converter{argumentForms: func() argumentForms { return forms }})
		return text.String, err
	}

	var forms argumentForms
	if _, err := write(whole, forms); err != nil {
		text, _ := write(whole, argumentForms{asText: true})
		forms.asText = strings.Contains(text, whole)
	}
	for _, forms.broken = range []argumentForm{asString, asLiteral, asOneArgument} {
		if text, _ := write(cutOff, forms); strings.Contains(text, cutOff) {
			break
		}
	}
	return forms
}

// arguments returns a call's arguments as the template takes them.
func (c *converter) arguments(text string) jinja.Value {
	c.text(".function.arguments", text)
	forms := c.argumentForms()
	value, err := parseValue(text)
	switch object, is := value.(*jinja.Dict); {
	case err != nil || !is:
		return forms.broken(text)
	case forms.asText:
		return text
	default:
		return object
	}
}
