package grammar

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// CacheBytes returns about the most memory that a matcher and its clones keep between calls. A larger grammar
// gets more, since its states take longer to make again.
func (g *Grammar) CacheBytes() int { return min(384<<10+8*g.bytes, 4<<20) }

var errNoToken = errors.New("the vocabulary has no token for what the grammar needs next")

// Matcher follows one answer through a grammar. It belongs to one goroutine at a time, and its clones to any.
type Matcher struct {
	*cache
	left    *Expr // what the rest of the answer must match
	spacing spacing
}

// cache is what a matcher shares with its clones.
type cache struct {
	mu        sync.Mutex
	automaton *automaton
	limit     int // in bytes
}

// NewMatcher returns a matcher at the start of an answer.
func (g *Grammar) NewMatcher(v *Vocabulary) *Matcher {
	return &Matcher{cache: &cache{automaton: newAutomaton(v, g.nextID), limit: g.CacheBytes()}, left: g.root}
}

// Clone returns a matcher that goes on from the same point by itself.
func (m *Matcher) Clone() *Matcher { return new(*m) }

// use calls f with the automaton, and afterwards drops that if it has grown too large.
func (c *cache) use(f func(a *automaton) error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.automaton
	defer func() {
		a.depth = 0
		if a.bytes > c.limit {
			c.automaton = newAutomaton(a.vocabulary, a.nextID)
			c.automaton.steps = a.steps
		}
	}()
	defer catchAbort(&err)
	return f(a)
}

// Mask calls use with the tokens that may come next, of which there is at least one. It must neither
// change nor keep them.
func (m *Matcher) Mask(use func(Mask)) error {
	return m.use(func(a *automaton) error {
		mask := a.mask(m.left)
		if mask.empty() {
			return errNoToken
		}
		use(mask)
		return nil
	})
}

// Accept moves past a token. One that may not come next is an error, and changes nothing.
func (m *Matcher) Accept(id int32) error {
	return m.use(func(a *automaton) error {
		a.steps = max(a.steps-stepsPerToken, 0)
		v := a.vocabulary
		if m.CanEnd() && slices.Contains(v.ends, id) {
			m.left = Empty
			return nil
		}
		if id >= 0 && int(id) < len(v.texts) && v.texts[id] != "" {
			if left := a.after(m.left, v.texts[id]); left != Nothing {
				m.left = left
				m.spacing.read(v.texts[id])
				return nil
			}
		}
		return fmt.Errorf("the grammar does not allow token %d here", id)
	})
}

// CanEnd reports whether the answer so far matches the grammar.
func (m *Matcher) CanEnd() bool { return m.left.nullable() }

// Finished reports whether the answer matches the grammar and nothing can follow.
func (m *Matcher) Finished() bool { return m.left == Empty }
