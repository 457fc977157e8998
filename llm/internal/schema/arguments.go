package schema

import "github.com/quire/quire/llm/internal/grammar"

// Arguments is a way to write a tool's arguments other than as an object, as in a=1, b="x" or as
// one XML element each.
type Arguments struct {
	Values *Notation
	// An argument is BeforeName, its name, AfterName, its value and AfterValue.
	BeforeName, AfterName, AfterValue string
	Separator                         string
	// BareStringsEndAt, unless empty, has an argument that is a string stand without quotes or
	// escapes. It then cannot contain this text, by which its end is found.
	BareStringsEndAt string
}

// CompileArguments returns the expression for the properties of an object's schema, as arguments.
// There is none besides those that the schema names.
func CompileArguments(b *grammar.Builder, schema []byte, a *Arguments) (*grammar.Expr, error) {
	c, root, err := newCompiler(b, schema, a.Values)
	if err != nil {
		return nil, err
	}
	member := func(name *grammar.Expr, schemas all) *grammar.Expr {
		return c.Sequence(
			c.Literal(a.BeforeName), name, c.Literal(a.AfterName), c.argument(schemas, a), c.Literal(a.AfterValue))
	}
	var parts []*grammar.Expr
	for _, leaves := range c.branches(all{root}) {
		if c.enforceableTypes(leaves, object) == 0 {
			continue
		}
		members, mayBeEmpty := c.members(leaves, member, c.Literal(a.Separator), false)
		parts = append(parts, members)
		if mayBeEmpty {
			parts = append(parts, grammar.Empty)
		}
	}
	return c.Choice(parts...), c.err
}

func (c *compiler) argument(schemas all, a *Arguments) *grammar.Expr {
	if a.BareStringsEndAt == "" {
		return c.value(schemas)
	}
	var parts []*grammar.Expr
	for _, leaves := range c.branches(schemas) {
		parts = append(parts, c.branch(leaves, anyType&^text))
		if c.enforceableTypes(leaves, text) != 0 {
			parts = append(parts, c.bareString(leaves, a.BareStringsEndAt))
		}
	}
	return c.Choice(parts...)
}

func (c *compiler) bareString(leaves all, end string) *grammar.Expr {
	escapes := c.escapes
	defer func() { c.escapes = escapes }()
	c.escapes = nil
	return c.characters(leaves, alphabet{c.AnyCharacter(nil), c.TextWithout(end)})
}
