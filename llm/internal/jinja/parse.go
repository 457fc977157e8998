package jinja

import (
	"slices"
	"strings"
)

// parser compiles tags into closures. This file has its statements.
type parser struct {
	lexer
	tags  []tag // those that are left
	line  int
	depth int // of blocks
	frame *frame
	mark  Marker
	keys  map[string]bool
}

// block parses up to a statement that starts with one of ends, and returns that keyword. The
// keyword "" stands for the end of the source.
func (p *parser) block(ends ...string) (_ statement, end string) {
	p.accept(":")
	p.expect("")
	if p.depth > maxBlockDepth {
		fail("blocks nest more than %d deep", maxBlockDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	var body sequence
	for {
		t := p.tags[0]
		p.tags = p.tags[1:]
		p.line = t.line
		if t.text != "" {
			literal := Text{String: t.text, Marks: p.mark(t.text, t.source)}
			body.add(t.line, output(constant(literal)))
		}
		switch t.kind {
		case 0:
			if !slices.Contains(ends, "") {
				fail("%s is missing", ends[len(ends)-1])
			}
			return body.run, ""
		case '{':
			p.lexer = newLexer(t.body)
			body.add(t.line, output(p.tuple(p.expression)))
		case '%':
			p.lexer = newLexer(t.body)
			keyword := p.name()
			if slices.Contains(ends, keyword) {
				return body.run, keyword
			}
			body.add(t.line, p.statement(keyword))
		}
		p.expect("")
	}
}

// until parses a block that has only one way to end.
func (p *parser) until(end string) statement {
	body, _ := p.block(end)
	return body
}

// sequence is statements that run in order, each with its line.
type sequence struct {
	statements []statement
	lines      []int
}

func (q *sequence) add(line int, next statement) {
	q.statements = append(q.statements, next)
	q.lines = append(q.lines, line)
}

func (q *sequence) run(s *state) flow {
	for i, next := range q.statements {
		s.line = q.lines[i]
		if result := next(s); result != proceed {
			return result
		}
	}
	return proceed
}

func output(value expression) statement {
	return func(s *state) flow {
		t := s.str(value(s))
		s.out.write(t)
		return proceed
	}
}

func (p *parser) statement(keyword string) statement {
	switch keyword {
	case "if":
		return p.ifStatement()
	case "for":
		return p.forStatement()
	case "set":
		return p.setStatement()
	case "macro":
		return p.macroStatement()
	case "call":
		return p.callStatement()
	case "filter":
		return output(p.filteredBlock(p.filters(p.filter(blockText)), "endfilter"))
	case "generation": // transformers' marker for what the assistant wrote
		return p.scopedUntil("endgeneration")
	case "raw", "endraw": // scan has kept what lies between them as text
		return func(*state) flow { return proceed }
	case "break":
		return func(*state) flow { return breakLoop }
	case "continue":
		return func(*state) flow { return continueLoop }
	}
	if strings.HasPrefix(keyword, "end") || keyword == "else" || keyword == "elif" {
		fail("unexpected %.40q", keyword)
	}
	fail("the statement %.40q is not supported", keyword)
	return nil
}

func (p *parser) ifStatement() statement {
	var conditions []expression
	var bodies []statement
	p.frame.ifs++
	defer func() { p.frame.ifs-- }()
	end := "elif"
	for end == "elif" {
		conditions = append(conditions, p.tuple(p.or))
		var body statement
		body, end = p.block("elif", "else", "endif")
		bodies = append(bodies, body)
	}
	if end == "else" {
		conditions = append(conditions, constant(true))
		bodies = append(bodies, p.until("endif"))
	}
	return func(s *state) flow {
		for i, condition := range conditions {
			if truth(condition(s)) {
				return bodies[i](s)
			}
		}
		return proceed
	}
}

func (p *parser) forStatement() statement {
	f := &forLoop{assign: p.targets(new([]string))}
	p.expect("in")
	f.items = p.tuple(p.or)
	if p.sees("if") {
		p.next()
		p.within(newFrame(p.frame), func() { f.condition = p.expression() })
	}
	if p.sees("recursive") {
		fail("recursive loops are not supported")
	}
	var end string
	p.within(newFrame(p.frame), func() { f.body, end = p.block("else", "endfor") })
	if end == "else" {
		f.otherwise = p.scopedUntil("endfor")
	}
	return f.run
}

// targets parses what a statement assigns to, and returns the function that assigns. It appends the
// assigned names to names.
func (p *parser) targets(names *[]string) func(*state, Value) {
	all := []func(*state, Value){p.target(names)}
	if !p.sees(",") {
		return all[0]
	}
	for p.sees(",") {
		p.next()
		if p.sees("in", "=", ")") {
			break
		}
		all = append(all, p.target(names))
	}
	return func(s *state, v Value) {
		for i, item := range s.unpack(v, len(all)) {
			all[i](s, item)
		}
	}
}

func (p *parser) target(names *[]string) func(*state, Value) {
	if p.sees("(") {
		p.next()
		inner := p.targets(names)
		p.expect(")")
		return inner
	}
	name := p.name()
	if !p.sees(".") {
		*names = append(*names, name)
		return func(s *state, v Value) { s.scope.set(name, v) }
	}
	p.next()
	variable := p.variable(name)
	key := Value(p.name())
	return func(s *state, v Value) {
		owner, is := variable(s).(*namespace)
		if !is {
			fail("%.40q is not a namespace", name)
		}
		owner.attributes.Set(key, v)
	}
}

func (p *parser) setStatement() statement {
	var names []string
	assign := p.targets(&names)
	var value expression
	if p.sees("=") {
		p.next()
		value = p.tuple(p.expression)
	} else {
		p.within(newFrame(p.frame), func() { value = p.filteredBlock(p.filters(blockText), "endset") })
	}
	for _, name := range names { // The value comes first, as it may read them.
		p.frame.store(name)
	}
	return func(s *state) flow {
		assign(s, value(s))
		return proceed
	}
}

func blockText(s *state) Value { return s.blockText }

// filteredBlock parses a block whose text goes through filters, which start at blockText. The block
// runs before they do, or blocks within long chains of filters could overflow the stack.
func (p *parser) filteredBlock(filters expression, end string) expression {
	body := p.scopedUntil(end)
	return func(s *state) Value {
		s.blockText = s.capture(body).value()
		return filters(s)
	}
}

func (p *parser) macroStatement() statement {
	m := &macro{name: p.name()}
	p.frame.store(m.name)
	p.within(newFrame(p.frame), func() {
		p.parameters(m)
		m.body = p.until("endmacro")
	})
	return func(s *state) flow {
		s.spend(bytesPerEntry * (1 + len(s.scope.names))) // it keeps the scope alive
		s.scope.set(m.name, m.in(s.scope))
		return proceed
	}
}

func (p *parser) parameters(m *macro) {
	p.expect("(")
	p.commaSeparated(")", func() {
		m.parameters = append(m.parameters, p.name())
		var fallback expression
		if p.sees("=") {
			p.next()
			fallback = p.expression()
		}
		m.defaults = append(m.defaults, fallback)
	})
}

func (p *parser) callStatement() statement {
	caller := &macro{name: "caller"}
	inner := newFrame(p.frame)
	if p.sees("(") {
		p.within(inner, func() { p.parameters(caller) })
	}
	callee := p.atom()
	given := p.arguments()
	p.within(inner, func() { caller.body = p.until("endcall") })
	return output(func(s *state) Value {
		s.spend(bytesPerEntry * (1 + len(s.scope.names))) // the caller keeps the scope alive
		f := callee(s)
		a := given(s)
		a.keywords = append(a.keywords, binding{"caller", caller.in(s.scope)})
		return s.call(f, a)
	})
}
