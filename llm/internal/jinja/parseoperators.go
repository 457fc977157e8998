package jinja

// The functions in this file parse operators, from the lowest precedence to the highest.

func constant(v Value) expression { return func(*state) Value { return v } }

func (s *state) evaluate(expressions []expression) []Value {
	values := make([]Value, len(expressions))
	for i, e := range expressions {
		values[i] = e(s)
	}
	return values
}

// tuple parses one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.sees(",") {
		return items[0]
	}
	for p.sees(",") {
		p.next()
		if p.sees("", ")") {
			break
		}
		items = append(items, item())
	}
	return listOf(items, tuple)
}

func listOf(items []expression, kind listKind) expression {
	return func(s *state) Value {
		s.allowItems(len(items))
		return &List{s.evaluate(items), kind}
	}
}

func (p *parser) expression() expression {
	value := p.or()
	for p.sees("if") {
		p.next()
		chosen := value
		condition := p.or()
		other := constant(undefined{"else"})
		if p.sees("else") {
			p.next()
			other = p.expression()
		}
		value = func(s *state) Value {
			if truth(condition(s)) {
				return chosen(s)
			}
			return other(s)
		}
	}
	return value
}

func (p *parser) or() expression  { return p.logical("or", true, p.and) }
func (p *parser) and() expression { return p.logical("and", false, p.not) }

// logical parses a chain of "and" or "or". Its value is the first operand whose truth equals
// decisive, or else the last operand.
func (p *parser) logical(operator string, decisive bool, operand func() expression) expression {
	value := operand()
	for p.sees(operator) {
		p.next()
		left, right := value, operand()
		value = func(s *state) Value {
			if v := left(s); truth(v) == decisive {
				return v
			}
			return right(s)
		}
	}
	return value
}

func (p *parser) not() expression {
	if !p.sees("not") {
		return p.comparison()
	}
	p.next()
	operand := p.not()
	return func(s *state) Value { return !truth(operand(s)) }
}

func (p *parser) comparison() expression {
	first := p.sum()
	var tests []func(b *budget, x, y Value) bool
	var operands []expression
	for comparisons[p.peek(0)] != nil || p.sees("not") && p.peek(1) == "in" {
		operator := p.next()
		if operator == "not" {
			operator += " " + p.next()
		}
		tests = append(tests, comparisons[operator])
		operands = append(operands, p.sum())
	}
	if len(tests) == 0 {
		return first
	}
	return func(s *state) Value {
		left := first(s)
		for i, holds := range tests {
			right := operands[i](s)
			if !holds(s.budget, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func (p *parser) sum() expression {
	terms := []expression{p.concatenation()}
	for p.sees("+", "-") {
		if operator := p.next(); operator == "+" {
			terms = append(terms, p.concatenation())
		} else {
			terms = []expression{binary("-", added(terms), p.concatenation())}
		}
	}
	return added(terms)
}

func added(terms []expression) expression {
	if len(terms) == 1 {
		return terms[0]
	}
	return func(s *state) Value { return s.sum(s.evaluate(terms)) }
}

func binary(operator string, left, right expression) expression {
	return func(s *state) Value { return s.operate(operator, left(s), right(s)) }
}

func (p *parser) concatenation() expression {
	parts := []expression{p.product()}
	for p.sees("~") {
		p.next()
		parts = append(parts, p.product())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(s *state) Value { return s.join(s.evaluate(parts), Text{}).value() }
}

func (p *parser) product() expression {
	value := p.power()
	for p.sees("*", "/", "//", "%") {
		value = binary(p.next(), value, p.power())
	}
	return value
}

func (p *parser) power() expression {
	value := p.filters(p.signed())
	for p.sees("**") {
		p.next()
		value = binary("**", value, p.filters(p.signed()))
	}
	return value
}

func (p *parser) signed() expression {
	if !p.sees("-", "+") {
		return p.postfix(p.atom())
	}
	sign := int64(1)
	if operator := p.next(); operator == "-" {
		sign = -1
	}
	operand := p.signed()
	return func(s *state) Value {
		v := operand(s)
		if _, is := asFloat(v); !is {
			fail("%s cannot take a sign", typeName(v))
		}
		return s.operate("*", sign, v)
	}
}
