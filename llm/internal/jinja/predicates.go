package jinja

import (
	"strings"
)

// predicates are Jinja's tests that take no argument.
var predicates = map[string]func(*state, Value) bool{
	"defined":   func(_ *state, x Value) bool { return !isUndefined(x) },
	"undefined": is[undefined],
	"none":      func(_ *state, x Value) bool { return x == nil },
	"true":      func(_ *state, x Value) bool { return identical(x, true) },
	"false":     func(_ *state, x Value) bool { return identical(x, false) },
	"boolean":   is[bool],
	"integer":   func(s *state, x Value) bool { return is[int64](s, x) || is[LongInt](s, x) },
	"float":     is[float64],
	"number":    func(_ *state, x Value) bool { _, number := asFloat(x); return number },
	"string":    isText,
	"escaped":   func(_ *state, x Value) bool { t, _ := asText(x); return t.markup },
	"mapping":   is[*Dict],
	"callable":  func(s *state, x Value) bool { return is[function](s, x) || isUndefined(x) },
	"iterable":  isIterable,
	"sequence": func(s *state, x Value) bool {
		l, isList := x.(*List)
		return isIterable(s, x) && (!isList || l.hasIndexes())
	},
	"odd":   func(s *state, x Value) bool { return s.equal(s.operate("%", x, int64(2)), int64(1), 0) },
	"even":  func(s *state, x Value) bool { return s.equal(s.operate("%", x, int64(2)), int64(0), 0) },
	"lower": func(s *state, x Value) bool { return hasOnlyCase(s.str(x).String, isLower) },
	"upper": func(s *state, x Value) bool { return hasOnlyCase(s.str(x).String, isUpper) },
}

// operatorNames are the tests that spell an operator as a word.
var operatorNames = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=",
	"gt": ">", "greaterthan": ">", "ge": ">=",
}

func is[T any](_ *state, x Value) bool {
	_, ok := x.(T)
	return ok
}

func isText(_ *state, x Value) bool {
	_, ok := asText(x)
	return ok
}

func isIterable(s *state, x Value) bool {
	return isText(s, x) || is[*List](s, x) || is[*Dict](s, x) || isUndefined(x)
}

func hasOnlyCase(s string, wanted func(rune) bool) bool {
	return strings.ContainsFunc(s, wanted) &&
		!strings.ContainsFunc(s, func(r rune) bool { return isCased(r) && !wanted(r) })
}

func (s *state) test(name string, x Value, a arguments) bool {
	s.checkTime()
	if holds, ok := predicates[name]; ok {
		a.bind(name, nil, nil)
		return holds(s, x)
	}
	holds := comparisons[name]
	switch operator, isOperator := operatorNames[name]; {
	case isOperator:
		holds = comparisons[operator]
	case name == "sameas":
		holds = func(_ *budget, x, y Value) bool { return identical(x, y) }
	case name == "divisibleby":
		holds = func(b *budget, x, y Value) bool { return b.equal(b.operate("%", x, y), int64(0), 0) }
	case holds == nil:
		fail("unknown test %.40q", name)
	}
	if len(a.positional) != 1 || len(a.keywords) > 0 {
		fail("the test %s takes one argument", name)
	}
	return holds(s.budget, x, a.positional[0])
}
