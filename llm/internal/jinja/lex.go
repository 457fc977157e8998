package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	// expressionToken matches a string, a number, a name, an operator, or any other character but white space.
	expressionToken = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` +
		`\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][-+]?\d+)?|[\pL_][\pL\d_]*|\*\*|//|[=!<>]=|[^\s\pZ]`)
	nameToken    = regexp.MustCompile(`^[\pL_]`)
	stringEscape = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`)
	shortEscapes = map[string]string{
		"\n": "", `\`: `\`, "'": "'", `"`: `"`,
		"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v",
	}
)

// lexer reads the code in one tag.
type lexer struct {
	code   string
	tokens [][]int // the byte range of each token that is left
}

func newLexer(code string) lexer {
	tokens := expressionToken.FindAllStringIndex(code, maxTagTokens+1)
	if len(tokens) > maxTagTokens {
		fail("a tag has more than %d words and signs", maxTagTokens)
	}
	return lexer{code, tokens}
}

// peek returns the token at an offset from the next one, or "" if there is none.
func (l *lexer) peek(offset int) string {
	if offset >= len(l.tokens) {
		return ""
	}
	return l.code[l.tokens[offset][0]:l.tokens[offset][1]]
}

func (l *lexer) sees(tokens ...string) bool { return slices.Contains(tokens, l.peek(0)) }

func (l *lexer) next() string {
	token := l.peek(0)
	l.tokens = l.tokens[min(1, len(l.tokens)):]
	return token
}

// accept passes over the next token if it is this one.
func (l *lexer) accept(token string) bool {
	if !l.sees(token) {
		return false
	}
	l.next()
	return true
}

func (l *lexer) expect(token string) {
	if !l.sees(token) {
		l.unexpected()
	}
	l.next()
}

func (l *lexer) unexpected() {
	if l.sees("") {
		fail("the tag ends too soon")
	}
	fail("unexpected %.40q", l.peek(0))
}

func (l *lexer) name() string {
	if !isName(l.peek(0)) {
		l.unexpected()
	}
	return l.next()
}

func isName(token string) bool { return nameToken.MatchString(token) }

func isNumber(token string) bool { return token != "" && '0' <= token[0] && token[0] <= '9' }

func isString(token string) bool { return len(token) > 1 && (token[0] == '"' || token[0] == '\'') }

func numberOf(token string) Value {
	digits := strings.ReplaceAll(token, "_", "")
	if strings.ContainsAny(digits, ".eE") {
		f, _ := strconv.ParseFloat(digits, 64) // out of range is infinite
		return f
	}
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return n
	}
	return LongInt(digits)
}

// stringOf returns what a string token stands for, with Python's escapes.
func stringOf(token string) string {
	return stringEscape.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		if short, ok := shortEscapes[escape[1:]]; ok {
			return short
		}
		digits, base := escape[2:], 16
		switch first, _ := utf8.DecodeRuneInString(escape[1:]); {
		case '0' <= first && first <= '7':
			digits, base = escape[1:], 8
		case first >= utf8.RuneSelf: // Jinja spells the character as an escape, whose backslash is then escaped
			return hexEscape(first)
		case !strings.ContainsRune("xuUN", first):
			return escape
		}
		code, err := strconv.ParseInt(digits, base, 32)
		if err != nil || !utf8.ValidRune(rune(code)) {
			fail("the escape %s is not supported", escape)
		}
		return string(rune(code))
	})
}
