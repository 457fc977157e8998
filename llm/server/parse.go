package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"
)

// Limits of a body. The memory for decoding depends on the number of values more than on the bytes.
const (
	maxBodyBytes  = 8 << 20
	maxValues     = 1 << 20 // for lists of token ids
	maxStructures = 1 << 17 // strings, keys, lists and objects; also the values in any other field
	maxDepth      = 64      // of brackets in a field
)

// checkBody refuses a body that is not text or has too many values, and else returns its shape.
func checkBody(text []byte) (shape, error) {
	whole := measure(text)
	tooMany := func(limit int, what string) error {
		return &statusError{http.StatusRequestEntityTooLarge, tooLarge,
			fmt.Sprintf("the body has more than %d %s", limit, what)}
	}
	switch {
	case !utf8.Valid(text), bytes.IndexByte(text, 0) >= 0:
		// The JSON decoder would silently replace invalid bytes. A zero byte is a sign of UTF-16.
		return whole, &statusError{http.StatusBadRequest, invalidBody, "the body is not in UTF-8"}
	case whole.commas >= maxValues:
		return whole, tooMany(maxValues, "values")
	case whole.structures > maxStructures:
		return whole, tooMany(maxStructures, "strings, lists and objects")
	}
	return whole, nil
}

// parseBody splits a body into its fields. Those that may hold token ids may have more values than the others.
func parseBody(text []byte, idFields ...string) (_ *body, err error) {
	b := body{first: new(error), spelled: map[string]string{}}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) > 0 {
		err = json.Unmarshal(text, &b.fields)
	}
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType {
		return nil, &statusError{http.StatusBadRequest, invalidBody, "the body must be a JSON object"}
	} else if err != nil {
		return nil, &statusError{http.StatusBadRequest, invalidBody, fmt.Sprintf("the body is not valid JSON: %v", err)}
	}
	for field, value := range b.fields {
		if s := measure(value); s.depth > maxDepth {
			b.fail(fmt.Sprintf("%.64s", field), "is nested more than %d deep", maxDepth)
		} else if !slices.Contains(idFields, field) && s.commas >= maxStructures {
			b.fail(fmt.Sprintf("%.64s", field), "has more than %d values", maxStructures)
		}
	}
	return &b, b.err()
}

// shape is how large a JSON text is, found without decoding it.
type shape struct{ depth, commas, structures int }

func measure(text []byte) (s shape) {
	for i, open, quoted := 0, 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
			if quoted {
				s.structures++
			}
		case quoted:
		case c == ',':
			s.commas++
		case c == '[' || c == '{':
			open++
			s.depth, s.structures = max(s.depth, open), s.structures+1
		case c == ']' || c == '}':
			open--
		}
	}
	return s
}
