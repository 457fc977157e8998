package tokenizer

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

const maxChatJSONDepth = 64

// parseValue reads a chat's JSON as Python's json.loads does: keys keep their
// order, and integers stay apart from floats.
func parseValue(text string) (jinja.Value, error) { return parseJSON([]byte(text)) }

func parseJSON(data []byte) (jinja.Value, error) {
	text := string(data)
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	if !json.Valid(data) {
		return nil, fmt.Errorf("invalid JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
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
		return nil
	case next == '{':
		dict := new(jinja.Dict)
		r.object(func(key string) { dict.Set(key, readValue(r, depth+1)) })
		return dict
	case next == '[':
		list := new(jinja.List)
		r.array(func() { list.Items = append(list.Items, readValue(r, depth+1)) })
		return list
	case next == '"':
		return r.string()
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
		return nil
	case word == "true", word == "false":
		return word == "true"
	case strings.ContainsAny(word, ".eE"):
		f, _ := strconv.ParseFloat(word, 64) // out of range is infinite, as in Python
		return f
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n
	}
	return jinja.LongInt(word)
}
