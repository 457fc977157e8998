package grammar

import (
	"errors"
	"fmt"
	"slices"
)

// CacheBytes is about the most memory that a matcher keeps between calls.
const CacheBytes = 2 << 20

var errNoToken = errors.New("the vocabulary has no token for what the grammar needs next")

// Matcher follows one answer through a grammar. It belongs to one goroutine at a time.
type Matcher struct {
	automaton *automaton
	left      *Expr // what the rest of the answer must match
	spacing   spacing
}

// NewMatcher returns a matcher at the start of an answer.
func (g *Grammar) NewMatcher(v *Vocabulary) *Matcher {
	return &Matcher{automaton: newAutomaton(v, g.nextID), left: g.root}
}

// Clone returns a matcher that goes on from the same point by itself.
func (m *Matcher) Clone() *Matcher {
	clone := *m
	clone.resetAutomaton()
	return &clone
}

func (m *Matcher) resetAutomaton() {
	m.automaton = newAutomaton(m.automaton.vocabulary, m.automaton.nextID)
}

// finishCall renews the budget for the next call, and drops a cache that has grown too large.
func (m *Matcher) finishCall() {
	m.automaton.steps, m.automaton.depth = 0, 0
	if m.automaton.bytes > CacheBytes {
		m.resetAutomaton()
	}
}

// Mask returns the tokens that may come next, of which there is at least one. It must not be
// changed, and is valid until the matcher is used again.
func (m *Matcher) Mask() (_ Mask, err error) {
	defer m.finishCall()
	defer catchAbort(&err)
	mask := m.automaton.mask(m.left)
	if mask.empty() {
		return nil, errNoToken
	}
	return mask, nil
}

// Accept moves past a token. One that may not come next is an error, and changes nothing.
func (m *Matcher) Accept(id int32) (err error) {
	defer m.finishCall()
	defer catchAbort(&err)
	v := m.automaton.vocabulary
	if m.CanEnd() && slices.Contains(v.ends, id) {
		m.left = Empty
		return nil
	}
	if id >= 0 && int(id) < len(v.texts) && v.texts[id] != "" {
		if left := m.automaton.after(m.left, v.texts[id]); left != Nothing {
			m.left = left
			m.spacing.read(v.texts[id])
			return nil
		}
	}
	return fmt.Errorf("the grammar does not allow token %d here", id)
}

// CanEnd reports whether the answer so far matches the grammar.
func (m *Matcher) CanEnd() bool { return m.left.nullable() }

// Finished reports whether the answer matches the grammar and nothing can follow.
func (m *Matcher) Finished() bool { return m.left == Empty }
