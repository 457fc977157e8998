package schema

import (
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

// memberFunc returns the expression for one member of an object, from that for its name and the
// schemas of its value.
type memberFunc func(name *grammar.Expr, schemas all) *grammar.Expr

// object returns the expression for an object that passes the leaves.
func (c *compiler) object(leaves all) *grammar.Expr {
	member := func(name *grammar.Expr, schemas all) *grammar.Expr {
		if c.notation.Quote == "" {
			name = c.quoted(name)
		}
		return c.Sequence(name, c.colon, c.value(schemas))
	}
	members, mayBeEmpty := c.members(leaves, member, c.comma)
	return c.enclosed("{", members, "}", mayBeEmpty)
}

// property is one that a schema names.
type property struct {
	member   *grammar.Expr
	required bool
}

// members returns the expression for one or more members of an object, and whether it may also
// have none. Those that the leaves name come first, in their order; others follow if the leaves invite them.
func (c *compiler) members(leaves all, member memberFunc, separator *grammar.Expr) (*grammar.Expr, bool) {
	names, required := propertyNames(leaves)
	allowedNames := c.allowedNames(leaves)
	list := memberList{
		Builder: c.Builder, separator: separator, count: leaves.combined().propertyCount,
		built: map[[2]int]*grammar.Expr{},
	}
	spelled := make([]*grammar.Expr, len(names))
	for i, name := range names {
		spelled[i] = c.spelled(name)
		p := property{grammar.Nothing, required[name]}
		if c.Matches(allowedNames, c.escapes.Apply(name)) {
			p.member = c.Group(member(spelled[i], c.propertySchemas(leaves, name)))
		}
		if p.required {
			list.lastRequired = i
		}
		list.named = append(list.named, p)
	}
	list.other = grammar.Nothing
	if leaves.inviteOthers() && list.count.high > len(required) {
		list.other = c.Group(c.otherMember(leaves, c.Subtract(allowedNames, c.Choice(spelled...)), member))
	}
	if list.other != grammar.Nothing && list.count.low > len(required)+1 {
		// A grammar cannot keep two free names apart, and a parser would count them as one.
		i := slices.IndexFunc(leaves, func(n *node) bool { return n.propertyCount.low == list.count.low })
		c.fail(&Error{"minProperties", leaves[i].source.pointer(),
			"cannot be enforced where it needs two or more properties whose names are free"})
	}
	return list.from(0, 0), len(required) == 0 && list.count.low == 0
}

// inviteOthers reports whether the leaves list no properties, have a schema for further ones, or count them.
// Otherwise those are valid but left out, since a model that may invent names often does not stop.
func (leaves all) inviteOthers() bool {
	lists := func(n *node) bool { return n.source.member("properties", object) != nil }
	describesOthers := func(n *node) bool {
		return n.additional != nil || len(n.patterned) > 0 || n.propertyNames != nil || n.propertyCount.low > 0
	}
	return !slices.ContainsFunc(leaves, lists) || slices.ContainsFunc(leaves, describesOthers)
}

// propertyNames returns the names that the leaves mention, in order, and those that they require.
func propertyNames(leaves all) (names []string, required map[string]bool) {
	required = map[string]bool{}
	seen := map[string]bool{}
	add := func(name string) {
		if !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
	}
	for _, n := range leaves {
		for _, name := range n.names {
			add(name)
		}
	}
	for _, n := range leaves {
		for _, name := range n.required {
			add(name)
			required[name] = true
		}
	}
	return names, required
}

// allowedNames returns the expression for the names that pass the leaves' propertyNames.
func (c *compiler) allowedNames(leaves all) *grammar.Expr {
	var schemas all
	for _, n := range leaves {
		if n.propertyNames != nil {
			schemas = append(schemas, n.propertyNames)
		}
	}
	var parts []*grammar.Expr
	for _, branch := range c.branches(schemas) {
		if c.enforceableTypes(branch, text) != 0 {
			parts = append(parts, c.characters(branch, c.nameCharacters))
		}
	}
	return c.Choice(parts...)
}

// propertySchemas returns the schemas that the leaves have for a property.
func (c *compiler) propertySchemas(leaves all, name string) (schemas all) {
	c.Spend(len(leaves))
	for _, n := range leaves {
		schemas = append(schemas, n.applying(n.properties[name], func(p patternProperty) bool {
			return c.Matches(p.names, c.escapes.Apply(name))
		})...)
	}
	return schemas
}

// applying returns a leaf's schemas for a property: its own, which may be nil, and those of the
// patterns that it matches; or else the one for additional properties.
func (k *keywords) applying(own *node, matches func(patternProperty) bool) (schemas all) {
	if own != nil {
		schemas = append(schemas, own)
	}
	for _, p := range k.patterned {
		if matches(p) {
			schemas = append(schemas, p.schema)
		}
	}
	if len(schemas) == 0 && k.additional != nil {
		return all{k.additional}
	}
	return schemas
}

// otherMember returns the expression for a member with one of some names, for which no leaf has
// a schema of its own. It splits the names by the patterns that they match.
func (c *compiler) otherMember(leaves all, names *grammar.Expr, member memberFunc) *grammar.Expr {
	var patterns, parts []*grammar.Expr
	for _, n := range leaves {
		for _, p := range n.patterned {
			patterns = append(patterns, p.names)
		}
	}
	var split func(names *grammar.Expr, matched, remaining []*grammar.Expr)
	split = func(names *grammar.Expr, matched, remaining []*grammar.Expr) {
		if names == grammar.Nothing {
			return
		}
		if len(remaining) > 0 {
			split(c.Intersect(names, remaining[0]), append(slices.Clip(matched), remaining[0]), remaining[1:])
			split(c.Subtract(names, remaining[0]), matched, remaining[1:])
			return
		}
		var schemas all
		for _, n := range leaves {
			matches := func(p patternProperty) bool { return slices.Contains(matched, p.names) }
			schemas = append(schemas, n.applying(nil, matches)...)
		}
		if c.mayHold(schemas, 0) {
			parts = append(parts, member(names, schemas))
		}
	}
	split(names, nil, patterns)
	return c.Choice(parts...)
}

// memberList puts members in order, with separators between them and within a count.
type memberList struct {
	*grammar.Builder
	named        []property
	lastRequired int           // its index among named, or 0
	other        *grammar.Expr // any member whose name is free
	separator    *grammar.Expr
	count        counts
	built        map[[2]int]*grammar.Expr
}

// from matches one or more members, from the named one at index on, after some are written.
func (l *memberList) from(index, written int) *grammar.Expr {
	if l.count.high == grammar.Unbounded {
		written = min(written, l.count.low) // Higher counts make no difference.
	}
	key := [2]int{index, written}
	if l.built[key] == nil {
		l.built[key] = l.Group(l.build(index, written))
	}
	return l.built[key]
}

func (l *memberList) build(index, written int) *grammar.Expr {
	l.Spend(1)
	if written >= l.count.high {
		return grammar.Nothing
	}
	if index == len(l.named) {
		most := l.count.high
		if most != grammar.Unbounded {
			most -= written + 1
		}
		return l.Sequence(l.other, l.Repeat(l.Sequence(l.separator, l.other), max(l.count.low-written-1, 0), most))
	}
	rest := l.Sequence(l.separator, l.from(index+1, written+1))
	if written+1 >= l.count.low && index >= l.lastRequired {
		rest = l.Optional(rest)
	}
	e := l.Sequence(l.named[index].member, rest)
	if l.named[index].required {
		return e
	}
	return l.Choice(e, l.from(index+1, written))
}
