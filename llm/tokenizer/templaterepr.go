package tokenizer

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// str returns what Python's str gives. Package jinja writes nothing for None,
// 1 for 1.0, and the strings in a list without escapes.
func (b *budget) str(v jinja.Value) (string, error) {
	switch {
	case v.IsString():
		return v.AsString(), nil
	case v.IsUndefined():
		return "", nil
	}
	w := valueWriter{budget: b, python: true, comma: ", ", colon: ": "}
	return w.write(v)
}

// pythonWord spells anything but a string, list or dict.
func pythonWord(v jinja.Value) string {
	if isLongInteger(v) {
		return v.AsCallable().Name
	}
	if !v.IsFloat() {
		return v.String()
	}
	f := v.AsFloat()
	switch size := math.Abs(f); {
	case math.IsInf(f, 0), math.IsNaN(f):
		return strings.ToLower(strings.TrimPrefix(v.String(), "+"))
	case size >= 1e16, size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

var pythonEscapes = map[rune]string{'\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// quotePython writes what Python's repr gives for a string.
func (w *valueWriter) quotePython(text string) {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	w.WriteRune(quote)
	for _, r := range text {
		switch escape, ok := pythonEscapes[r]; {
		case ok:
			w.WriteString(escape)
		case r == quote:
			w.WriteString(`\'`)
		case unicode.IsPrint(r), isMark(r):
			w.WriteRune(r)
		case r <= 0xFF:
			fmt.Fprintf(&w.Builder, `\x%02x`, r)
		case r <= 0xFFFF:
			fmt.Fprintf(&w.Builder, `\u%04x`, r)
		default:
			fmt.Fprintf(&w.Builder, `\U%08x`, r)
		}
	}
	w.WriteRune(quote)
}
