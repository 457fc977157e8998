package jinja

import (
	"fmt"
	"regexp"
	"strings"
)

// tag is a Jinja tag and the text before it, with white space already controlled.
type tag struct {
	text   string
	kind   byte // '{' for an expression, '%' for a statement, '#' for a comment, 0 at the end
	body   string
	source string // from the tag's opening brace on
	line   int
}

var (
	tagOpener = regexp.MustCompile(`\{([{%#])([-+]?)`)
	rawCloser = regexp.MustCompile(`\{(%)([-+]?)\s*endraw\b`)
	// codeToken matches a string, a tag's possible end, a brace or a quote that is never closed.
	codeToken = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|%\}|[{}"']`)
	newlines  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// scan cuts source into tags, treating white space as Jinja does with trim_blocks and lstrip_blocks.
func scan(source string) ([]tag, error) {
	source = strings.TrimSuffix(newlines.Replace(source), "\n")
	var tags []tag
	opener := tagOpener
	line := 1
	counted := 0 // bytes of source whose line ends are counted in line
	for at := 0; ; {
		rest := source[at:]
		found := opener.FindStringSubmatchIndex(rest)
		if found == nil && opener == tagOpener {
			return append(tags, tag{text: rest, line: line + strings.Count(source[counted:], "\n")}), nil
		}
		if found == nil {
			return nil, notClosed("raw block", source[:at])
		}
		t := tag{text: rest[:found[0]], kind: rest[found[2]], source: rest[found[0]:]}
		switch sign := rest[found[4]:found[5]]; {
		case sign == "-":
			t.text = strings.TrimRight(t.text, pythonSpace)
		case sign == "" && t.kind != '{':
			t.text = trimIndent(t.text, at == 0 || source[at-1] == '\n')
		}

		start := at + found[5]
		length := bodyLength(source[start:], t.kind)
		if length < 0 {
			return nil, notClosed("tag", source[:start])
		}
		line += strings.Count(source[counted:start], "\n")
		counted = start
		t.body = source[start : start+length]
		t.line = line
		at = start + length + len("%}")

		opener = tagOpener
		if t.kind == '%' && strings.Trim(t.body, " \t\n-+") == "raw" {
			opener = rawCloser
		}
		switch last := source[start+length-1]; {
		case last == '-' && length > 0:
			t.body = t.body[:length-1]
			at = len(source) - len(strings.TrimLeft(source[at:], pythonSpace))
		case last == '+' && length > 0:
			t.body = t.body[:length-1]
		case t.kind != '{' && opener == tagOpener && strings.HasPrefix(source[at:], "\n"):
			at++
		}
		tags = append(tags, t)
	}
}

func notClosed(what, before string) error {
	return fmt.Errorf("line %d: the %s is not closed", 1+strings.Count(before, "\n"), what)
}

// trimIndent drops the last line of text if it is blank and starts a line of the source.
func trimIndent(text string, startsLine bool) string {
	line := strings.LastIndexByte(text, '\n') + 1
	if (line > 0 || startsLine) && strings.TrimLeft(text[line:], pythonSpace) == "" {
		return text[:line]
	}
	return text
}

// bodyLength returns the offset in code of the delimiter that closes a tag, or -1.
func bodyLength(code string, kind byte) int {
	if kind == '#' {
		return strings.Index(code, "#}")
	}
	closer := "%}"
	if kind == '{' {
		closer = "}}"
	}
	depth := 0 // of braces
	for at := 0; ; {
		token := codeToken.FindStringIndex(code[at:])
		if token == nil {
			return -1
		}
		start := at + token[0]
		at += token[1]
		switch {
		case depth == 0 && strings.HasPrefix(code[start:], closer):
			return start
		case at == start+1 && (code[start] == '"' || code[start] == '\''):
			return -1
		case code[start] == '{':
			depth++
		case code[start] == '}':
			depth--
		}
	}
}

// pythonSpace is what str.strip removes: Unicode's white space and the ASCII separators.
const pythonSpace = " \t\n\v\f\r\x1C\x1D\x1E\x1F\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004" +
	"\u2005\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F\u3000"
