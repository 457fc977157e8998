package jinja

// frame is the parser's view of a scope: the names that its own code mentions, excluding nested frames.
//
// As in Jinja, a name belongs to the outermost frame that mentions it. If the first mention there is an assignment
// outside any if, the name shadows a variable or global from the frame's start, and is undefined until it is assigned.
type frame struct {
	outer    *frame
	setFirst map[string]bool // for every name mentioned: whether it was first assigned, outside any if
	ifs      int             // how many if statements enclose what is being parsed
}

func newFrame(outer *frame) *frame { return &frame{outer: outer, setFirst: map[string]bool{}} }

func (f *frame) load(name string) {
	if _, mentioned := f.setFirst[name]; !mentioned {
		f.setFirst[name] = false
	}
}

func (f *frame) store(name string) {
	if _, mentioned := f.setFirst[name]; !mentioned {
		f.setFirst[name] = f.ifs == 0
	}
}

// hides reports whether name hides a variable or global. It needs the whole template parsed.
func (f *frame) hides(name string) (hidden bool) {
	for ; f != nil; f = f.outer {
		if setFirst, mentioned := f.setFirst[name]; mentioned {
			hidden = setFirst
		}
	}
	return hidden
}

// within calls parse with f as the current frame.
func (p *parser) within(f *frame, parse func()) {
	before := p.frame
	p.frame = f
	parse()
	p.frame = before
}

// scopedUntil parses a block that has a scope of its own.
func (p *parser) scopedUntil(end string) (body statement) {
	p.within(newFrame(p.frame), func() { body = p.until(end) })
	return scoped(body)
}

// variable returns the expression that reads a name.
func (p *parser) variable(name string) expression {
	f := p.frame
	absent := Value(undefined{name})
	f.load(name)
	return func(s *state) Value {
		if v, found := s.scope.get(name); found {
			return v
		}
		if f.hides(name) {
			return absent
		}
		if v, found := s.input.Variables[name]; found {
			return v
		}
		if global, found := globals[name]; found {
			return global
		}
		return absent
	}
}
