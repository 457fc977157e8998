package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/quire/quire/llm"
)

// body is a JSON object in a request, read field by field so that an error can name
// its field. It remembers the first error. A null counts as absent.
type body struct {
	fields map[string]json.RawMessage
	path   string // of an object within the request, such as "messages[2]."
	first  *error
	// spelled has, for the outermost object, the client's name for each field that llm's errors call otherwise.
	spelled map[string]string
}

func (b *body) err() error { return *b.first }

// fail records an error. Its message is the field's name followed by the formatted text.
func (b *body) fail(field, format string, args ...any) {
	b.failWith(invalidValue, field, format, args...)
}

func (b *body) failWith(code, field, format string, args ...any) {
	if *b.first == nil {
		name := b.path + field
		*b.first = &llm.RequestError{Field: name, Reason: name + " " + fmt.Sprintf(format, args...), Code: code}
	}
}

func (b *body) missing(field string) { b.failWith(missingField, field, "is required") }

// object returns a field that is an object, or else an empty one.
func (b *body) object(field string) *body {
	inner := &body{path: b.path + field + ".", first: b.first}
	b.read(field, &inner.fields, "an object")
	return inner
}

// unwrap returns the object in a field if there is one, and otherwise b itself.
func (b *body) unwrap(field string) *body {
	if b.has(field) {
		return b.object(field)
	}
	return b
}

// flatten adds the fields of an inner object to b, under names such as "reasoning.effort".
func (b *body) flatten(field string) {
	for name, value := range b.object(field).fields {
		b.fields[field+"."+name] = value
	}
}

// objects yields the elements of a field that is a list of objects, until the first error.
func (b *body) objects(field string) iter.Seq[*body] {
	return func(yield func(*body) bool) {
		var list []json.RawMessage
		b.read(field, &list, "a list of objects")
		for i, element := range list {
			name := fmt.Sprintf("%s[%d]", field, i)
			inner := &body{path: b.path + name + ".", first: b.first}
			if json.Unmarshal(element, &inner.fields) != nil || inner.fields == nil {
				b.fail(name, "must be an object")
			}
			if b.err() != nil || !yield(inner) {
				return
			}
		}
	}
}

// text returns a field that must be a string, and not an empty one.
func (b *body) text(field string) (text string) {
	b.read(field, &text, "a string")
	if text == "" {
		b.missing(field)
	}
	return text
}

// anyText returns a field that must be a string, even an empty one.
func (b *body) anyText(field string) (text string) {
	if present := b.read(field, &text, "a string"); !present {
		b.missing(field)
	}
	return text
}

// flag returns a field that is true or false.
func (b *body) flag(field string) (set bool) {
	b.read(field, &set, "true or false")
	return set
}

// count reads a whole number in a range, if the field is present.
func (b *body) count(field string, into *int, least, most int) (present bool) {
	present = b.read(field, into, integer)
	switch {
	case present && *into < least:
		b.fail(field, "is %d, but must be at least %d", *into, least)
	case present && *into > most:
		b.fail(field, "is %d, but must be at most %d", *into, most)
	}
	return present
}

func (b *body) has(field string) bool {
	return b.fields[field] != nil && string(b.fields[field]) != "null"
}

// is decodes a field into a value, and reports whether it was present and of that type.
func (b *body) is(field string, into any) bool {
	text := b.fields[field]
	if _, whole := into.(*int); whole { // Some languages write every number with a point.
		text = bytes.TrimSuffix(text, []byte(".0"))
	}
	return b.has(field) && json.Unmarshal(text, into) == nil
}

// read decodes a field if it is present. For the wrong type it records that the field must be what.
func (b *body) read(field string, into any, what string) (present bool) {
	if b.has(field) && !b.is(field, into) {
		b.failWith(invalidType, field, "must be %s", what)
	}
	return b.has(field)
}

// only refuses an unimplemented field, unless it has one of the neutral values, which change nothing.
func (b *body) only(field string, neutral ...any) {
	var value any
	b.is(field, &value)
	if b.has(field) && !slices.ContainsFunc(neutral, func(v any) bool { return reflect.DeepEqual(v, value) }) {
		b.failWith(unsupportedValue, field, "is not supported with that value")
	}
}

// tokenIDs is a list of ids that refuses a null, which would otherwise read as 0.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) || slices.Contains(text, 'n') {
		return fmt.Errorf("%.20s is not a list of numbers", text)
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}
