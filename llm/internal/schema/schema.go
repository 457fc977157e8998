// Package schema compiles a JSON Schema into a grammar.
//
// Every text of the grammar is valid, but not every valid text is in it: properties come in the
// schema's order, white space and the digits of numbers are bounded, and only a string without
// conditions may spell its characters as \uXXXX. A keyword that cannot be enforced is an [*Error].
//
// A schema is parsed into a formula of keywords. For each value, the formula is multiplied out into
// branches without logical keywords, and each branch gives an expression for each type.
package schema

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

// compiler holds the state of compiling one schema. It keeps the first error and goes on, so what
// it returns after one has no meaning.
type compiler struct {
	*grammar.Builder
	notation *Notation
	document *document
	skipped  map[keywordAt]bool // are read as annotations
	err      error

	nodes             int
	anything, nothing *node
	parsed            map[*value]*node
	unparsed          []*node

	possible map[string]bool          // the answers of mayHold
	compiled map[string]*grammar.Expr // of value
	searches map[searchKey]*grammar.Expr
	depth    int // of the calls of value

	syntax
}

// keywordAt is a keyword, with the pointer to the schema that has it.
type keywordAt struct{ keyword, pointer string }

// Compile returns the expression for the values of a schema, written in a notation.
func Compile(b *grammar.Builder, schema []byte, notation *Notation) (*grammar.Expr, error) {
	c, root, err := newCompiler(b, schema, notation, nil)
	if err != nil {
		return nil, err
	}
	e := c.value(all{root})
	c.fail(c.impossibleProperty(all{root}, 0))
	return e, c.err
}

func newCompiler(
	b *grammar.Builder, schema []byte, notation *Notation, skipped map[keywordAt]bool,
) (*compiler, *node, error) {
	b.Spend(2 * min(len(schema), MaxBytes))
	source, err := decode(schema)
	if err != nil {
		return nil, nil, err
	}
	c := &compiler{
		Builder:  b,
		notation: notation,
		document: newDocument(source),
		skipped:  skipped,
		parsed:   map[*value]*node{},
		possible: map[string]bool{},
		compiled: map[string]*grammar.Expr{},
		searches: map[searchKey]*grammar.Expr{},
		syntax:   newSyntax(b, notation),
	}
	c.anything = c.newNode(allOf, source)
	c.nothing = c.newLeaf(source, 0, nil)
	root := c.parse(source)
	c.parseAll()
	return c, root, c.err
}

func (c *compiler) fail(err error) { c.err = cmp.Or(c.err, err) }

var errTooDeep = errors.New("the schema's values nest too deep")

// value returns the expression for a value that passes all the nodes.
func (c *compiler) value(nodes all) *grammar.Expr {
	nodes = c.flatten(nodes)
	key := nodes.key()
	if e := c.compiled[key]; e != nil {
		return e
	}
	if c.depth > maxReferences {
		c.fail(errTooDeep)
	}
	rule := c.Rule()
	c.compiled[key] = rule
	c.depth++
	var parts []*grammar.Expr
	for _, leaves := range c.branches(nodes) {
		parts = append(parts, c.branch(leaves, anyType))
	}
	c.depth--
	c.Define(rule, c.Choice(parts...))
	return rule
}

// branch returns the expression for a value, of one of some types, that passes all the leaves.
func (c *compiler) branch(leaves all, wanted types) *grammar.Expr {
	types := c.enforceableTypes(leaves, wanted)
	var parts []*grammar.Expr
	for _, word := range []struct {
		scalar
		spelled string
	}{
		{scalar{null, ""}, c.notation.Null},
		{scalar{boolean, "true"}, c.notation.True},
		{scalar{boolean, "false"}, c.notation.False},
	} {
		if types&word.kind != 0 && leaves.allow(word.scalar) {
			parts = append(parts, c.Literal(word.spelled))
		}
	}
	if types&number != 0 {
		parts = append(parts, c.number(leaves, types&number))
	}
	if types&text != 0 {
		parts = append(parts, c.quoted(c.characters(leaves, c.stringCharacters)))
	}
	if types&array != 0 {
		parts = append(parts, c.array(leaves))
	}
	if types&object != 0 {
		parts = append(parts, c.object(leaves))
	}
	return c.Choice(parts...)
}

// enforceableTypes returns the wanted types that the leaves allow. It fails if one of them has a
// keyword that cannot be enforced.
func (c *compiler) enforceableTypes(leaves all, wanted types) types {
	types := c.possibleTypes(leaves, 0) & wanted
	for _, n := range leaves {
		for _, r := range n.refusals {
			if r.types&types != 0 {
				c.fail(r.err)
			}
		}
	}
	if c.err != nil {
		return 0
	}
	return types
}

// listed narrows e to the scalars of some types that the leaves' lists allow. If they have a list of
// allowed scalars, e may be nil, for no further condition.
func (c *compiler) listed(e *grammar.Expr, leaves all, types types, spell func(string) *grammar.Expr) *grammar.Expr {
	choice := func(scalars []scalar) *grammar.Expr {
		slices.SortFunc(scalars, func(x, y scalar) int { return cmp.Compare(x.text, y.text) })
		var parts []*grammar.Expr
		for _, s := range scalars {
			if s.kind&types != 0 {
				parts = append(parts, spell(s.text))
			}
		}
		return c.Choice(parts...)
	}
	if listed, ok := c.listedScalars(leaves); ok {
		// Filtering here spares the matcher an intersection.
		return choice(slices.DeleteFunc(listed, func(s scalar) bool {
			return s.kind&types == 0 || e != nil && c.Intersect(e, spell(s.text)) == grammar.Nothing
		}))
	}
	var excluded []scalar
	for _, n := range leaves {
		for s := range n.excluded {
			excluded = append(excluded, s)
		}
	}
	return c.Subtract(e, choice(excluded))
}
