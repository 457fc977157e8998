package tokenizer

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

const maxChatJSONDepth = 64

// parseValue reads a chat's JSON as Python's json.loads does: keys keep their
// order, and integers stay apart from floats.
func parseValue(text string) (jinja.Value, error) {
	if err := checkUTF8(text); err != nil {
		return jinja.None(), err
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return jinja.None(), fmt.Errorf("invalid JSON: %w", err)
	}
	r := &jsonReader{text: text}
	value := readValue(r, 0)
	return value, r.err
}

// readValue expects valid JSON.
func readValue(r *jsonReader, depth int) jinja.Value {
	switch next := r.peek(); {
	case depth == maxChatJSONDepth && (next == '{' || next == '['):
		r.err = fmt.Errorf("the JSON nests more than %d deep", maxChatJSONDepth)
		return jinja.None()
	case next == '{':
		dict := jinja.NewDict()
		r.object(func(key string) { dict.AsDict().Set(escapeMarks(key), readValue(r, depth+1)) })
		return dict
	case next == '[':
		var items []jinja.Value
		r.array(func() { items = append(items, readValue(r, depth+1)) })
		return jinja.NewList(items)
	case next == '"':
		return jinja.NewString(escapeMarks(r.string()))
	}
	word := r.text[r.at:]
	if end := strings.IndexAny(word, ",]} \t\r\n"); end >= 0 {
		word = word[:end]
	}
	r.at += len(word)
	return scalar(word)
}

func scalar(word string) jinja.Value {
	switch {
	case word == "null":
		return jinja.None()
	case word == "true", word == "false":
		return jinja.NewBool(word == "true")
	case strings.ContainsAny(word, ".eE"):
		f, _ := strconv.ParseFloat(word, 64) // out of range is infinite, as in Python
		return jinja.NewFloat(f)
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return jinja.NewInt(n)
	}
	return longInteger(word)
}

// longInteger carries an integer beyond 64 bits, such as the maximum in the schema
// of a uint64. Package jinja has no such value, so it travels as the name of a
// function without a body: it can be written out, but not computed with.
func longInteger(digits string) jinja.Value { return jinja.NewCallable(digits, nil) }

func isLongInteger(v jinja.Value) bool { return v.IsCallable() && v.AsCallable().Fn == nil }
