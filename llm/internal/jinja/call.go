package jinja

import (
	"slices"
	"strings"
)

// arguments are those of one call.
type arguments struct {
	positional []Value
	keywords   []binding
}

type binding struct {
	name  string
	value Value
}

// bind returns the argument for each parameter, or absent where none is given.
func (a arguments) bind(callee string, parameters []string, absent Value) []Value {
	if len(a.positional) > len(parameters) {
		fail("%s takes at most %d arguments here", callee, len(parameters))
	}
	if len(a.positional) == len(parameters) && len(a.keywords) == 0 {
		return a.positional
	}
	values := slices.Repeat([]Value{absent}, len(parameters))
	copy(values, a.positional)
	for _, k := range a.keywords {
		i := slices.Index(parameters, k.name)
		if i < len(a.positional) {
			fail("%s does not take the argument %.40q here", callee, k.name)
		}
		values[i] = k.value
	}
	return values
}

// appendKeywords adds the entries of a dict to a call's keywords, as ** does.
func (b *budget) appendKeywords(keywords []binding, unpacked Value) []binding {
	d, is := unpacked.(*Dict)
	if !is {
		fail("** takes a dict, not %s", typeName(unpacked))
	}
	for _, k := range keywords {
		if _, found := d.Get(k.name); found {
			fail("the argument %.40q is given twice", k.name)
		}
	}
	b.spend(len(d.entries) * bytesPerEntry)
	for _, e := range d.entries {
		name, is := asText(e.key)
		if !is {
			fail("a keyword must be a string, not %s", typeName(e.key))
		}
		keywords = append(keywords, binding{name.String, e.value})
	}
	return keywords
}

// builtin is a filter, a test or a method, which applies to a value x.
type builtin struct {
	apply   func(s *state, name string, x Value, a arguments) Value
	changes bool // whether it changes x in place
}

// taking declares a builtin with named parameters, separated by spaces. An omitted argument is None.
func taking(parameters string, f func(s *state, x Value, a []Value) Value) builtin {
	names := strings.Fields(parameters)
	return builtin{apply: func(s *state, name string, x Value, a arguments) Value {
		s.checkTime()
		return f(s, x, a.bind(name, names, nil))
	}}
}

// variadic declares a builtin that reads its own arguments.
func variadic(f func(s *state, x Value, a arguments) Value) builtin {
	return builtin{apply: func(s *state, _ string, x Value, a arguments) Value {
		s.checkTime()
		return f(s, x, a)
	}}
}

func (b builtin) inPlace() builtin {
	b.changes = true
	return b
}

func (b builtin) boundTo(x Value, name string) function {
	return func(s *state, a arguments) Value { return b.apply(s, name, x, a) }
}

// or returns an argument, or its default if it is None.
func or(argument, fallback Value) Value {
	if argument == nil {
		return fallback
	}
	return argument
}

func (s *state) call(callee Value, a arguments) Value {
	f, is := callee.(function)
	if !is {
		fail("%s is not callable", typeName(callee))
	}
	return f(s, a)
}

// macro is a macro, or the body of a call block.
type macro struct {
	name       string
	parameters []string
	defaults   []expression // nil where a parameter has none
	body       statement
}

// notGiven stands for an argument that a call of a macro leaves out.
type notGiven struct{}

// in returns the macro as a function that sees the names of the scope where it is defined.
func (m *macro) in(outer *scope) function {
	return func(s *state, a arguments) Value {
		s.step()
		s.spend((1 + len(m.parameters)) * bytesPerItem)
		if s.depth == maxMacroDepth {
			fail("macros nest more than %d deep", maxMacroDepth)
		}
		inner := &scope{outer: outer, names: make([]binding, 0, len(m.parameters)+1)}
		if last := len(a.keywords) - 1; last >= 0 && a.keywords[last].name == "caller" {
			inner.set("caller", a.keywords[last].value)
			a.keywords = a.keywords[:last]
		}
		callers := s.scope
		line := s.line
		s.scope = inner
		s.depth++
		m.setParameters(s, a.bind(m.name, m.parameters, notGiven{}))
		result := s.capture(m.body)
		s.depth--
		s.scope = callers
		s.line = line
		return result.value()
	}
}

func (m *macro) setParameters(s *state, values []Value) {
	for i, v := range values {
		if _, absent := v.(notGiven); absent && m.defaults[i] != nil {
			v = m.defaults[i](s)
		} else if absent {
			v = undefined{m.parameters[i]}
		}
		s.scope.set(m.parameters[i], v)
	}
}
