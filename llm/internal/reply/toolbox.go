package reply

import (
	"encoding/json"
	"slices"
	"strings"
)

// toolbox holds a request's tools. It reads them when a call first needs them.
type toolbox struct {
	definitions []json.RawMessage
	parameters  map[string]map[string]schema // by tool and parameter
}

// schema is as much of a JSON schema as tells the type of a value.
type schema struct {
	Type         any // a name or a list of them
	Enum         []any
	AnyOf, OneOf []schema
}

func (t *toolbox) read() {
	if t.parameters != nil {
		return
	}
	t.parameters = make(map[string]map[string]schema)
	for _, definition := range t.definitions {
		type function struct {
			Name       string
			Parameters struct{ Properties map[string]schema }
		}
		var tool struct {
			function
			Function *function
		}
		_ = json.Unmarshal(definition, &tool) // skips the parts that have another shape
		if tool.Function != nil {
			tool.function = *tool.Function
		}
		t.parameters[tool.Name] = tool.Parameters.Properties
	}
}

func (t *toolbox) has(name string) bool {
	t.read()
	_, ok := t.parameters[name]
	return ok && name != ""
}

func (t *toolbox) parameter(tool, name string) schema {
	t.read()
	return t.parameters[tool][name]
}

// types appends the names of the types that s allows, if it says.
func (s schema) types(names []string) []string {
	listed, ok := s.Type.([]any)
	if !ok {
		listed = []any{s.Type}
	}
	for _, entry := range listed {
		if name, ok := entry.(string); ok {
			names = append(names, strings.Replace(name, "integer", "number", 1))
		}
	}
	for _, value := range s.Enum {
		text, _ := json.Marshal(value) // it came from JSON
		names = append(names, typeOf(string(text)))
	}
	for _, option := range slices.Concat(s.AnyOf, s.OneOf) {
		names = option.types(names)
	}
	return names
}

// toJSON converts an untyped parameter to JSON. Text that spells a JSON or Python value becomes
// that value, unless s allows strings and not that value's type. All other text becomes a string.
func (s schema) toJSON(text string) string {
	value := strings.Trim(text, space)
	if !json.Valid([]byte(value)) {
		value = pythonToJSON(value)
	}
	if value == "" || typeOf(value) == "string" {
		return quote(text)
	}
	if types := s.types(nil); slices.Contains(types, "string") && !slices.Contains(types, typeOf(value)) {
		return quote(text)
	}
	return value
}

// typeOf names the type of a JSON value.
func typeOf(value string) string {
	switch value[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}
