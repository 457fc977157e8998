package grammar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// GBNF matches what the rule "root" does, of a grammar in llama.cpp's notation.
func (b *Builder) GBNF(source string) (*Expr, error) {
	source = strings.TrimPrefix(source, "\ufeff")
	p := &gbnfParser{Builder: b, source: source, rest: source, rules: map[string]*gbnfRule{}}
	for p.skipSpace(); p.rest != "" && p.err == nil; p.skipSpace() {
		p.definition()
	}
	for _, rule := range p.inOrder {
		if !rule.defined {
			p.failAt(rule.firstUse, "the rule %q is not defined", rule.name)
		}
	}
	if p.err != nil {
		return nil, p.err
	}
	if p.rules["root"] == nil {
		return nil, fmt.Errorf("the grammar has no rule %q", "root")
	}
	return p.rules["root"].expr, nil
}

type gbnfParser struct {
	*Builder
	source, rest string
	rules        map[string]*gbnfRule
	inOrder      []*gbnfRule
	nesting      int
	err          error
}

type gbnfRule struct {
	name     string
	expr     *Expr
	defined  bool
	firstUse string // the source from there on
}

var (
	gbnfSpace      = regexp.MustCompile(`^(?:\s+|#[^\r\n]*)*`)
	gbnfName       = regexp.MustCompile(`^[\w-]+`)
	gbnfDefinition = regexp.MustCompile(`^([\w-]+)[ \t]*::=`)
	gbnfCounts     = regexp.MustCompile(`^\{\s*(\d{1,9})\s*(?:(,)\s*(\d{0,9})\s*)?\}`)
	gbnfHexEscape  = regexp.MustCompile(`^\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})`)
)

// failAt keeps the first error, and ends the parsing.
func (p *gbnfParser) failAt(rest, format string, args ...any) {
	if p.err == nil {
		line := 1 + strings.Count(p.source[:len(p.source)-len(rest)], "\n")
		p.err = fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
	}
	p.rest = ""
}

func (p *gbnfParser) expected(what string) {
	if p.rest == "" {
		p.failAt(p.rest, "expected %s, but the grammar ends", what)
		return
	}
	p.failAt(p.rest, "expected %s at %.20q", what, p.rest)
}

// take moves past a match of pattern and returns it with its groups, or returns nil.
func (p *gbnfParser) take(pattern *regexp.Regexp) []string {
	p.Spend(4)
	match := pattern.FindStringSubmatch(p.rest)
	if match != nil {
		p.rest = p.rest[len(match[0]):]
	}
	return match
}

// skip moves past text, and reports whether that came next.
func (p *gbnfParser) skip(text string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, text)
	return found
}

func (p *gbnfParser) skipSpace() { p.take(gbnfSpace) }

func (p *gbnfParser) rule(name string) *gbnfRule {
	if p.rules[name] == nil {
		p.rules[name] = &gbnfRule{name: name, expr: p.Rule(), firstUse: p.rest}
		p.inOrder = append(p.inOrder, p.rules[name])
	}
	return p.rules[name]
}

func (p *gbnfParser) definition() {
	head := p.take(gbnfDefinition)
	if head == nil {
		p.expected("a rule, such as root ::= \"text\"")
		return
	}
	rule := p.rule(head[1])
	if rule.defined {
		p.failAt(p.rest, "the rule %q is defined twice", rule.name)
	}
	rule.defined = true
	p.Define(rule.expr, p.alternatives())
}

func (p *gbnfParser) alternatives() *Expr {
	parts := []*Expr{p.sequence()}
	for p.skip("|") {
		parts = append(parts, p.sequence())
	}
	return p.Choice(parts...)
}

// sequence reads up to a bar, a closing parenthesis or the next definition.
func (p *gbnfParser) sequence() *Expr {
	var parts []*Expr
	for {
		p.skipSpace()
		if p.rest == "" || p.rest[0] == '|' || p.rest[0] == ')' || gbnfDefinition.MatchString(p.rest) {
			return p.Sequence(parts...)
		}
		parts = append(parts, p.repeated(p.element()))
	}
}

