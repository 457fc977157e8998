package llm

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// SchemaOf returns the JSON Schema of a type as encoding/json writes it, for a request or for a tool's parameters.
// Fields come in their order, and are required unless they are tagged omitempty or omitzero. A field's
// jsonschema tag is its description. A type with UnmarshalText is any string. The tag option "string" is an error.
func SchemaOf[T any]() (json.RawMessage, error) {
	overrides := map[reflect.Type]*jsonschema.Schema{}
	if err := findOverrides(reflect.TypeFor[T](), overrides); err != nil {
		return nil, err
	}
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: overrides})
	if err != nil {
		return nil, err
	}
	return json.Marshal(schema)
}

// findOverrides records the override, or nil, of a type and of each type within it.
func findOverrides(t reflect.Type, overrides map[reflect.Type]*jsonschema.Schema) error {
	if _, seen := overrides[t]; seen {
		return nil
	}
	overrides[t] = overrideOf(t)
	if overrides[t] != nil {
		return nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findOverrides(t.Elem(), overrides)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(t) {
			tag := field.Tag.Get("json")
			if field.Anonymous || !field.IsExported() || tag == "-" {
				continue
			}
			if slices.Contains(strings.Split(tag, ",")[1:], "string") {
				return fmt.Errorf(`no schema is inferred for the tag option "string" of %v.%s`, t, field.Name)
			}
			if err := findOverrides(field.Type, overrides); err != nil {
				return err
			}
		}
	}
	return nil
}

// overrideOf returns the schema of a type whose inferred one allows values that it cannot decode, and otherwise nil.
func overrideOf(t reflect.Type) *jsonschema.Schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[big.Int]():
		return &jsonschema.Schema{Type: "integer"}
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case t == reflect.TypeFor[json.RawMessage](): // An empty schema would become only null behind a pointer.
		return &jsonschema.Schema{Types: []string{"null", "boolean", "number", "string", "array", "object"}}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && overrideOf(t.Elem()) == nil:
		return &jsonschema.Schema{Types: []string{"null", "string"}, Format: "byte"}
	case kind == reflect.Int || kind == reflect.Int64:
		return &jsonschema.Schema{Type: "integer", Format: "int64"}
	case kind == reflect.Uint || kind == reflect.Uint64:
		return &jsonschema.Schema{Type: "integer", Format: "int64", Minimum: new(0.0)}
	}
	return nil
}
