package jinja

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// valueWriter formats values as Python's json.dumps (transformers' tojson) or repr does.
type valueWriter struct {
	*builder
	python       bool    // write what repr does
	indent       *string // nil for a single line
	comma, colon string
	sortKeys     bool
	asciiOnly    bool
}

// str returns what Python's str gives.
func (b *budget) str(v Value) Text {
	if t, is := asText(v); is || isUndefined(v) {
		return t
	}
	return b.repr(v)
}

func (b *budget) repr(v Value) Text {
	w := valueWriter{builder: b.newBuilder(), python: true, comma: ", ", colon: ": "}
	w.value(v, 0)
	return w.text()
}

func toJSON(s *state, x Value, a []Value) Value {
	w := valueWriter{builder: s.newBuilder(), comma: ", ", colon: ": ", asciiOnly: truth(a[0]), sortKeys: truth(a[3])}
	if a[1] != nil {
		w.indent = new(s.padding(a[1]))
		w.comma = ","
	}
	if a[2] != nil {
		separators := s.unpack(a[2], 2)
		w.comma, w.colon = text(separators[0]).String, text(separators[1]).String
	}
	w.value(x, 0)
	return w.text().value()
}

// padding returns one level of indentation, which is given as itself or as a number of spaces.
func (b *budget) padding(width Value) string {
	if t, is := asText(width); is {
		return t.String
	}
	return text(b.repeat(" ", integer(width))).String
}

// jsonWords maps Python's literals to JSON's, where they differ.
var jsonWords = map[string]string{
	"None": "null", "True": "true", "False": "false", "inf": "Infinity", "-inf": "-Infinity", "nan": "NaN",
}

func (w *valueWriter) value(v Value, depth int) {
	checkDepth(depth)
	switch v := v.(type) {
	case string, Text:
		w.quote(text(v))
	case *List:
		w.list(v, depth)
	case *Dict:
		w.dict(v, depth)
	default:
		w.writeString(w.word(v))
	}
}

// word spells anything but a string, list or dict.
func (w *valueWriter) word(v Value) string {
	var word string
	switch v := v.(type) {
	case nil:
		word = "None"
	case bool:
		word = "False"
		if v {
			word = "True"
		}
	case int64:
		word = strconv.FormatInt(v, 10)
	case LongInt:
		word = string(v)
	case float64:
		word = formatFloat(v)
	default:
		if !w.python || !isUndefined(v) {
			fail("%s cannot be written out", typeName(v))
		}
		word = "Undefined"
	}
	if w.python {
		return word
	}
	return cmp.Or(jsonWords[word], word)
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0), math.IsNaN(f):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
	case size >= 1e16, size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func (w *valueWriter) list(l *List, depth int) {
	opener, closer := "[", "]"
	switch {
	case !w.python:
	case l.kind != plainList && l.kind != tuple:
		fail("a range, view or generator cannot be written out without the list filter")
	case l.kind == tuple && len(l.Items) == 1:
		opener, closer = "(", ",)"
	case l.kind == tuple:
		opener, closer = "(", ")"
	}
	w.container(opener, closer, len(l.Items), depth, func(i int) Value { return l.Items[i] })
}

func (w *valueWriter) dict(d *Dict, depth int) {
	entries := d.entries
	if w.sortKeys {
		entries = slices.Clone(entries)
		slices.SortFunc(entries, func(a, b entry) int { return w.budget.compare(a.key, b.key, 0) })
	}
	w.container("{", "}", len(entries), depth, func(i int) Value {
		key := entries[i].key
		if _, is := asText(key); !is && !w.python {
			key = w.word(key)
		}
		w.value(key, depth)
		w.writeString(w.colon)
		return entries[i].value
	})
}

// container writes n items. startItem writes an item's key, if it has one, and returns its value.
func (w *valueWriter) container(opener, closer string, n, depth int, startItem func(i int) Value) {
	w.writeString(opener)
	for i := range n {
		if i > 0 {
			w.writeString(w.comma)
		}
		w.newline(depth + 1)
		w.value(startItem(i), depth+1)
	}
	if n > 0 {
		w.newline(depth)
	}
	w.writeString(closer)
}

func (w *valueWriter) newline(depth int) {
	if w.indent == nil {
		return
	}
	w.writeString("\n")
	for range depth {
		w.writeString(*w.indent)
	}
}

func (w *valueWriter) quote(t Text) {
	if !w.python {
		w.writeString(`"`)
		w.writeEscaped(t, w.escapeJSON)
		w.writeString(`"`)
		return
	}
	if t.markup {
		w.writeString("Markup(")
		defer w.writeString(")")
	}
	quote := "'"
	if strings.Contains(t.String, "'") && !strings.Contains(t.String, `"`) {
		quote = `"`
	}
	w.writeString(quote)
	w.writeEscaped(t, func(r rune) string { return escapePython(r, quote) })
	w.writeString(quote)
}

var (
	jsonEscapes   = [...]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}
	pythonEscapes = [...]string{'\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
)

func (w *valueWriter) escapeJSON(r rune) string {
	switch {
	case int(r) < len(jsonEscapes) && jsonEscapes[r] != "":
		return jsonEscapes[r]
	case w.asciiOnly && r > 0xFFFF:
		high, low := utf16.EncodeRune(r)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	case r < ' ' || w.asciiOnly && r > '~':
		return fmt.Sprintf(`\u%04x`, r)
	}
	return ""
}

func escapePython(r rune, quote string) string {
	switch {
	case int(r) < len(pythonEscapes) && pythonEscapes[r] != "":
		return pythonEscapes[r]
	case r == rune(quote[0]):
		return `\'`
	case unicode.IsPrint(r):
		return ""
	}
	return hexEscape(r)
}

func hexEscape(r rune) string {
	switch {
	case r <= 0xFF:
		return fmt.Sprintf(`\x%02x`, r)
	case r <= 0xFFFF:
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}
