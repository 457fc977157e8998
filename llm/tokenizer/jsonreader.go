package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// jsonReader walks a JSON text in one pass. It reads the strings and ids of a
// vocabulary several times faster than encoding/json, to which it hands every
// other value. After an error, which it keeps, it reads nothing more.
type jsonReader struct {
	text string
	at   int
	err  error
}

// peek skips white space and returns the next byte, or 0 at the end.
func (r *jsonReader) peek() byte {
	for ; r.err == nil && r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (r *jsonReader) accept(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

func (r *jsonReader) expect(c byte) {
	if found := r.accept(c); !found {
		r.fail(fmt.Errorf("expected %q", c))
	}
}

func (r *jsonReader) fail(err error) {
	switch {
	case r.err != nil:
	case r.at >= len(r.text) || errors.Is(err, io.ErrUnexpectedEOF):
		r.err = fmt.Errorf("the JSON is cut short after %d bytes", len(r.text))
	default:
		r.err = fmt.Errorf("invalid JSON at byte %d: %w", r.at, err)
	}
}

// finish checks that nothing is left, and returns the first error.
func (r *jsonReader) finish() error {
	r.peek()
	if r.at < len(r.text) {
		r.fail(errors.New("text after the end"))
	}
	return r.err
}

// object calls readValue after each key.
func (r *jsonReader) object(readValue func(key string)) {
	r.list('{', '}', func() {
		key := r.string()
		r.expect(':')
		readValue(key)
	})
}

// array calls readValue before each element.
func (r *jsonReader) array(readValue func()) { r.list('[', ']', readValue) }

func (r *jsonReader) list(opener, closer byte, readItem func()) {
	r.expect(opener)
	if empty := r.accept(closer); empty {
		return
	}
	for more := r.err == nil; more; more = r.accept(',') {
		readItem()
	}
	r.expect(closer)
}

// string reads a string. The result may alias r.text, and so keep all of it in memory.
func (r *jsonReader) string() string {
	r.expect('"')
	start := r.at
	escaped := false
	for ; r.err == nil && r.at < len(r.text); r.at++ {
		switch r.text[r.at] {
		case '\\':
			escaped = true
			r.at = min(r.at+1, len(r.text)-1)
		case '"':
			r.at++
			if escaped {
				return r.unquote(r.text[start-1 : r.at])
			}
			return r.text[start : r.at-1]
		}
	}
	r.fail(io.ErrUnexpectedEOF)
	return ""
}

func (r *jsonReader) unquote(quoted string) (s string) {
	if err := json.Unmarshal([]byte(quoted), &s); err != nil {
		r.fail(err)
	}
	return s
}

func (r *jsonReader) id() int32 {
	r.peek()
	start := r.at
	for r.at < len(r.text) && '0' <= r.text[r.at] && r.text[r.at] <= '9' {
		r.at++
	}
	id, err := strconv.ParseInt(r.text[start:r.at], 10, 32)
	if err != nil {
		r.fail(errors.New("expected a token id"))
	}
	return int32(id)
}

func (r *jsonReader) score() float64 {
	r.peek()
	start := r.at
	for r.at < len(r.text) && strings.IndexByte("0123456789.-+eE", r.text[r.at]) >= 0 {
		r.at++
	}
	score, err := parseScore(r.text[start:r.at])
	if err != nil {
		r.fail(errors.New("expected a score"))
	}
	return score
}

// decode reads the value of key with encoding/json.
func (r *jsonReader) decode(key string, into any) {
	r.peek()
	if r.err != nil {
		return
	}
	decoder := json.NewDecoder(strings.NewReader(r.text[r.at:]))
	if err := decoder.Decode(into); err != nil {
		r.fail(fmt.Errorf("%s: %w", key, err))
		return
	}
	r.at += int(decoder.InputOffset())
}

// field decodes the value of key into fields[key], or skips it if there is no such entry.
func (r *jsonReader) field(key string, fields map[string]any) {
	into, ok := fields[key]
	if !ok {
		into = new(json.RawMessage)
	}
	r.decode(key, into)
}
