package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
)

const maxBodyBytes = 16 << 20

// body is a request's JSON object, read field by field so that an error can name
// its field. It remembers the first error. A null counts as absent.
type body struct {
	fields map[string]json.RawMessage
	err    error
}

func readBody(r *http.Request) (*body, error) {
	text, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, &statusError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d bytes", maxBodyBytes)}
	}
	var b body
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &b.fields)
	}
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
		return nil, &statusError{http.StatusBadRequest, "the body must be a JSON object"}
	} else if err != nil {
		return nil, &statusError{http.StatusBadRequest, fmt.Sprintf("the body is not valid JSON: %v", err)}
	}
	return &b, nil
}

func (b *body) fail(field, format string, args ...any) {
	if b.err == nil {
		b.err = badField(field, format, args...)
	}
}

func (b *body) has(field string) bool {
	return b.fields[field] != nil && string(b.fields[field]) != "null"
}

// is reports whether a field is present and fits into a value, which it sets.
func (b *body) is(field string, into any) bool {
	return b.has(field) && json.Unmarshal(b.fields[field], into) == nil
}

// read sets a value from a field, if that is present.
func (b *body) read(field string, into any, what string) (present bool) {
	if b.has(field) && !b.is(field, into) {
		b.fail(field, "%s must be %s", field, what)
	}
	return b.has(field)
}

// only refuses a field that would change the answer in a way that is not
// implemented: one that is set to anything but a value that does nothing.
func (b *body) only(field string, neutral ...any) {
	var value any
	b.is(field, &value)
	if b.has(field) && !slices.ContainsFunc(neutral, func(v any) bool { return reflect.DeepEqual(v, value) }) {
		b.fail(field, "%s is not supported with that value", field)
	}
}
