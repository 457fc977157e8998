package tokenizer

import (
	"errors"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"
)

// operation is what a [regexNode] does.
type operation int

const (
	opChars     operation = iota // match min to max characters of class
	opAssert                     // match nothing, where holds is true
	opEither                     // try each of branches
	opLoop                       // start a loop over a group, whose opRepeat is next
	opRepeat                     // run the loop's body, branches[0], once more or leave it
	opAtomic                     // match branches[0], and never go back into it
	opLook                       // go on if branches[0] matches here, or if it does not when negated
	opSkipStart                  // a later try need not start before here
)

// regexNode is one step of a compiled regular expression.
type regexNode struct {
	op       operation
	next     *regexNode // nil where the match is complete
	branches []*regexNode

	class      *charClass
	holds      func(text string, at int) bool
	min, max   int
	loop, size int // the index of a loop's state, and the nodes in its body

	lazy, possessive, backward, negated bool
}

// charClass is a set of characters, with a table for ASCII.
type charClass struct {
	ascii    [utf8.RuneSelf]bool
	contains func(rune) bool
}

func newCharClass(contains func(rune) bool) *charClass {
	c := &charClass{contains: contains}
	for r := range c.ascii {
		c.ascii[r] = contains(rune(r))
	}
	return c
}

var assertions = map[syntax.NodeType]func(text string, at int) bool{
	syntax.NtNothing:   func(string, int) bool { return false },
	syntax.NtBeginning: func(_ string, at int) bool { return at == 0 },
	syntax.NtEnd:       func(text string, at int) bool { return at == len(text) },
	syntax.NtEndZ:      func(text string, at int) bool { return at == len(text) || text[at:] == "\n" },
	syntax.NtBol:       func(text string, at int) bool { return at == 0 || text[at-1] == '\n' },
	syntax.NtEol:       func(text string, at int) bool { return at == len(text) || text[at] == '\n' },
}

// regexCompiler turns regexp2's syntax tree into nodes.
type regexCompiler struct {
	nodes, loops int
	err          error
}

// compile returns the node that matches tree and then goes on to next.
func (c *regexCompiler) compile(tree *syntax.RegexNode, next *regexNode) *regexNode {
	c.nodes++
	n := &regexNode{next: next, min: tree.M, max: tree.N, backward: tree.Options&syntax.RightToLeft != 0}
	switch tree.T {
	case syntax.NtEmpty:
		return next
	case syntax.NtCapture, syntax.NtGroup, syntax.NtConcatenate:
		if tree.T == syntax.NtCapture && tree.N != -1 {
			c.err = errors.New("balancing groups are not supported")
		}
		for i := range tree.Children {
			next = c.compile(tree.Children[len(tree.Children)-1-i], next)
		}
		return next
	case syntax.NtMulti:
		return compileString(tree.Str, n.backward, next)
	case syntax.NtOne, syntax.NtNotone, syntax.NtSet:
		n.class = classOf(tree)
		n.min = 1
		n.max = 1
	case syntax.NtOneloop, syntax.NtNotoneloop, syntax.NtSetloop:
		n.class = classOf(tree)
	case syntax.NtOnelazy, syntax.NtNotonelazy, syntax.NtSetlazy:
		n.class = classOf(tree)
		n.lazy = true
	case syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		n.class = classOf(tree)
		n.possessive = true
	case syntax.NtAlternate:
		n.op = opEither
		for _, child := range tree.Children {
			n.branches = append(n.branches, c.compile(child, next))
		}
	case syntax.NtLoop, syntax.NtLazyloop:
		n.op = opRepeat
		n.loop = c.loops
		n.lazy = tree.T == syntax.NtLazyloop
		c.loops++
		before := c.nodes
		n.branches = []*regexNode{c.compile(tree.Children[0], n)}
		n.size = 1 + c.nodes - before
		return &regexNode{op: opLoop, loop: n.loop, next: n}
	case syntax.NtAtomic:
		n.op = opAtomic
		n.branches = []*regexNode{c.compile(tree.Children[0], nil)}
	case syntax.NtPosLook, syntax.NtNegLook:
		n.op = opLook
		n.branches = []*regexNode{c.compile(tree.Children[0], nil)}
		n.negated = tree.T == syntax.NtNegLook
	case syntax.NtUpdateBumpalong:
		n.op = opSkipStart
	default:
		n.op = opAssert
		n.holds = assertions[tree.T]
		if n.holds == nil {
			c.err = errors.New(`backreferences, conditionals and \X are not supported`)
		}
	}
	return n
}

func compileString(chars []rune, backward bool, next *regexNode) *regexNode {
	for i := range chars {
		char := chars[len(chars)-1-i]
		if backward {
			char = chars[i]
		}
		class := newCharClass(func(r rune) bool { return r == char })
		next = &regexNode{class: class, min: 1, max: 1, backward: backward, next: next}
	}
	return next
}

func classOf(tree *syntax.RegexNode) *charClass {
	if tree.IsSetFamily() {
		return newCharClass(tree.Set.Contains)
	}
	char := tree.Ch
	wanted := tree.IsOneFamily()
	return newCharClass(func(r rune) bool { return (r == char) == wanted })
}
