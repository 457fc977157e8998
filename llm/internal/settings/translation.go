package settings

import (
	"encoding/json"
	"fmt"
	"strings"
)

// FromHeader returns the keys of a GGUF header that have a prefix, without it.
func FromHeader(file, prefix string, header map[string]any) *Object {
	o := &Object{
		file: file, prefix: prefix, values: map[string]json.RawMessage{}, read: map[string]bool{}, err: new(error),
	}
	for key, value := range header {
		if key, ok := strings.CutPrefix(key, prefix); ok {
			o.values[key] = encode(value)
		}
	}
	o.source = encode(o.values)
	return o
}

func encode(value any) json.RawMessage {
	if wide, ok := value.(float64); ok && float64(float32(wide)) == wide {
		value = float32(wide) // A header's 0.6 was rounded to that, and should read 0.6 again.
	}
	text, err := json.Marshal(value)
	if err != nil { // JSON has no NaN. As a string it is refused where a number is wanted.
		return encode(fmt.Sprint(value))
	}
	return text
}

// Translation returns an empty object that is to say what o does, under other keys.
// The two share their first fault.
func (o *Object) Translation() *Object {
	return &Object{
		file: o.file, source: o.source, values: map[string]json.RawMessage{}, read: map[string]bool{}, err: o.err,
		original: o, originalKeys: map[string]string{},
	}
}

// Set sets a key of a translation. Errors about it will name the original's key instead.
func (o *Object) Set(key string, value any, originalKey string) {
	o.values[key], o.originalKeys[key] = encode(value), originalKey
}

// Name returns what the file calls a key.
func (o *Object) Name(key string) string {
	if originalKey, ok := o.originalKeys[key]; ok {
		return o.original.Name(originalKey)
	}
	return o.prefix + key
}
