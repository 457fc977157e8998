package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

// These functions find contradictions cheaply, before any grammar is built. Where they cannot
// tell, they answer that a value is possible.

// deepestContradiction is how many choices and required properties deep they look.
const deepestContradiction = 5

// mayHold reports whether a value might pass all the nodes.
func (c *compiler) mayHold(nodes all, depth int) bool {
	nodes = c.flatten(nodes)
	key := nodes.key()
	if possible, known := c.possible[key]; known {
		return possible
	}
	if depth > deepestContradiction {
		return true
	}
	c.possible[key] = true // for a recursive schema that comes back here
	possible := c.possibleTypes(nodes, depth) != 0
	if i := firstChoice(nodes); possible && i >= 0 {
		possible = slices.ContainsFunc(nodes[i].operands, func(operand *node) bool {
			return c.mayHold(nodes.replace(i, operand), depth+1)
		})
	}
	c.possible[key] = possible
	return possible
}

// possibleTypes returns the types of the values that might pass the leaves among some nodes.
func (c *compiler) possibleTypes(nodes all, depth int) types {
	leaves := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.logic != leaf })
	k := leaves.combined()
	possible := k.types
	if listed, ok := c.listedScalars(leaves); ok {
		kinds := array | object
		for _, s := range listed {
			kinds |= s.kind
		}
		possible &= kinds
	}
	if k.minimum != nil && k.maximum != nil {
		order := k.minimum.value.Cmp(k.maximum.value)
		if order > 0 || order == 0 && (k.minimum.exclusive || k.maximum.exclusive) {
			possible &^= number
		}
	}
	if k.length.low > k.length.high {
		possible &^= text
	}
	if k.itemCount.low > k.itemCount.high {
		possible &^= array
	}
	if possible&object != 0 && !c.objectMayHold(leaves, k.propertyCount, depth) {
		possible &^= object
	}
	return possible
}

func (c *compiler) objectMayHold(leaves all, count counts, depth int) bool {
	for _, n := range leaves {
		for _, name := range n.required {
			if !c.mayHold(c.propertySchemas(leaves, name), depth+1) {
				return false
			}
		}
	}
	return count.low <= count.high
}

// impossibleProperty returns an error if no value passes some nodes because of a required property, as after a
// typing error in its name.
func (c *compiler) impossibleProperty(nodes all, depth int) error {
	if depth > deepestContradiction || c.mayHold(nodes, depth) {
		return nil
	}
	leaves := slices.DeleteFunc(c.flatten(nodes), func(n *node) bool { return n.logic != leaf })
	for _, n := range leaves {
		for _, name := range n.required {
			if schemas := c.propertySchemas(leaves, name); !c.mayHold(schemas, depth+1) {
				reason := fmt.Sprintf("names %.64q, which can have no value", name)
				err := fmt.Errorf("%w: %w", grammar.ErrUnsatisfiable, &Error{"required", n.source.pointer(), reason})
				return cmp.Or(c.impossibleProperty(schemas, depth+1), err)
			}
		}
	}
	return nil
}

// combined returns the types, the range and the counts that all the leaves allow.
func (leaves all) combined() *keywords {
	k := newKeywords(anyType)
	for _, n := range leaves {
		k.types &= n.types
		k.limit(n.minimum, n.maximum)
		k.length = k.length.and(n.length)
		k.itemCount = k.itemCount.and(n.itemCount)
		k.propertyCount = k.propertyCount.and(n.propertyCount)
	}
	return k
}

// listedScalars returns, in no order, the scalars that all the leaves' lists allow, if any has a list.
func (c *compiler) listedScalars(leaves all) (listed []scalar, ok bool) {
	var shortest map[scalar]bool
	for _, n := range leaves {
		if n.allowed != nil && (shortest == nil || len(n.allowed) < len(shortest)) {
			shortest = n.allowed
		}
	}
	c.Spend(len(shortest) * len(leaves))
	for s := range shortest {
		if leaves.allow(s) {
			listed = append(listed, s)
		}
	}
	return listed, shortest != nil
}

// allow reports whether the leaves' lists allow a scalar.
func (leaves all) allow(s scalar) bool {
	forbids := func(n *node) bool { return n.allowed != nil && !n.allowed[s] || n.excluded[s] }
	return !slices.ContainsFunc(leaves, forbids)
}
