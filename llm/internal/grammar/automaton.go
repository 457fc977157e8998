package grammar

import (
	"context"
	"slices"
)

// automaton is the part of a grammar's automaton that one match has needed lately. All of it is a
// cache: a new automaton goes on from the same expression with the same results.
type automaton struct {
	*Builder
	vocabulary *Vocabulary

	states map[*Expr]state
	exprs  []*Expr       // by state
	next   []*[256]state // by state and byte; filled in on demand
	spare  [][256]state  // for next, allocated many at a time

	masks   map[*Expr]Mask    // those that were costly
	covered map[[2]*Expr]bool // the answers of covers
	path    []state           // by depth in a trie
	scratch Mask
}

// state numbers an expression.
type state uint16

// The two first states stand for a transition that has not been derived yet, and for [Nothing].
const unknown, dead state = 0, 1

// stateBytes is so large that the limit on memory keeps the states within their type.
const stateBytes = 2*256 + 64

func newAutomaton(v *Vocabulary, firstID int64) *automaton {
	return &automaton{
		Builder:    newBuilder(context.Background(), firstID),
		vocabulary: v,
		states:     map[*Expr]state{},
		exprs:      []*Expr{unknown: nil, dead: Nothing},
		next:       make([]*[256]state, 2, 64),
		masks:      map[*Expr]Mask{},
		covered:    map[[2]*Expr]bool{},
		path:       make([]state, v.longest+1),
		scratch:    newMask(len(v.texts)),
	}
}

func (a *automaton) stateOf(e *Expr) state {
	if e == Nothing {
		return dead
	}
	s, known := a.states[e]
	if !known {
		a.allocate(stateBytes)
		s = state(len(a.exprs))
		a.states[e] = s
		a.exprs = append(a.exprs, e)
		if len(a.spare) == 0 {
			a.spare = make([][256]state, 32)
		}
		a.next, a.spare = append(a.next, &a.spare[0]), a.spare[1:]
	}
	return s
}

// step returns where a byte leads from a state.
func (a *automaton) step(from state, c byte) state {
	if to := a.next[from][c]; to != unknown {
		return to
	}
	return a.transition(from, c)
}

// transition derives where a byte leads from a state, and notes that for all bytes that lead alike.
func (a *automaton) transition(from state, c byte) state {
	e := a.edgeAt(a.exprs[from], c)
	to := a.stateOf(e.to)
	row := a.next[from][e.low : int(e.high)+1]
	for i := range row {
		row[i] = to
	}
	return to
}

// after returns what is left of e to match after text, which is Nothing if no match begins so.
func (a *automaton) after(e *Expr, text string) *Expr {
	s := a.stateOf(e)
	for i := 0; i < len(text) && s != dead; i++ {
		s = a.step(s, text[i])
	}
	return a.exprs[s]
}

// mask returns the tokens that may come next where e is left to match.
func (a *automaton) mask(e *Expr) Mask {
	if mask := a.masks[e]; mask != nil {
		return mask
	}
	s := a.stateOf(e)
	mask := a.scratch
	clear(mask)
	visited := a.walk(a.vocabulary.others, s, mask)
	if widest := a.vocabulary.slices[len(sliceClasses)-1]; !a.refusesControls(e, widest.character) {
		visited += a.walk(a.vocabulary.controls, s, mask)
	}
	for _, slice := range a.vocabulary.slices {
		if count, exact := a.longestRun(e, slice.character); exact {
			mask.allowAll(slice.upTo[min(count, len(slice.upTo)-1)])
		} else {
			visited += a.walk(slice.trie, s, mask)
		}
	}
	if e.nullable() {
		for _, id := range a.vocabulary.ends {
			mask.allow(id)
		}
	}
	if costly := visited > len(mask); costly {
		a.allocate(wordBits / 8 * len(mask))
		a.masks[e] = slices.Clone(mask)
	}
	return mask
}

// walk adds to mask the tokens of a trie that may follow in a state, and returns the count of nodes
// that it has visited. It skips all descendants of a node whose byte has no edge.
func (a *automaton) walk(t *trie, start state, mask Mask) (visited int) {
	a.path[0] = start
	for c := range 256 {
		if from, to := t.first[c], t.first[c+1]; from < to && a.step(start, byte(c)) != dead {
			visited += a.walkNodes(t.nodes[:to], int(from), mask)
		}
	}
	return visited
}

// walkNodes is walk for the nodes from index i on.
func (a *automaton) walkNodes(nodes []trieNode, i int, mask Mask) (visited int) {
	path, next := a.path, a.next
	for ; i < len(nodes); visited++ {
		node := &nodes[i]
		from := path[node.depth]
		to := next[from][node.byte]
		if to == unknown {
			to = a.transition(from, node.byte)
			next = a.next
		}
		if to == dead {
			i = int(node.end)
			continue
		}
		if node.token != noToken {
			mask.allow(node.token)
		}
		path[int(node.depth)+1] = to
		i++
	}
	return visited
}
