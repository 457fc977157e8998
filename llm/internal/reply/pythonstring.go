package reply

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

var (
	pythonEscapes = map[byte]string{
		'\n': "", '\\': `\`, '\'': "'", '"': `"`,
		'a': "\a", 'b': "\b", 'f': "\f", 'n': "\n", 'r': "\r", 't': "\t", 'v': "\v",
	}
	hexDigitsAfter = map[byte]int{'x': 2, 'u': 4, 'U': 8}
)

// string reads the rest of a string, up to its delimiter. Unlike Python, it lets any string span lines.
func (r *pythonReader) string(delimiter string) string {
	var text strings.Builder
	for r.rest != "" {
		if rest, ok := strings.CutPrefix(r.rest, delimiter); ok {
			r.rest = rest
			return text.String()
		}
		c := r.rest[0]
		r.rest = r.rest[1:]
		if c == '\\' && r.rest != "" {
			text.WriteString(r.escape())
		} else {
			text.WriteByte(c)
		}
	}
	r.fail()
	return ""
}

// escape reads what follows a backslash.
func (r *pythonReader) escape() string {
	c := r.rest[0]
	if text, ok := pythonEscapes[c]; ok {
		r.rest = r.rest[1:]
		return text
	}
	if n, ok := hexDigitsAfter[c]; ok {
		r.rest = r.rest[1:]
		code := r.code(n, 16)
		if rest, ok := strings.CutPrefix(r.rest, `\u`); ok && utf16.IsSurrogate(code) { // as JSON would spell it
			r.rest = rest
			code = utf16.DecodeRune(code, r.code(4, 16))
		}
		return string(code)
	}
	head := r.rest[:min(3, len(r.rest))]
	if n := len(head) - len(strings.TrimLeft(head, "01234567")); n > 0 {
		return string(r.code(n, 8))
	}
	return `\` // an unknown escape keeps its backslash
}

// code reads the n digits of a character's number.
func (r *pythonReader) code(n, base int) rune {
	code, err := strconv.ParseUint(r.rest[:min(n, len(r.rest))], base, 21)
	if err != nil || len(r.rest) < n {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return rune(code)
}
