package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// typeSchemas holds the types to what they can decode, where the inferred schema would allow more.
var typeSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[time.Time](): {Type: "string", Format: "date-time"},
	reflect.TypeFor[int]():       {Type: "integer", Format: "int64"},
	reflect.TypeFor[int64]():     {Type: "integer", Format: "int64"},
	reflect.TypeFor[uint]():      {Type: "integer", Format: "int64", Minimum: new(0.0)},
	reflect.TypeFor[uint64]():    {Type: "integer", Format: "int64", Minimum: new(0.0)},
}

// SchemaOf returns the JSON Schema of a type as encoding/json writes it, for a request or for a tool's parameters.
// Fields come in their order, and are required unless they are tagged omitempty or omitzero. A field's
// jsonschema tag is its description.
func SchemaOf[T any]() (json.RawMessage, error) {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: typeSchemas})
	if err != nil {
		return nil, err
	}
	return json.Marshal(schema)
}

// Fill answers a request with a value of type T, by decoding the answer's content. The answer follows
// the request's Schema, or without one SchemaOf T, and calls no tools.
func Fill[T any](ctx context.Context, m *Model, request Request) (value T, err error) {
	if len(request.Schema) == 0 {
		request.Schema, err = SchemaOf[T]()
		if err != nil {
			return value, err
		}
	}
	request.ToolChoice = ToolsNone
	result, err := m.Generate(ctx, request)
	if err != nil {
		return value, err
	}
	if result.Finish == Length {
		return value, fmt.Errorf("%w, after %d tokens", ErrCutOff, result.Usage.GeneratedTokens)
	}
	if err := json.Unmarshal([]byte(result.Content), &value); err != nil {
		return value, fmt.Errorf("the answer does not fit the type %T: %w", value, err)
	}
	return value, nil
}

// ErrCutOff is wrapped by the error of Fill for an answer that ends with Length.
var ErrCutOff = errors.New("the answer was cut off before its value was whole")
