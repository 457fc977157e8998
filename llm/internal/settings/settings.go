// Package settings reads a model's JSON files and GGUF headers key by key, so that
// every error can name the file and the key.
package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/quire/quire/llm/internal/modelfile"
)

// maxSize is beyond any model's dimensions, and keeps their products from overflowing.
const maxSize = 1 << 24

const maxFileSize = 4 << 20

// Object is a JSON object in a file. After the first fault, which Err reports,
// reading goes on with harmless values. A null counts as absent.
type Object struct {
	file   string
	source []byte
	prefix string
	values map[string]json.RawMessage
	read   map[string]bool
	err    *error // shared with the objects around and inside it

	// Of a Translation.
	original     *Object
	originalKeys map[string]string
}

// Read parses a file.
func Read(path string) (*Object, error) {
	text, err := modelfile.ReadText(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	o := &Object{file: path, read: map[string]bool{}, err: new(error)}
	if err := json.Unmarshal(text, &o.values); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, fmt.Errorf("%s is not a JSON object: %w", path, err)
	}
	o.source = encode(o.values)
	return o, nil
}

// Source returns the whole file, with its keys sorted and without spacing.
func (o *Object) Source() []byte { return o.source }

// Err returns the first fault.
func (o *Object) Err() error { return *o.err }

// Fail records a fault, unless there is one already.
func (o *Object) Fail(err error) {
	if *o.err == nil {
		*o.err = err
	}
}

// Has reports whether a key is set.
func (o *Object) Has(key string) bool {
	return o.values[key] != nil && !o.IsNull(key)
}

// IsNull tells a null from an absent key, for the few where they differ.
func (o *Object) IsNull(key string) bool { return string(o.values[key]) == "null" }

// SetDefault sets a key if it is absent.
func (o *Object) SetDefault(key string, value any) {
	if o.values == nil {
		o.values = map[string]json.RawMessage{}
	}
	if !o.Has(key) {
		o.values[key], _ = json.Marshal(value) // Defaults are constants that JSON can hold.
	}
}

// SetDefaults sets the keys that are absent.
func (o *Object) SetDefaults(defaults map[string]float64) {
	for key, value := range defaults {
		o.SetDefault(key, value)
	}
}

// Spelling chooses between two keys for one setting: the first if it is set, and else the second.
func (o *Object) Spelling(key, otherwise string) string {
	if o.Has(key) {
		return key
	}
	return otherwise
}

// Refuse records that a key's value cannot be used, and why.
func (o *Object) Refuse(key, format string, args ...any) {
	if originalKey, ok := o.originalKeys[key]; ok {
		o.original.Refuse(originalKey, format, args...)
		return
	}
	value := bytes.NewBufferString("missing")
	if o.Has(key) {
		value.Reset()
		_ = json.Compact(value, o.values[key]) // It has been parsed once already.
	}
	o.Fail(fmt.Errorf("%s: %s%s is %.80s, but %s", o.file, o.prefix, key, value, fmt.Sprintf(format, args...)))
}

// Get returns a key's value, or otherwise if it is absent.
func Get[T any](o *Object, key string, otherwise T) T {
	o.read[key] = true
	if !o.Has(key) {
		return otherwise
	}
	var value T
	if err := json.Unmarshal(o.values[key], &value); err != nil {
		o.Refuse(key, "it must be %s", describe(reflect.TypeFor[T]()))
		return otherwise
	}
	return value
}

// describe names a type as someone who edits the file would.
func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Float64:
		return "a number"
	case reflect.Map:
		return "an object"
	case reflect.Slice:
		return "a list, each of whose items is " + describe(t.Elem())
	default:
		return "a whole number"
	}
}

// Size returns a positive whole number. With otherwise 0 it is required.
func (o *Object) Size(key string, otherwise int) int {
	size := Get(o, key, float64(otherwise))
	if size < 1 || size > maxSize || size != float64(int(size)) {
		o.Refuse(key, "it must be a whole number from 1 to %d", maxSize)
		return 1
	}
	return int(size)
}

// SizeOrNull is Size for a key that a null switches off. Then it returns 0.
func (o *Object) SizeOrNull(key string, otherwise int) int {
	if o.IsNull(key) {
		return 0
	}
	return o.Size(key, otherwise)
}

// Count returns a whole number that may be 0.
func (o *Object) Count(key string, otherwise int) int {
	count := Get(o, key, float64(otherwise))
	if count < 0 || count > maxSize || count != float64(int(count)) {
		o.Refuse(key, "it must be a whole number from 0 to %d", maxSize)
		return 0
	}
	return int(count)
}

// Positive returns a number above 0. With otherwise 0 it is required.
func (o *Object) Positive(key string, otherwise float64) float64 {
	value := Get(o, key, otherwise)
	if value <= 0 {
		o.Refuse(key, "it must be a number above 0")
		return 1
	}
	return value
}

// Only refuses a key that is set to anything but the values that we implement,
// which are bools, strings, float64s or lists of those.
func (o *Object) Only(key string, implemented ...any) {
	value := Get[any](o, key, nil)
	if value == nil || slices.ContainsFunc(implemented, func(v any) bool { return reflect.DeepEqual(v, value) }) {
		return
	}
	if len(implemented) == 0 {
		o.Refuse(key, "that setting is not implemented")
	} else {
		o.Refuse(key, "only %v is implemented", implemented)
	}
}

// Inner returns the object under a key, empty if it is absent.
func (o *Object) Inner(key string) *Object {
	values := Get[map[string]json.RawMessage](o, key, nil)
	return &Object{
		file: o.file, source: o.source, prefix: o.prefix + key + ".",
		values: values, read: map[string]bool{}, err: o.err,
	}
}

// InnerAt returns one of the objects that are under a key by number, such as "7" or "07".
func (o *Object) InnerAt(key string, number int) *Object {
	numbered := o.Inner(key)
	for _, name := range numbered.Unread() {
		if n, err := strconv.Atoi(name); err != nil {
			o.Refuse(key, "its keys must be numbers")
		} else if n == number {
			return numbered.Inner(name)
		}
	}
	return numbered.Inner(strconv.Itoa(number))
}

// Unread returns the keys that nobody has asked for, sorted.
func (o *Object) Unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.values)), func(key string) bool { return o.read[key] })
}

// RefuseUnread refuses those keys.
func (o *Object) RefuseUnread() {
	for _, key := range o.Unread() {
		o.Only(key)
	}
}
