package schema

import (
	"math"
	"math/big"
	"slices"

	"github.com/quire/quire/llm/internal/grammar"
)

func (c *compiler) newNode(logic logic, source *value, operands ...*node) *node {
	c.Spend(nodeSteps)
	c.nodes++
	return &node{id: c.nodes, logic: logic, source: source, operands: operands}
}

// nodeSteps is what a node counts as, so that the limit on steps also bounds the nodes' memory.
const nodeSteps = 64

// newLeaf returns a node for values of some types, whose keywords set fills in.
func (c *compiler) newLeaf(source *value, types types, set func(k *keywords)) *node {
	n := c.newNode(leaf, source)
	n.keywords = newKeywords(types)
	if set != nil {
		set(n.keywords)
	}
	return n
}

// parse returns the node for a schema: all of its own keywords and of its logical ones, in their
// order, which is also the order of its properties.
func (c *compiler) parse(v *value) *node {
	switch {
	case v.kind == boolean && v.text == "true":
		return c.anything
	case v.kind == boolean:
		return c.nothing
	case v.kind != object:
		c.fail(errorAt(v, "must be an object or a boolean"))
		return c.nothing
	case c.parsed[v] != nil:
		return c.parsed[v]
	}
	n := c.newNode(allOf, v)
	c.parsed[v] = n
	c.unparsed = append(c.unparsed, n)
	return n
}

// parseAll fills in the nodes that parse has returned. It is a loop, as references can chain deeply.
func (c *compiler) parseAll() {
	for done := 0; done < len(c.unparsed); { // The list grows meanwhile.
		n := c.unparsed[done]
		done++
		members := n.source.items
		if ref := n.source.members["$ref"]; ref != nil && c.document.refHidesSiblings {
			members = []*value{ref}
		}
		var own *node
		for _, member := range members {
			if len(c.skipped) > 0 && c.skipped[keywordAt{member.name, n.source.pointer()}] {
				continue
			}
			if operand := c.parseLogical(member); operand != nil {
				n.operands = append(n.operands, operand)
				continue
			}
			read := keywordReaders[member.name]
			if read == nil {
				continue // an annotation
			}
			if own == nil {
				own = c.newLeaf(n.source, anyType, nil)
			}
			if member.name == "properties" {
				n.operands = append(n.operands, own)
			}
			read(c, own.keywords, member)
		}
		if own != nil && !slices.Contains(n.operands, own) {
			n.operands = append(n.operands, own)
		}
	}
	c.checkLoops()
}

// checkLoops refuses a schema that refers to itself for the same value, which has no meaning.
func (c *compiler) checkLoops() {
	const open, done = 1, 2
	marks := map[*node]int{}
	var visit func(n *node, depth int)
	visit = func(n *node, depth int) {
		if marks[n] == open || depth > maxReferences {
			c.fail(&Error{"$ref", n.source.pointer(), "leads round in a circle, or on for too long"})
		}
		if marks[n] != 0 || c.err != nil {
			return
		}
		marks[n] = open
		for _, operand := range n.operands {
			visit(operand, depth+1)
		}
		marks[n] = done
	}
	for _, n := range c.unparsed {
		visit(n, 0)
	}
}

const maxReferences = 1024

// parseLogical returns the node for a keyword that combines schemas, and nil for any other.
func (c *compiler) parseLogical(v *value) *node {
	switch v.name {
	case "$ref":
		if target := c.document.resolve(v); v.kind == text && target != nil {
			return c.parse(target)
		}
		c.fail(errorAt(v, "refers to %.200q, which is not in the schema", v.text))
		return c.nothing
	case "allOf":
		return c.newNode(allOf, v, c.parseList(v)...)
	case "anyOf":
		return c.newNode(anyOf, v, c.parseList(v)...)
	case "oneOf":
		return c.newNode(oneOf, v, c.parseList(v)...)
	case "not":
		return c.newNode(not, v, c.parse(v))
	case "if":
		return c.parseIf(v)
	case "const":
		return c.parseValues(v, []*value{v})
	case "enum":
		return c.parseValues(v, c.itemsOf(v, array))
	case "dependencies", "dependentRequired", "dependentSchemas":
		return c.parseDependencies(v)
	}
	return nil
}