func (p *gbnfParser) repeated(e *Expr) *Expr {
	for {
		p.skipSpace()
		switch {
		case p.skip("*"):
			e = p.Repeat(e, 0, Unbounded)
		case p.skip("+"):
			e = p.Repeat(e, 1, Unbounded)
		case p.skip("?"):
			e = p.Optional(e)
		case strings.HasPrefix(p.rest, "{"):
			low, high := p.counts()
			e = p.Repeat(e, low, high)
		default:
			return e
		}
	}
}

// counts reads {m}, {m,} or {m,n}.
func (p *gbnfParser) counts() (low, high int) {
	match := p.take(gbnfCounts)
	if match == nil {
		p.expected("counts, such as {2,5}")
		return 0, 0
	}
	low, _ = strconv.Atoi(match[1]) // The pattern allows only numbers that fit.
	switch {
	case match[2] == "":
		high = low
	case match[3] == "":
		high = Unbounded
	default:
		high, _ = strconv.Atoi(match[3])
	}
	if high < low {
		p.failAt(p.rest, "the counts %s are out of order", match[0])
	}
	return low, high
}

func (p *gbnfParser) element() *Expr {
	switch {
	case p.skip(`"`):
		return p.literal()
	case p.skip("["):
		return p.characterClass()
	case p.skip("."):
		return p.AnyCharacter(nil)
	case p.skip("("):
		p.nesting++
		checkDepth(p.nesting)
		e := p.alternatives()
		p.nesting--
		if !p.skip(")") {
			p.expected(`")"`)
		}
		return p.Group(e)
	case strings.HasPrefix(p.rest, "<") || strings.HasPrefix(p.rest, "!<"):
		p.failAt(p.rest, "tokens, as at %.20q, are not supported: write their text in quotes", p.rest)
		return Nothing
	}
	if name := p.take(gbnfName); name != nil {
		return p.rule(name[0]).expr
	}
	p.expected("a text in quotes, a class, a rule's name or a group")
	return Nothing
}

func (p *gbnfParser) literal() *Expr {
	var text []byte
	for p.err == nil && !p.skip(`"`) {
		text = utf8.AppendRune(text, p.character(`a closing "`))
	}
	return p.Literal(string(text))
}

func (p *gbnfParser) characterClass() *Expr {
	negated := p.skip("^")
	var ranges []Range
	for p.err == nil && !p.skip("]") {
		low := p.character(`a closing ]`)
		high := low
		if !strings.HasPrefix(p.rest, "-]") && p.skip("-") {
			high = p.character(`a closing ]`)
		}
		if high < low {
			p.failAt(p.rest, "the range from %q to %q is out of order", low, high)
		}
		ranges = append(ranges, Range{low, high})
	}
	if negated {
		ranges = complement(ranges)
	}
	return p.Class(ranges, nil)
}

var gbnfEscapes = map[byte]rune{'n': '\n', 'r': '\r', 't': '\t', '\\': '\\', '"': '"', '[': '[', ']': ']', '-': '-'}

// character reads one, escaped or not, of a text or a class that ends with closer.
func (p *gbnfParser) character(closer string) rune {
	c, size := utf8.DecodeRuneInString(p.rest)
	switch {
	case size == 0:
		p.expected(closer)
	case c == utf8.RuneError && size == 1:
		p.failAt(p.rest, "the grammar is not UTF-8")
	case c != '\\':
		p.rest = p.rest[size:]
	case len(p.rest) > 1 && gbnfEscapes[p.rest[1]] != 0:
		c = gbnfEscapes[p.rest[1]]
		p.rest = p.rest[2:]
	default:
		c = p.hexEscape()
	}
	return c
}

func (p *gbnfParser) hexEscape() rune {
	escape := p.take(gbnfHexEscape)
	if escape == nil {
		p.expected(`an escape, such as \n or \x41,`)
		return 0
	}
	code, _ := strconv.ParseUint(escape[0][2:], 16, 32) // The pattern allows only numbers that fit.
	if code > unicode.MaxRune {
		p.failAt(p.rest, "%s is no character", escape[0])
		return 0
	}
	return rune(code)
}
