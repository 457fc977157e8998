// Package grammar says which tokens may come next, so that a model's output matches a grammar.
//
// A grammar is a regular expression over bytes that may also name rules, and so be recursive. What
// is left to match after some bytes is again such an expression: their Brzozowski derivative. It is
// the whole state of a match, and its tail is the parser's stack. Equal expressions are one value,
// so they are the states of an automaton, which a [Matcher] builds only as far as it is used.
// A mask is a walk of that automaton along a trie of the vocabulary.
package grammar

import "math"

// Unbounded is the upper count of a repetition that has none.
const Unbounded = math.MaxInt32

// noMatch is the shortest length of an expression that matches nothing.
const noMatch = math.MaxInt32

type op uint8

const (
	opNothing      op = iota // matches no text
	opEmpty                  // matches the empty text
	opBytes                  // one byte from low to high
	opConcat                 // left, then right; left is never a concatenation
	opChoice                 // any of parts
	opRepeat                 // left, from low to high times
	opRule                   // left, which may lead back here
	opIntersection           // all of parts, and not right
	opMachine                // what machine accepts from the state low
)

// Expr is a set of texts. It does not change once its grammar is built.
type Expr struct {
	id          int64
	op          op
	finite      bool  // true only if it matches finitely many texts
	anyText     bool  // it comes from AnyText, or is a choice with such a part
	shortest    int32 // no match has fewer bytes; 0 if it matches the empty text
	low, high   int32
	left, right *Expr
	parts       []*Expr // ordered by id
	machine     *machine
}

// Machine is a deterministic automaton, for a regular language that is too long to write out.
// It starts in state 0.
type Machine interface {
	Next(state int32, b byte) (next int32, ok bool)
	Accepts(state int32) bool
}

type machine struct {
	Machine
	id int64
}

// Nothing matches no text, and Empty only the empty text.
var (
	Nothing = &Expr{id: 0, op: opNothing, finite: true, shortest: noMatch}
	Empty   = &Expr{id: 1, op: opEmpty, finite: true}
)

// singleBytes has the expression for each byte.
var singleBytes = func() (all [256]Expr) {
	for b := range int32(len(all)) {
		all[b] = Expr{id: 2 + int64(b), op: opBytes, finite: true, shortest: 1, low: b, high: b}
	}
	return all
}()

// firstFreeID follows the ids of the expressions that all grammars share.
const firstFreeID = 2 + 256

func (e *Expr) nullable() bool { return e.shortest == 0 }

func (e *Expr) viable() bool { return e.shortest != noMatch }

// measure returns an expression's shortest length, from those of its operands.
func (e *Expr) measure() int32 {
	switch e.op {
	case opConcat:
		if !e.left.viable() || !e.right.viable() {
			return noMatch
		}
		return saturate(int64(e.left.shortest) + int64(e.right.shortest))
	case opChoice:
		shortest := int32(noMatch)
		for _, part := range e.parts {
			shortest = min(shortest, part.shortest)
		}
		return shortest
	case opRepeat:
		if e.low > 0 && !e.left.viable() {
			return noMatch
		}
		return saturate(int64(e.low) * int64(e.left.shortest))
	case opRule:
		return e.left.shortest
	}
	return e.shortest
}

func saturate(length int64) int32 { return int32(min(length, noMatch-1)) }