// itemsOf returns the items of v, which must be of that kind: an array or an object.
func (c *compiler) itemsOf(v *value, kind types) []*value {
	if v.kind != kind {
		c.fail(errorAt(v, "must be an %s", map[types]string{array: "array", object: "object"}[kind]))
		return nil
	}
	return v.items
}

func (c *compiler) parseList(v *value) (nodes []*node) {
	for _, item := range c.itemsOf(v, array) {
		nodes = append(nodes, c.parse(item))
	}
	return nodes
}

func (c *compiler) parseIf(v *value) *node {
	then, otherwise := v.parent.members["then"], v.parent.members["else"]
	if then == nil && otherwise == nil {
		return c.anything
	}
	met := c.newNode(allOf, v, c.parse(v))
	if then != nil {
		met.operands = append(met.operands, c.parse(then))
	}
	unmet := c.newNode(allOf, v, c.newNode(not, v, c.parse(v)))
	if otherwise != nil {
		unmet.operands = append(unmet.operands, c.parse(otherwise))
	}
	return c.newNode(anyOf, v, met, unmet)
}

// parseDependencies reads each entry as: the property is absent, or what depends on it holds.
func (c *compiler) parseDependencies(v *value) *node {
	all := c.newNode(allOf, v)
	for _, entry := range c.itemsOf(v, object) {
		var dependent *node
		if entry.kind == array {
			dependent = c.newLeaf(v, anyType, func(k *keywords) { k.required = c.strings(entry) })
		} else {
			dependent = c.parse(entry)
		}
		absent := c.newLeaf(v, anyType, func(k *keywords) { k.setProperty(entry.name, c.nothing) })
		all.operands = append(all.operands, c.newNode(anyOf, v, absent, dependent))
	}
	return all
}

// parseValues returns the node that allows just these values.
func (c *compiler) parseValues(source *value, values []*value) *node {
	listed := c.newLeaf(source, 0, func(k *keywords) { k.allowed = map[scalar]bool{} })
	choice := c.newNode(anyOf, source, listed)
	for _, v := range values {
		if v.kind&scalars == 0 {
			choice.operands = append(choice.operands, c.parseStructure(source, v))
			continue
		}
		s := scalar{v.kind, v.text}
		if v.kind == fraction {
			s = scalarOf(c.rational(v))
		}
		listed.types |= s.kind
		listed.allowed[s] = true
	}
	if len(choice.operands) == 1 {
		return listed
	}
	return choice
}

func scalarOf(r *big.Rat) scalar {
	if r.IsInt() {
		return scalar{integer, decimal(r)}
	}
	return scalar{fraction, decimal(r)}
}

// parseStructure returns the node that allows just one array or object.
func (c *compiler) parseStructure(source, v *value) *node {
	return c.newLeaf(source, v.kind, func(k *keywords) {
		exactly := counts{len(v.items), len(v.items)}
		for _, item := range v.items {
			only := c.parseValues(source, []*value{item})
			if v.kind == array {
				k.prefixItems = append(k.prefixItems, only)
			} else {
				k.setProperty(item.name, only)
				k.required = append(k.required, item.name)
			}
		}
		k.itemCount, k.propertyCount = exactly, exactly
	})
}

func (k *keywords) setProperty(name string, schema *node) {
	if k.properties == nil {
		k.properties = map[string]*node{}
	}
	k.names = append(k.names, name)
	k.properties[name] = schema
}

func (c *compiler) strings(v *value) (texts []string) {
	for _, item := range c.itemsOf(v, array) {
		if item.kind != text {
			c.fail(errorAt(v, "must be a list of strings"))
		}
		texts = append(texts, item.text)
	}
	return texts
}

func (c *compiler) rational(v *value) *big.Rat {
	r := rational(v)
	if r == nil {
		c.fail(errorAt(v, "must be a number within the range of a float64"))
		return big.NewRat(1, 1)
	}
	return r
}

// count returns the value of a keyword such as maxLength.
func (c *compiler) count(v *value) int {
	r := c.rational(v)
	if !r.IsInt() || r.Sign() < 0 {
		c.fail(errorAt(v, "must be a whole number, and not negative"))
		return 0
	}
	approximate, _ := r.Float64()
	return int(math.Min(approximate, grammar.Unbounded))
}
