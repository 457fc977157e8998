package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// valueWriter writes what Python's json.dumps writes, which is transformers' tojson.
// Package jinja's filter sorts keys and escapes HTML when it indents.
type valueWriter struct {
	strings.Builder
	budget       *budget
	python       bool    // write what repr does instead
	indent       *string // nil for a single line
	comma, colon string
	sortKeys     bool
	asciiOnly    bool
}

func (b *budget) toJSON(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	w := valueWriter{budget: b, comma: ", ", colon: ": ", sortKeys: kwargs["sort_keys"].IsTruthy()}
	w.asciiOnly = argument(args, kwargs, 1, "ensure_ascii").IsTruthy()
	if indent := kwargs["indent"]; indent.IsInt() || indent.IsString() {
		pad, err := b.padding(indent)
		if err != nil {
			return jinja.None(), err
		}
		w.indent, w.comma = &pad, ","
	}
	if separators := kwargs["separators"]; separators.IsList() {
		w.comma, w.colon = separators.AsList().Get(0).AsString(), separators.AsList().Get(1).AsString()
	}
	text, err := w.write(args[0])
	return jinja.NewString(text), err
}

func (w *valueWriter) write(v jinja.Value) (string, error) {
	err := w.value(v, 0)
	if err == nil {
		_, err = w.budget.charge(jinja.NewString(w.String()))
	}
	return w.String(), err
}

// jsonWords are the words that JSON spells otherwise than Python.
var jsonWords = map[string]string{
	"None": "null", "True": "true", "False": "false", "inf": "Infinity", "-inf": "-Infinity", "nan": "NaN",
}

func (w *valueWriter) value(v jinja.Value, depth int) error {
	switch {
	case depth > maxValueDepth:
		return errTooDeep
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
	case w.python:
		w.WriteString(pythonWord(v))
	case v.IsUndefined(), v.IsCallable() && !isLongInteger(v):
		return errors.New("tojson: the value is undefined or a function")
	default:
		word := pythonWord(v)
		w.WriteString(cmp.Or(jsonWords[word], word))
	}
	return nil
}

// container writes n items. startItem writes an item's key, if it has one, and returns its value.
func (w *valueWriter) container(opener, closer string, n, depth int, startItem func(i int) jinja.Value) error {
	w.WriteString(opener)
	for i := range n {
		if i > 0 {
			w.WriteString(w.comma)
		}
		if err := w.newline(depth + 1); err != nil {
			return err
		}
		if err := w.value(startItem(i), depth+1); err != nil {
			return err
		}
	}
	if n > 0 {
		if err := w.newline(depth); err != nil {
			return err
		}
	}
	w.WriteString(closer)
	return nil
}

// newline starts an item, on a line of its own if there is an indent, unless the text is too long by now.
func (w *valueWriter) newline(depth int) error {
	if w.indent == nil {
		return w.budget.fits(int64(w.Len()), 0, 0)
	}
	err := w.budget.fits(int64(w.Len()), int64(depth), int64(len(*w.indent)))
	if err == nil {
		w.WriteString("\n" + strings.Repeat(*w.indent, depth))
	}
	return err
}

var jsonEscapes = map[rune]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}

func (w *valueWriter) quote(text string) {
	if w.python {
		w.quotePython(text)
		return
	}
	w.WriteByte('"')
	for _, r := range text {
		switch escape, ok := jsonEscapes[r]; {
		case ok:
			w.WriteString(escape)
		case r < ' ' || w.asciiOnly && r > '~' && !isMark(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.Builder, `\u%04x`, unit)
			}
		default:
			w.WriteRune(r)
		}
	}
	w.WriteByte('"')
}
