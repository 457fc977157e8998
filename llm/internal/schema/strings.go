package schema

import (
	"errors"
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

// characters returns the expression for what stands between the quotes of a string.
func (c *compiler) characters(leaves all, a alphabet) *grammar.Expr {
	var conditions, excluded []*grammar.Expr
	hasExclusions := false
	for _, n := range leaves {
		if n.pattern != nil {
			conditions = append(conditions, c.search(n.pattern, n.pattern.text))
		}
		if n.format != nil {
			conditions = append(conditions, c.format(n.format))
		}
		if n.notPattern != nil {
			excluded = append(excluded, c.search(n.notPattern, n.notPattern.text))
		}
		hasExclusions = hasExclusions || n.notPattern != nil || n.excluded != nil
	}
	if a.within != nil {
		conditions = append(conditions, a.within)
	}
	character := a.free
	if hasExclusions {
		character = c.AnyCharacter(c.escapes)
	}
	if length := leaves.combined().length; length != anyCount || len(conditions) == 0 {
		conditions = append(conditions, c.Repeat(character, length.low, length.high))
	}
	e := c.Subtract(c.Intersect(conditions...), c.Choice(excluded...))
	if e == c.Repeat(character, 0, grammar.Unbounded) && leaves.haveList() {
		e = nil // Every string passes.
	}
	return c.listed(e, leaves, text, c.spelled)
}

// haveList reports whether a leaf lists the scalars that it allows, as enum and const do.
func (leaves all) haveList() bool {
	return slices.ContainsFunc(leaves, func(n *node) bool { return n.allowed != nil })
}

// spelled matches one string, without its quotes.
func (c *compiler) spelled(s string) *grammar.Expr { return c.Literal(c.escapes.Apply(s)) }

type searchKey struct {
	pattern string
	escapes *grammar.Escapes
}

// search returns the expression for the strings in which a keyword's pattern finds a match.
func (c *compiler) search(keyword *value, pattern string) *grammar.Expr {
	key := searchKey{pattern, c.escapes}
	if e := c.searches[key]; e != nil {
		return e
	}
	e, err := c.Search(pattern, c.escapes)
	if errors.Is(err, grammar.ErrTooComplex) {
		c.fail(err)
	}
	if err != nil {
		c.fail(errorAt(keyword, "cannot be enforced: %.200s", err))
		return grammar.Nothing
	}
	c.searches[key] = e
	return e
}

func (c *compiler) format(keyword *value) *grammar.Expr {
	f, known := formats[keyword.text]
	if !known {
		c.fail(errorAt(keyword, "cannot be enforced for %.40q", keyword.text))
		return grammar.Nothing
	}
	e := c.search(keyword, "^(?:"+f.pattern+")$")
	if f.without != "" {
		e = c.Subtract(e, c.search(keyword, f.without))
	}
	if f.longest > 0 {
		e = c.Intersect(e, c.Repeat(c.AnyCharacter(c.escapes), 0, f.longest))
	}
	return e
}
