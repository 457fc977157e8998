package schema

import (
	"cmp"
	"errors"
	"strings"

	"github.com/quire/quire/llm/internal/grammar"
)

// Arguments is a way to write a tool's arguments, as in a=1, b="x" or as one XML element each.
type Arguments struct {
	Values *Notation
	// Words, unless nil, spells an argument that is itself null, true or false.
	Words *Notation
	// An argument is BeforeName, its name, AfterName, its value and AfterValue.
	BeforeName, AfterName, AfterValue string
	Separator                         string
	// BeforeFirst is white space, which is optional if there is no argument.
	BeforeFirst string
	// NotInNames has the characters that a name cannot contain.
	NotInNames string
	// BareStringsEndAt, unless empty, has an argument that is a string stand without quotes or
	// escapes. It then cannot contain this text, by which its end is found.
	BareStringsEndAt string
	// AfterStringName, unless empty, replaces AfterName before a bare string.
	AfterStringName string
	// Markers are the parts of all these texts that may be special tokens.
	Markers []string
	// Lenient passes over keywords that are invalid or cannot be enforced, up to maxSkipped of them.
	Lenient bool
}

const maxSkipped = 16

// Markup matches a text in which the markers may be special tokens.
func Markup(b *grammar.Builder, text string, markers []string) *grammar.Expr {
	for _, marker := range markers {
		if before, after, found := strings.Cut(text, marker); found {
			return b.Sequence(Markup(b, before, markers), b.Marker(marker), Markup(b, after, markers))
		}
	}
	return b.Literal(text)
}

// CompileArguments returns the expression for the properties of an object's schema, as arguments.
func CompileArguments(b *grammar.Builder, schema []byte, a *Arguments) (*grammar.Expr, error) {
	skipped := map[keywordAt]bool{}
	for {
		e, err := compileArguments(b, schema, a, skipped)
		bad, isKeyword := errors.AsType[*Error](err)
		if !a.Lenient || !isKeyword || skipped[keywordAt{bad.Keyword, bad.Pointer}] || len(skipped) == maxSkipped {
			return e, err
		}
		skipped[keywordAt{bad.Keyword, bad.Pointer}] = true
	}
}

func compileArguments(
	b *grammar.Builder, schema []byte, a *Arguments, skipped map[keywordAt]bool,
) (*grammar.Expr, error) {
	c, root, err := newCompiler(b, schema, a.Values, skipped)
	if err != nil {
		return nil, err
	}
	badNames := c.badNames(a.NotInNames)
	member := func(name *grammar.Expr, schemas all) *grammar.Expr {
		if c.Intersect(name, badNames) != grammar.Nothing {
			name = c.Subtract(name, badNames)
		}
		return c.Sequence(c.markup(a.BeforeName, a), name, c.argument(schemas, a), c.markup(a.AfterValue, a))
	}
	var parts []*grammar.Expr
	for _, leaves := range c.branches(all{root}) {
		if c.enforceableTypes(leaves, object) == 0 {
			continue
		}
		members, mayBeEmpty := c.members(leaves, member, c.markup(a.Separator, a))
		parts = append(parts, c.Sequence(c.markup(a.BeforeFirst, a), members))
		if mayBeEmpty {
			parts = append(parts, c.Optional(c.markup(a.BeforeFirst, a)))
		}
	}
	return c.Choice(parts...), c.err
}

func (c *compiler) markup(text string, a *Arguments) *grammar.Expr {
	return Markup(c.Builder, text, a.Markers)
}

// badNames matches the empty name and those that have one of some characters, unless there are none.
func (c *compiler) badNames(characters string) *grammar.Expr {
	if characters == "" {
		return grammar.Nothing
	}
	var ranges []grammar.Range
	for _, character := range characters {
		ranges = append(ranges, grammar.Range{Low: character, High: character})
	}
	return c.Optional(c.Sequence(c.AnyText(nil), c.Class(ranges, nil), c.AnyText(nil)))
}

// argument returns the expression for what follows an argument's name, up to the end of its value.
func (c *compiler) argument(schemas all, a *Arguments) *grammar.Expr {
	if a.BareStringsEndAt == "" && a.Words == nil {
		return c.Sequence(c.markup(a.AfterName, a), c.value(schemas))
	}
	var values, texts []*grammar.Expr
	var possible types
	for _, leaves := range c.branches(schemas) {
		possible |= c.enforceableTypes(leaves, anyType)
		values = append(values, c.words(leaves, cmp.Or(a.Words, a.Values)), c.branch(leaves, number|array|object))
		switch {
		case a.BareStringsEndAt == "":
			values = append(values, c.branch(leaves, text))
		case c.enforceableTypes(leaves, text) != 0:
			texts = append(texts, c.bareString(leaves, a.BareStringsEndAt))
		}
	}
	bare := c.Choice(texts...)
	if a.AfterStringName == "" && possible&^text != 0 {
		bare = c.Subtract(bare, c.lookalikes(possible))
	}
	return c.Choice(
		c.Sequence(c.markup(a.AfterName, a), c.Choice(values...)),
		c.Sequence(c.markup(cmp.Or(a.AfterStringName, a.AfterName), a), bare))
}

// words matches null, true and false in a notation, as far as the leaves allow them.
func (c *compiler) words(leaves all, n *Notation) *grammar.Expr {
	notation := c.notation
	defer func() { c.notation = notation }()
	c.notation = n
	return c.branch(leaves, null|boolean)
}

func (c *compiler) bareString(leaves all, end string) *grammar.Expr {
	escapes := c.escapes
	defer func() { c.escapes = escapes }()
	c.escapes = nil
	return c.characters(leaves, alphabet{c.AnyCharacter(nil), c.TextWithout(end)})
}

// lookalikes matches the bare strings that a reader may take for a value of another possible type.
func (c *compiler) lookalikes(possible types) *grammar.Expr {
	var parts []*grammar.Expr
	for _, kind := range []struct {
		types   types
		pattern string
	}{
		{null, `null|None`},
		{boolean, `true|True|false|False`},
		{number, `[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?`},
		{array, `\[(?s:.*)`},
		{object, `\{(?s:.*)`},
	} {
		if possible&kind.types != 0 {
			parts = append(parts, mustRegex(c.Builder, `\s*(?:`+kind.pattern+`)\s*`))
		}
	}
	return c.Choice(parts...)
}
