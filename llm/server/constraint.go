package server

import (
	"encoding/json"

	"github.com/quire/quire/llm"
)

var anyObject = json.RawMessage(`{"type": "object"}`)

// constraintFields are the ways of asking for a constraint. Each reader leaves the request alone at a neutral value.
var constraintFields = []struct {
	name string
	read func(b *body, field string, r *llm.Request)
}{
	// OpenAI's and Anthropic's
	{"response_format", readFormat},
	{"text.format", readFormat},
	{"output_config.format", readFormat},
	{"output_format", readFormat},
	// vLLM's
	{"structured_outputs.json", readSchema},
	{"structured_outputs.json_object", readObjectFlag},
	{"structured_outputs.regex", readRegex},
	{"structured_outputs.choice", readChoices},
	{"structured_outputs.grammar", readGrammar},
	{"guided_json", readSchema},
	{"guided_regex", readRegex},
	{"guided_choice", readChoices},
	{"guided_grammar", readGrammar},
	// llama-server's
	{"json_schema", readObjectSchema},
	{"grammar", readGrammar},
}

// readConstraint reads the one field that constrains the content, if there is one.
func readConstraint(b *body, r *llm.Request) {
	b.flatten("structured_outputs")
	var given string
	for _, field := range constraintFields {
		if !b.has(field.name) {
			continue
		}
		var c llm.Request
		field.read(b, field.name, &c)
		if constraintBytes(&c) == 0 {
			continue
		}
		// Clients of llama-server send json_object beside the schema that narrows it.
		narrows := sameJSON(r.Schema, anyObject) && c.Schema != nil
		if given != "" && !narrows {
			b.fail(field.name, "cannot stand beside %s: an answer has one constraint", given)
		}
		given = field.name
		r.Schema, r.Regex, r.Choices, r.Grammar = c.Schema, c.Regex, c.Choices, c.Grammar
	}
	if given != "" {
		b.spelled["response_format"] = given
		b.refuse(unsupportedWithConstraint)
	}
}

// constraintBytes returns the memory of a constraint's source.
func constraintBytes(r *llm.Request) int {
	bytes := len(r.Schema) + len(r.Regex) + len(r.Grammar)
	for _, choice := range r.Choices {
		bytes += stringBytes + len(choice)
	}
	return bytes
}

// readFormat reads an object whose type says what the content is. Its schema may be in an inner object.
func readFormat(b *body, field string, r *llm.Request) {
	format := b.object(field)
	switch kind := format.text("type"); kind {
	case "text":
	case "json_object":
		r.Schema = anyObject
		if format.has("schema") {
			readObjectSchema(format, "schema", r)
		}
	case "json_schema":
		if format.has("json_schema") || field == "response_format" && !format.has("schema") {
			format = format.object("json_schema")
		}
		readSchema(format, "schema", r)
	default:
		format.failWith(unsupportedValue, "type", "is %.20q, but must be text, json_object or json_schema", kind)
	}
}

// readSchema reads a JSON Schema, or a string that holds one.
func readSchema(b *body, field string, r *llm.Request) {
	r.Schema = b.fields[field]
	var text string
	if quoted := b.is(field, &text); quoted {
		r.Schema = json.RawMessage(text)
	}
	if !b.has(field) {
		b.missing(field)
	} else if !json.Valid(r.Schema) {
		b.fail(field, "must be a JSON Schema, or a string that holds one")
	}
}

// readObjectSchema is readSchema for llama-server, whose empty schema asks for any object.
func readObjectSchema(b *body, field string, r *llm.Request) {
	readSchema(b, field, r)
	if measure(r.Schema).structures == 1 && sameJSON(r.Schema, []byte(`{}`)) {
		r.Schema = anyObject
	}
}

func readObjectFlag(b *body, field string, r *llm.Request) {
	if b.flag(field) {
		r.Schema = anyObject
	}
}

func readRegex(b *body, field string, r *llm.Request) {
	b.read(field, &r.Regex, "a string")
	if r.Regex == "" {
		b.fail(field, "cannot be empty")
	}
}

func readChoices(b *body, field string, r *llm.Request) {
	var choices []*string
	b.read(field, &choices, "a list of strings")
	for _, choice := range choices {
		if choice == nil {
			b.failWith(invalidType, field, "must be a list of strings")
			return
		}
		r.Choices = append(r.Choices, *choice)
	}
	if len(choices) == 0 {
		b.fail(field, "must have at least one choice")
	}
}

func readGrammar(b *body, field string, r *llm.Request) { b.read(field, &r.Grammar, "a string") }
