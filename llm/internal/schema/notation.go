package schema

import (
	"fmt"

	"github.com/quire/quire/llm/internal/grammar"
)

// Notation is a way to write JSON's values. Models write the arguments of tools in several.
type Notation struct {
	Null, True, False string
	// Quote, unless empty, is a marker that stands round strings in place of JSON's quotes. Strings
	// then have no escapes and cannot contain it, and the names of properties have no quotes.
	Quote string
	// Comma and Colon, unless empty, are those marks with their white space. There is then no other.
	Comma, Colon string
}

// The notations of JSON itself and of Python's literals.
var (
	JSON   = &Notation{Null: "null", True: "true", False: "false"}
	Python = &Notation{Null: "None", True: "True", False: "False"}
)

// maxIndent is the most spaces and tabs that a line may begin with.
const maxIndent = 32

// jsonEscapes has one spelling for each character that JSON must escape. With only one, excluding
// a text excludes its value.
var jsonEscapes = func() *grammar.Escapes {
	escapes := grammar.Escapes{'"': `\"`, '\\': `\\`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
	for c := range ' ' {
		if escapes[c] == "" {
			escapes[c] = fmt.Sprintf(`\u%04x`, c)
		}
	}
	return &escapes
}()

// syntax is the expressions that a notation's values are put together from.
type syntax struct {
	space            *grammar.Expr // none, one, or a new line
	comma, colon     *grammar.Expr
	escapes          *grammar.Escapes
	stringCharacters alphabet
	nameCharacters   alphabet
}

// alphabet is what a kind of string is made of.
type alphabet struct {
	// free matches one character of a string on which there is no condition but its length.
	free *grammar.Expr
	// within, unless nil, holds all the strings that can be written.
	within *grammar.Expr
}

func newSyntax(b *grammar.Builder, n *Notation) syntax {
	indent := b.Repeat(b.Class([]grammar.Range{{Low: '\t', High: '\t'}, {Low: ' ', High: ' '}}, nil), 0, maxIndent)
	s := syntax{space: b.Choice(grammar.Empty, b.Literal(" "), b.Sequence(b.Literal("\n"), indent))}
	s.comma = b.Sequence(b.Literal(","), s.space)
	s.colon = b.Sequence(b.Literal(":"), b.Optional(b.Literal(" ")))
	if n.Comma != "" {
		s.space, s.comma, s.colon = grammar.Empty, b.Literal(n.Comma), b.Literal(n.Colon)
	}
	if n.Quote != "" {
		s.stringCharacters = alphabet{b.AnyCharacter(nil), b.TextWithout(n.Quote)}
		s.nameCharacters = alphabet{b.AnyCharacter(nil), mustRegex(b, `[\w$.-]+`)}
		return s
	}
	s.escapes = jsonEscapes
	s.nameCharacters.free = b.AnyCharacter(jsonEscapes)
	s.stringCharacters.free = b.Choice(s.nameCharacters.free, unicodeEscape(b))
	return s
}

// unicodeEscape matches \uXXXX for a whole character, which takes two of them beyond U+FFFF.
func unicodeEscape(b *grammar.Builder) *grammar.Expr {
	return mustRegex(b, `\\u(?i:[0-9a-cef][0-9a-f]{3}|d[0-7][0-9a-f]{2})`+
		`|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)
}

// mustRegex compiles one of this package's own patterns.
func mustRegex(b *grammar.Builder, pattern string) *grammar.Expr {
	e, err := b.Regex(pattern, nil)
	if err != nil {
		panic(err)
	}
	return e
}

func (c *compiler) quoted(characters *grammar.Expr) *grammar.Expr {
	quote := c.Literal(`"`)
	if c.notation.Quote != "" {
		quote = c.Marker(c.notation.Quote)
	}
	return c.Sequence(quote, characters, quote)
}

// enclosed returns the items of an array or an object between their brackets, where items matches
// one or more.
func (c *compiler) enclosed(opener string, items *grammar.Expr, closer string, mayBeEmpty bool) *grammar.Expr {
	inside := c.Sequence(c.space, items, c.space)
	if mayBeEmpty {
		inside = c.Optional(inside)
	}
	return c.Sequence(c.Literal(opener), inside, c.Literal(closer))
}
