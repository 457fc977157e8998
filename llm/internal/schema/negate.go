package schema

import (
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

// negate returns the node for the values that n does not allow. The keyword that asks for it, such
// as "not", is what errors name.
func (c *compiler) negate(n *node, keyword *value) *node {
	if n.negation != nil {
		return n.negation
	}
	negated := make([]*node, len(n.operands))
	for i, operand := range n.operands {
		negated[i] = c.newNode(not, keyword, operand)
	}
	switch n.logic {
	case leaf:
		n.negation = c.newNode(anyOf, keyword, c.violations(n.keywords, keyword)...)
	case allOf:
		n.negation = c.newNode(anyOf, keyword, negated...)
	case anyOf:
		n.negation = c.newNode(allOf, keyword, negated...)
	case not:
		n.negation = n.operands[0]
	case oneOf:
		n.negation = c.newNode(anyOf, keyword, c.newNode(allOf, keyword, negated...))
		for i, first := range n.operands {
			for _, second := range n.operands[:i] {
				n.negation.operands = append(n.negation.operands, c.newNode(allOf, keyword, first, second))
			}
		}
	}
	return n.negation
}

// violations returns a node for each way in which a value can fail some keywords.
func (c *compiler) violations(k *keywords, keyword *value) []*node {
	v := violationList{compiler: c, keyword: keyword, types: anyType}
	v.add(anyType&^k.types, nil)
	v.types = k.types // Values of other types have failed already.
	for _, r := range k.refusals {
		v.add(r.types, func(n *keywords) { n.refusals = []refusal{r} })
	}
	v.addScalars(k)
	v.addArrays(k)
	v.addObjects(k)
	return v.nodes
}

type violationList struct {
	*compiler
	keyword *value
	types   types
	nodes   []*node
}

func (v *violationList) add(types types, set func(*keywords)) {
	if types&v.types != 0 {
		v.nodes = append(v.nodes, v.newLeaf(v.keyword, types&v.types, set))
	}
}

// refuse adds the violation of a keyword whose opposite cannot be enforced.
func (v *violationList) refuse(types types, name string) {
	v.add(types, func(n *keywords) {
		err := errorAt(v.keyword, "cannot be enforced: it needs a value that fails %q", name)
		n.refusals = []refusal{{types, err}}
	})
}

// addCounts adds the counts below and above a range, which field selects.
func (v *violationList) addCounts(types types, c counts, field func(*keywords) *counts) {
	if c.low > 0 {
		v.add(types, func(n *keywords) { field(n).high = c.low - 1 })
	}
	if c.high != grammar.Unbounded {
		v.add(types, func(n *keywords) { field(n).low = c.high + 1 })
	}
}

func (v *violationList) addScalars(k *keywords) {
	if k.allowed != nil {
		v.add(scalars, func(n *keywords) { n.excluded = k.allowed })
	}
	if k.excluded != nil {
		v.add(scalars, func(n *keywords) { n.allowed = k.excluded })
	}
	if k.minimum != nil {
		v.add(number, func(n *keywords) { n.maximum = &bound{k.minimum.value, !k.minimum.exclusive} })
	}
	if k.maximum != nil {
		v.add(number, func(n *keywords) { n.minimum = &bound{k.maximum.value, !k.maximum.exclusive} })
	}
	if k.multipleOf != nil {
		v.refuse(number, "multipleOf")
	}
	v.addCounts(text, k.length, func(n *keywords) *counts { return &n.length })
	if k.pattern != nil {
		v.add(text, func(n *keywords) { n.notPattern = k.pattern })
	}
	if k.notPattern != nil {
		v.add(text, func(n *keywords) { n.pattern = k.notPattern })
	}
	if k.format != nil {
		v.refuse(text, "format")
	}
}

func (v *violationList) addArrays(k *keywords) {
	v.addCounts(array, k.itemCount, func(n *keywords) *counts { return &n.itemCount })
	for i, item := range k.prefixItems {
		v.Spend(i)
		v.add(array, func(n *keywords) {
			n.itemCount.low = i + 1
			n.prefixItems = append(slices.Repeat([]*node{v.anything}, i), v.newNode(not, v.keyword, item))
		})
	}
	if !allowsAll(k.items) {
		v.refuse(array, "items")
	}
}

func (v *violationList) addObjects(k *keywords) {
	v.addCounts(object, k.propertyCount, func(n *keywords) *counts { return &n.propertyCount })
	for _, name := range k.required {
		v.add(object, func(n *keywords) { n.setProperty(name, v.nothing) })
	}
	for _, name := range k.names {
		if allowsAll(k.properties[name]) {
			continue
		}
		v.add(object, func(n *keywords) {
			n.required = []string{name}
			n.setProperty(name, v.newNode(not, v.keyword, k.properties[name]))
		})
	}
	if len(k.patterned) > 0 {
		v.refuse(object, "patternProperties")
	}
	if !allowsAll(k.additional) {
		v.refuse(object, "additionalProperties")
	}
	if !allowsAll(k.propertyNames) {
		v.refuse(object, "propertyNames")
	}
}

// allowsAll reports whether a schema is absent or has no condition.
func allowsAll(n *node) bool { return n == nil || n.logic == allOf && len(n.operands) == 0 }
