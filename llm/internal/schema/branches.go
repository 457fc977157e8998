package schema

import (
	"encoding/binary"
	"slices"
)

// maxBranches bounds the alternatives that the logical keywords on one value multiply out to.
const maxBranches = 1024

// all is nodes that must all hold for one value.
type all []*node

// key is the same for lists of the same nodes.
func (nodes all) key() string {
	var key []byte
	for _, n := range nodes {
		key = binary.AppendUvarint(key, uint64(n.id))
	}
	return string(key)
}

// flatten returns equivalent nodes without allOf and not, each once and in the same order.
func (c *compiler) flatten(nodes all) (flat all) {
	seen := map[*node]bool{}
	var add func(nodes []*node)
	add = func(nodes []*node) {
		c.Spend(len(nodes))
		for _, n := range nodes {
			if seen[n] {
				continue
			}
			seen[n] = true
			switch {
			case n.logic == not:
				add(all{c.negate(n.operands[0], n.source)})
			case n.logic == allOf || n.logic != leaf && len(n.operands) == 1:
				add(n.operands)
			default:
				flat = append(flat, n)
			}
		}
	}
	add(nodes)
	return flat
}

// firstChoice returns the index of the node to multiply out next, or -1 if all are leaves. A oneOf
// comes last, when most is known that may keep its operands apart.
func firstChoice(nodes all) int {
	if i := slices.IndexFunc(nodes, func(n *node) bool { return n.logic == anyOf }); i >= 0 {
		return i
	}
	return slices.IndexFunc(nodes, func(n *node) bool { return n.logic == oneOf })
}

func (nodes all) replace(i int, with ...*node) all {
	return slices.Concat(nodes[:i], with, nodes[i+1:])
}

// branches multiplies out the choices among some nodes, and returns lists of leaves. A value is
// allowed if it passes all the leaves of any one list.
func (c *compiler) branches(nodes all) (lists []all) {
	var expand func(nodes all)
	expand = func(nodes all) {
		nodes = c.flatten(nodes)
		if c.err != nil || c.possibleTypes(nodes, 0) == 0 {
			return
		}
		i := firstChoice(nodes)
		if i < 0 {
			lists = append(lists, nodes)
			return
		}
		choice := nodes[i]
		for j, operand := range choice.operands {
			chosen := all{operand}
			if choice.logic == oneOf {
				chosen = append(chosen, c.rivalsNegated(nodes, i, j)...)
			}
			expand(nodes.replace(i, chosen...))
			if len(lists) > maxBranches {
				c.fail(errorAt(choice.source, "makes more than %d alternatives", maxBranches))
			}
		}
	}
	expand(nodes)
	return lists
}

// rivalsNegated returns the negation of each other operand of the oneOf at index i that a value
// might pass along with the chosen one. Where the operands are disjoint there is none.
func (c *compiler) rivalsNegated(nodes all, i, chosen int) (negated all) {
	choice := nodes[i]
	for j, rival := range choice.operands {
		if j != chosen && c.mayHold(nodes.replace(i, choice.operands[chosen], rival), 0) {
			negated = append(negated, c.newNode(not, choice.source, rival))
		}
	}
	return negated
}
