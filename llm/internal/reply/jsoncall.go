package reply

import (
	"encoding/json"
	"strings"
)

// parseJSONCall reads {"name": "f", "arguments": {…}}.
func parseJSONCall(body string, _ *toolbox) []Call {
	name, arguments := readJSONCall(body)
	if arguments == "" {
		arguments = "{}"
	}
	if name == "" || !isObject(arguments) {
		return nil
	}
	return []Call{{Name: name, Arguments: arguments}}
}

// parseBareCall reads {"name": "f", "parameters": {…}}, after a semicolon if it
// follows another call. Only a tool's name tells it from an answer in JSON.
func parseBareCall(body string, tools *toolbox) []Call {
	name, arguments := readJSONCall(strings.TrimPrefix(body, ";"))
	if !tools.has(name) || !isObject(arguments) {
		return nil
	}
	return []Call{{Name: name, Arguments: arguments}}
}

// readJSONCall returns an empty name if body is malformed. It accepts "arguments" and "parameters",
// which models mix up, as an object or as a string in the manner of OpenAI's API.
func readJSONCall(body string) (name, arguments string) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(body), &fields); err != nil {
		return "", ""
	}
	if err := json.Unmarshal(fields["name"], &name); err != nil {
		return "", ""
	}
	raw, ok := fields["arguments"]
	if !ok {
		raw, ok = fields["parameters"]
	}
	if !ok && len(fields) > 1 {
		return "", "" // the arguments are somewhere else, and must not be lost
	}
	if err := json.Unmarshal(raw, &arguments); err != nil {
		arguments = string(raw)
	}
	return name, arguments
}

func isObject(text string) bool {
	return strings.HasPrefix(strings.TrimLeft(text, space), "{") && json.Valid([]byte(text))
}

// jsonString tracks whether JSON text, read byte by byte, is inside a string.
type jsonString struct{ inside, escaped bool }

func (s *jsonString) step(c byte) {
	switch {
	case c == '\n': // no string holds one, so a missing quote spoils only its own call
		*s = jsonString{}
	case s.escaped:
		s.escaped = false
	case c == '\\':
		s.escaped = s.inside
	case c == '"':
		s.inside = !s.inside
	}
}

func endsInJSONString(body string, quoted bool) bool {
	s := jsonString{inside: quoted}
	for i := range len(body) {
		s.step(body[i])
	}
	return s.inside
}

// objectEnd finds the end of a JSON object that arrives in pieces.
type objectEnd struct {
	string jsonString
	depth  int
}

// find returns how much of text belongs to the object, and whether that ends it.
func (o *objectEnd) find(text string) (n int, ended bool) {
	for i := range len(text) {
		c := text[i]
		if o.depth == 0 && !strings.ContainsRune("{;"+space, rune(c)) {
			return i, true // no object follows the semicolon
		}
		o.string.step(c)
		switch {
		case o.string.inside:
		case c == '{':
			o.depth++
		case c == '}':
			o.depth--
			if o.depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(text), false
}

// quote returns text as a JSON string, leaving "<" and the like as they are.
func quote(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// object joins members, each a key and its value, as Python's json.dumps does.
func object(members []string) string { return "{" + strings.Join(members, ", ") + "}" }

func member(key, value string) string { return quote(key) + ": " + value }
