package jinja

// forLoop is a for statement.
type forLoop struct {
	assign          func(*state, Value)
	items           expression
	condition       expression // nil for every item
	body, otherwise statement  // otherwise, if not nil, runs unless an iteration reaches the body's end
}

func (f *forLoop) run(s *state) flow {
	items := s.items(f.items(s))
	outer := s.scope
	s.scope = &scope{outer: outer}
	if f.condition != nil {
		items = f.filter(s, items)
	}
	current := &loop{items: items}
	completed := false
	for i, item := range items {
		current.index = i
		f.startIteration(s, item)
		s.scope.set("loop", current)
		result := f.body(s)
		if result == breakLoop {
			break
		}
		completed = completed || result == proceed
	}
	s.scope = outer
	if !completed && f.otherwise != nil {
		return f.otherwise(s)
	}
	return proceed
}

// startIteration clears the names that the previous iteration set, and binds the item.
func (f *forLoop) startIteration(s *state, item Value) {
	s.step()
	s.scope.names = s.scope.names[:0]
	f.assign(s, item)
}

func (f *forLoop) filter(s *state, items []Value) (kept []Value) {
	for _, item := range items {
		f.startIteration(s, item)
		if truth(f.condition(s)) {
			kept = append(kept, item)
		}
	}
	return kept
}

// loop is the value of the variable "loop" inside a for statement.
type loop struct {
	items []Value
	index int
	last  *List // the arguments of the last call of changed
}

func (l *loop) attribute(name string) Value {
	index := int64(l.index)
	length := int64(len(l.items))
	switch name {
	case "index":
		return index + 1
	case "index0":
		return index
	case "revindex":
		return length - index
	case "revindex0":
		return length - index - 1
	case "first":
		return index == 0
	case "last":
		return index == length-1
	case "length":
		return length
	case "depth":
		return int64(1)
	case "depth0":
		return int64(0)
	case "previtem":
		return l.item(l.index-1, name)
	case "nextitem":
		return l.item(l.index+1, name)
	case "cycle":
		return function(l.cycle)
	case "changed":
		return function(l.changed)
	}
	return undefined{name}
}

func (l *loop) item(index int, name string) Value {
	if index < 0 || index >= len(l.items) {
		return undefined{name}
	}
	return l.items[index]
}

func (l *loop) cycle(_ *state, a arguments) Value {
	if len(a.positional) == 0 {
		fail("loop.cycle takes at least one value")
	}
	return a.positional[l.index%len(a.positional)]
}

func (l *loop) changed(s *state, a arguments) Value {
	before := l.last
	l.last = newTuple(a.positional...)
	return before == nil || !s.equal(before, l.last, 0)
}
