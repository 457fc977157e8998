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
	states     map[*Expr]*state
	covered    map[[2]*Expr]bool // the answers of covers
	path       []*state          // by depth in a trie
	scratch    Mask
}

// state is an expression with its edges in a form that is quick to follow.
type state struct {
	expr    *Expr
	targets []*state   // nil until the state is expanded; the first is nil, for bytes without an edge
	next    *[256]byte // by byte, its index in targets
	mask    Mask       // kept if it was costly
}

const stateBytes = 112

func newAutomaton(v *Vocabulary, firstID int64) *automaton {
	return &automaton{
		Builder:    newBuilder(context.Background(), firstID),
		vocabulary: v,
		states:     map[*Expr]*state{},
		covered:    map[[2]*Expr]bool{},
		path:       make([]*state, v.longest+1),
		scratch:    newMask(len(v.texts)),
	}
}

func (a *automaton) stateOf(e *Expr) *state {
	s := a.states[e]
	if s == nil {
		a.allocate(stateBytes)
		s = &state{expr: e}
		a.states[e] = s
	}
	return s
}

// expand fills in a state's targets. UTF-8 leaves some bytes unused, so an index fits in a byte.
func (a *automaton) expand(s *state) {
	edges := a.edgesOf(s.expr)
	s.next = new([256]byte)
	s.targets = make([]*state, 1, 1+len(edges))
	a.allocate(len(s.next) + pointerBytes*cap(s.targets))
	for _, e := range edges {
		for c := int(e.low); c <= int(e.high); c++ {
			s.next[c] = byte(len(s.targets))
		}
		s.targets = append(s.targets, a.stateOf(e.to))
	}
}

// mask returns the tokens that may come next where e is left to match.
func (a *automaton) mask(e *Expr) Mask {
	s := a.stateOf(e)
	if s.mask != nil {
		return s.mask
	}
	mask := a.scratch
	clear(mask)
	visited := a.walk(a.vocabulary.others, s, mask)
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
		s.mask = slices.Clone(mask)
	}
	return mask
}

// walk adds to mask the tokens of a trie that may follow in a state, and returns the count of nodes
// that it has visited. It skips all descendants of a node whose byte has no edge.
func (a *automaton) walk(nodes trie, start *state, mask Mask) (visited int) {
	path := a.path
	path[0] = start
	for i := 0; i < len(nodes); visited++ {
		node := &nodes[i]
		from := path[node.depth]
		if from.next == nil {
			a.expand(from)
		}
		to := from.targets[from.next[node.byte]]
		if to == nil {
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
