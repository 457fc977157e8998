package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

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
