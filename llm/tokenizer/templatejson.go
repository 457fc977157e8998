package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

const maxJSONDepth = 100

// jsonWriter writes what Python's json.dumps writes, which is transformers' tojson.
// Package jinja's filter sorts keys and escapes HTML when it indents.
type jsonWriter struct {
	strings.Builder
	indent       *string // nil for a single line
	comma, colon string
	sortKeys     bool
	asciiOnly    bool
}

func toJSONFilter(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	w := jsonWriter{comma: ", ", colon: ": ", sortKeys: kwargs["sort_keys"].IsTruthy()}
	w.asciiOnly = kwargs["ensure_ascii"].IsTruthy() || len(args) > 1 && args[1].IsTruthy()
	if indent := kwargs["indent"]; indent.IsInt() {
		w.indent, w.comma = new(strings.Repeat(" ", int(indent.AsInt()))), ","
	}
	if separators := kwargs["separators"]; separators.IsList() {
		w.comma, w.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	err := w.value(args[0], 0)
	return jinja.NewString(w.String()), err
}

func (w *jsonWriter) value(v jinja.Value, depth int) error {
	switch {
	case depth > maxJSONDepth:
		return fmt.Errorf("tojson: values nest more than %d deep", maxJSONDepth)
	case v.IsNone():
		w.WriteString("null")
	case v.IsBool(), v.IsNumber():
		w.WriteString(strings.ToLower(v.String()))
	case v.IsString():
		w.quote(v.AsString())
	case v.IsList():
		items := v.AsList().Items
		return w.container("[", "]", len(items), depth, func(i int) jinja.Value { return items[i] })
	case v.IsDict():
		keys := v.AsDict().Keys
		if w.sortKeys {
			keys = slices.Sorted(slices.Values(keys))
		}
		return w.container("{", "}", len(keys), depth, func(i int) jinja.Value {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return v.AsDict().Data[keys[i]]
		})
	default:
		return errors.New("tojson: the value is undefined or a function")
	}
	return nil
}

// container writes n items. startItem writes an item's key, if it has one, and returns its value.
func (w *jsonWriter) container(opener, closer string, n, depth int, startItem func(i int) jinja.Value) error {
	w.WriteString(opener)
	for i := range n {
		if i > 0 {
			w.WriteString(w.comma)
		}
		w.newline(depth + 1)
		if err := w.value(startItem(i), depth+1); err != nil {
			return err
		}
	}
	if n > 0 {
		w.newline(depth)
	}
	w.WriteString(closer)
	return nil
}

func (w *jsonWriter) newline(depth int) {
	if w.indent != nil {
		w.WriteString("\n" + strings.Repeat(*w.indent, depth))
	}
}

var jsonEscapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}

func (w *jsonWriter) quote(text string) {
	w.WriteByte('"')
	for _, r := range text {
		switch escape, ok := jsonEscapes[r]; {
		case ok:
			w.WriteString(escape)
		case r < ' ' || w.asciiOnly && r > '~' && r < firstGuard:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.Builder, `\u%04x`, unit)
			}
		default:
			w.WriteRune(r)
		}
	}
	w.WriteByte('"')
}
