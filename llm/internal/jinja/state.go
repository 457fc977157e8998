package jinja

// A compiled template is a tree of closures, which run on a state.
type (
	expression func(*state) Value
	statement  func(*state) flow
)

// flow says how a statement ended.
type flow int

const (
	proceed flow = iota
	breakLoop
	continueLoop
)

// state is one rendering.
type state struct {
	*budget
	input Input

	scope *scope
	out   *builder
	line  int // of the tag that is running
	depth int // of macros

	blockText Value // of the set or filter block that has just run
}

// scope holds the names that the template, a macro or one iteration of a loop has set.
type scope struct {
	outer *scope
	names []binding
}

func (c *scope) set(name string, v Value) {
	for i := range c.names {
		if c.names[i].name == name {
			c.names[i].value = v
			return
		}
	}
	c.names = append(c.names, binding{name, v})
}

// get returns the value of a name in this scope or one around it.
func (c *scope) get(name string) (_ Value, found bool) {
	for ; c != nil; c = c.outer {
		for i := range c.names {
			if c.names[i].name == name {
				return c.names[i].value, true
			}
		}
	}
	return nil, false
}

// capture returns what body writes.
func (s *state) capture(body statement) Text {
	outer := s.out
	s.out = s.newBuilder()
	if ended := body(s); ended != proceed {
		fail("break and continue work only directly in a loop")
	}
	written := s.out.text()
	s.out = outer
	return written
}

// scoped returns body with a scope of its own.
func scoped(body statement) statement {
	return func(s *state) flow {
		outer := s.scope
		s.scope = &scope{outer: outer}
		result := body(s)
		s.scope = outer
		return result
	}
}
