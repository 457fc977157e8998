package server

import (
	"bufio"
	"encoding/json"
	"iter"
	"strconv"
	"unicode/utf8"
)

// A reply can be a hundred times larger as JSON than in memory. These values are encoded piece by
// piece as they are written, so the whole JSON is never in memory. They may hold any other value.
type (
	object []member
	member struct {
		name  string // needs no escaping
		value any
	}
	list    iter.Seq[any]
	text    iter.Seq[string] // one string, in parts of whole characters
	literal string           // is written as it is
)

// listOf returns a list of n elements.
func listOf(n int, element func(i int) any) list {
	return func(yield func(any) bool) {
		for i := range n {
			if !yield(element(i)) {
				return
			}
		}
	}
}

// textOf returns the concatenation of parts.
func textOf(parts ...string) text {
	const partBytes = 4 << 10
	return func(yield func(string) bool) {
		for _, rest := range parts {
			for rest != "" {
				n := min(len(rest), partBytes)
				for n < len(rest) && !utf8.RuneStart(rest[n]) {
					n++
				}
				if !yield(rest[:n]) {
					return
				}
				rest = rest[n:]
			}
		}
	}
}

// textOrNull returns null for an empty string.
func textOrNull(s string) any {
	if s == "" {
		return nil
	}
	return textOf(s)
}

func encodeAll(w *bufio.Writer, values ...any) error {
	for _, value := range values {
		if err := encode(w, value); err != nil {
			return err
		}
	}
	return nil
}

func encode(w *bufio.Writer, value any) (err error) {
	switch v := value.(type) {
	case object:
		return encodeObject(w, v)
	case list:
		return encodeList(w, v)
	case text:
		return encodeText(w, v)
	case literal:
		_, err = w.WriteString(string(v))
	case int32:
		_, err = w.Write(strconv.AppendInt(w.AvailableBuffer(), int64(v), 10))
	default:
		var encoded []byte
		encoded, err = json.Marshal(v)
		if err == nil {
			_, err = w.Write(encoded)
		}
	}
	return err
}

// The functions below ignore some write errors, since bufio.Writer returns them again from the next write.

func encodeObject(w *bufio.Writer, o object) error {
	_ = w.WriteByte('{')
	for i, m := range o {
		if i > 0 {
			_ = w.WriteByte(',')
		}
		_, _ = w.WriteString(`"` + m.name + `":`)
		if err := encode(w, m.value); err != nil {
			return err
		}
	}
	return w.WriteByte('}')
}

func encodeList(w *bufio.Writer, l list) error {
	_ = w.WriteByte('[')
	separator := ""
	for element := range l {
		_, _ = w.WriteString(separator)
		if err := encode(w, element); err != nil {
			return err
		}
		separator = ","
	}
	return w.WriteByte(']')
}

func encodeText(w *bufio.Writer, t text) error {
	_ = w.WriteByte('"')
	for part := range t {
		quoted, _ := json.Marshal(part) // Encoding a string cannot fail.
		if _, err := w.Write(quoted[1 : len(quoted)-1]); err != nil {
			return err
		}
	}
	return w.WriteByte('"')
}
