package schema

import "github.com/quire/quire/llm/internal/grammar"

// array returns the expression for an array that passes the leaves.
func (c *compiler) array(leaves all) *grammar.Expr {
	count := leaves.combined().itemCount
	if count.high == 0 {
		return c.Literal("[]")
	}
	// The first item has no comma before it, so it is written out like those of a prefix.
	prefix := 1
	for _, n := range leaves {
		prefix = max(prefix, min(len(n.prefixItems), count.high))
	}
	items := grammar.Empty
	if others := count.high - prefix; others > 0 {
		if count.high == grammar.Unbounded {
			others = grammar.Unbounded
		}
		items = c.Repeat(c.Sequence(c.comma, c.item(leaves, prefix)), max(count.low-prefix, 0), others)
	}
	for i := prefix - 1; i > 0; i-- {
		items = c.Group(c.Sequence(c.comma, c.item(leaves, i), items))
		if i >= count.low {
			items = c.Optional(items)
		}
	}
	return c.enclosed("[", c.Sequence(c.item(leaves, 0), items), "]", count.low == 0)
}

func (c *compiler) item(leaves all, index int) *grammar.Expr {
	var schemas all
	for _, n := range leaves {
		if index < len(n.prefixItems) {
			schemas = append(schemas, n.prefixItems[index])
		} else if n.items != nil {
			schemas = append(schemas, n.items)
		}
	}
	return c.value(schemas)
}
