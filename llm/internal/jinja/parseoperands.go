package jinja

// The functions in this file parse values with their attributes, subscripts, calls, filters and tests.

var literals = map[string]Value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) atom() expression {
	switch token := p.peek(0); {
	case isString(token):
		return constant(p.strings())
	case isNumber(token):
		return constant(numberOf(p.next()))
	case p.sees("("):
		p.next()
		if p.sees(")") {
			p.next()
			return listOf(nil, tuple)
		}
		inner := p.tuple(p.expression)
		p.expect(")")
		return inner
	case p.sees("["):
		p.next()
		var items []expression
		p.commaSeparated("]", func() { items = append(items, p.expression()) })
		return listOf(items, plainList)
	case p.sees("{"):
		p.next()
		return p.dict()
	}
	name := p.name()
	if v, is := literals[name]; is {
		return constant(v)
	}
	return p.variable(name)
}

// strings parses adjacent string literals, and concatenates them.
func (p *parser) strings() Value {
	var joined, following string
	for isString(p.peek(0)) {
		following = p.code[p.tokens[0][1]-1:]
		joined += stringOf(p.next())
	}
	p.keys[joined] = true
	return Text{String: joined, Marks: p.mark(joined, following)}.value()
}

// commaSeparated parses items up to and including a closing bracket.
func (p *parser) commaSeparated(closer string, item func()) {
	for !p.sees(closer) {
		item()
		if !p.sees(closer) {
			p.expect(",")
		}
	}
	p.next()
}

func (p *parser) dict() expression {
	var keys, values []expression
	p.commaSeparated("}", func() {
		keys = append(keys, p.expression())
		p.expect(":")
		values = append(values, p.expression())
	})
	return func(s *state) Value {
		d := NewDict(len(keys))
		for i, key := range keys {
			d.Set(key(s), values[i](s))
			s.spend(bytesPerEntry)
		}
		return d
	}
}

func (p *parser) postfix(value expression) expression {
	for {
		switch {
		case p.sees("."):
			p.next()
			value = p.attribute(value)
		case p.sees("["):
			p.next()
			value = p.subscript(value)
		case p.sees("("):
			callee := value
			given := p.arguments()
			value = func(s *state) Value { return s.call(callee(s), given(s)) }
		default:
			return value
		}
	}
}

func (p *parser) attribute(owner expression) expression {
	if isNumber(p.peek(0)) {
		index, is := numberOf(p.peek(0)).(int64)
		if !is {
			p.unexpected()
		}
		p.next()
		return func(s *state) Value { return s.item(owner(s), index) }
	}
	name := p.name()
	p.keys[name] = true
	if !p.sees("(") {
		return func(s *state) Value { return s.attribute(owner(s), name) }
	}
	given := p.arguments()
	return func(s *state) Value {
		x := owner(s)
		if m, found := methodOf(x, name); found {
			return m.apply(s, name, x, given(s))
		}
		return s.call(s.attribute(x, name), given(s))
	}
}

func (p *parser) subscript(owner expression) expression {
	if p.sees("]") {
		p.unexpected()
	}
	parts := []expression{constant(nil), constant(nil), constant(nil)}
	colons := 0
	for {
		if !p.sees(":", "]") {
			parts[colons] = p.expression()
		}
		if colons == 2 || !p.sees(":") {
			break
		}
		p.next()
		colons++
	}
	p.expect("]")
	if colons == 0 {
		return func(s *state) Value { return s.item(owner(s), parts[0](s)) }
	}
	return func(s *state) Value { return s.slice(owner(s), parts[0](s), parts[1](s), parts[2](s)) }
}

// arguments parses the arguments of a call, if a bracket follows.
func (p *parser) arguments() func(*state) arguments {
	var positional, keywords []expression
	var names []string
	var unpacked expression // what follows **
	if p.sees("(") {
		p.next()
		p.commaSeparated(")", func() {
			switch {
			case unpacked != nil:
				p.unexpected()
			case p.sees("**"):
				p.next()
				unpacked = p.expression()
			case p.peek(1) == "=":
				names = append(names, p.name())
				p.next()
				keywords = append(keywords, p.expression())
			case len(keywords) > 0:
				fail("a positional argument follows a keyword")
			default:
				positional = append(positional, p.expression())
			}
		})
	}
	return func(s *state) arguments {
		a := arguments{positional: s.evaluate(positional)}
		for i, name := range names {
			a.keywords = append(a.keywords, binding{name, keywords[i](s)})
		}
		if unpacked != nil {
			a.keywords = s.appendKeywords(a.keywords, unpacked(s))
		}
		return a
	}
}

// filters parses the filters and tests that follow a value.
func (p *parser) filters(value expression) expression {
	for {
		switch {
		case p.sees("|"):
			p.next()
			value = p.filter(value)
		case p.sees("is"):
			p.next()
			value = p.test(value)
		default:
			return value
		}
	}
}

// filter parses one filter. An unknown name fails only when it runs, as in Jinja within a branch that may not be taken.
func (p *parser) filter(input expression) expression {
	name := p.name()
	given := p.arguments()
	return func(s *state) Value { return s.filter(name, input(s), given(s)) }
}

func (p *parser) test(input expression) expression {
	negated := p.accept("not")
	name := p.name()
	var given func(*state) arguments
	next := p.peek(0)
	if isString(next) || isNumber(next) || p.sees("[", "{") || isName(next) && !p.sees("else", "or", "and") {
		only := p.postfix(p.atom()) // one argument needs no brackets
		given = func(s *state) arguments { return arguments{positional: []Value{only(s)}} }
	} else {
		given = p.arguments()
	}
	return func(s *state) Value { return s.test(name, input(s), given(s)) != negated }
}
