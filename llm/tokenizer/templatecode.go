package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// expressionToken cuts code where package jinja does, and skips the characters that it skips.
	expressionToken = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d+\.\d+(?:[eE][-+]?\d+)?|\d+|\w+|\*\*|//|[=!<>]=|[-+*/%<>=,.:|~()\[\]{}]`)
	word            = regexp.MustCompile(`^\w+$`)

	// connectives are copied as they are: none of them looks into a value.
	connectives = []string{"and", "or", "not", "if", "else", ",", "="}
	// Each of these becomes a call of the function with two underscores before its name.
	ownFilters = []string{"from_json", "fromjson", "indent", "join", "replace", "string", "tojson", "trim"}
	ownMethods = []string{"format", "get", "items", "keys", "replace", "values"}
	// The first argument of these is looked for, not written out.
	searches = []string{"count", "endswith", "find", "replace", "split", "startswith"}
)

// codeRewriter rewrites the expressions in a tag, so that they give Python's
// results and count against the budget, and marks the special tokens in their
// strings. It refuses what it does not understand, which might escape the budget.
type codeRewriter struct {
	tokens   []string
	at       int
	specials *addedMatcher
	err      error
}

// fail keeps the first error, and skips the rest of the tag.
func (r *codeRewriter) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.at = len(r.tokens)
}

func (r *codeRewriter) unexpected() {
	if r.sees("") {
		r.fail(errors.New("the tag ends too soon"))
	}
	r.fail(fmt.Errorf("unexpected %.40q", r.peek(0)))
}

// accept passes over the next token if it is this one.
func (r *codeRewriter) accept(token string) bool {
	if !r.sees(token) {
		return false
	}
	r.next()
	return true
}

func (r *codeRewriter) expect(token string) {
	if !r.accept(token) {
		r.unexpected()
	}
}

func (r *codeRewriter) word() string {
	if !word.MatchString(r.peek(0)) {
		r.unexpected()
	}
	return r.next()
}

// variable refuses a name through which a template could call or replace our functions.
func (r *codeRewriter) variable(name string) string {
	if strings.HasPrefix(name, "__") && name != "__" {
		r.fail(fmt.Errorf("the name %.40q is reserved", name))
	}
	return name
}

// peek returns the token at an offset from the next one, or "" if there is none.
func (r *codeRewriter) peek(offset int) string {
	if i := r.at + offset; 0 <= i && i < len(r.tokens) {
		return r.tokens[i]
	}
	return ""
}

func (r *codeRewriter) sees(tokens ...string) bool { return slices.Contains(tokens, r.peek(0)) }

func (r *codeRewriter) next() string {
	r.at++
	return r.peek(-1)
}

// until rewrites up to one of stops, or to the end.
func (r *codeRewriter) until(stops ...string) string {
	var parts []string
	for !r.sees("") && !r.sees(stops...) {
		if r.sees(connectives...) {
			parts = append(parts, r.next())
		} else {
			parts = append(parts, r.comparison())
		}
	}
	return strings.Join(parts, " ")
}

func (r *codeRewriter) comparison() string {
	for code := r.sum(); ; {
		switch {
		case r.accept("=="):
			code = call("equal", code, r.sum())
		case r.accept("!="):
			code = call("not", call("equal", code, r.sum()))
		case r.accept("in"):
			code = call("in", code, r.sum())
		case r.peek(1) == "in" && r.accept("not"):
			r.next()
			code = call("not", call("in", code, r.sum()))
		case r.sees("<", "<=", ">", ">="): // package jinja orders only numbers and strings
			code += " " + r.next() + " " + r.sum()
		case r.accept("is"):
			if r.accept("not") {
				code = call("not", r.test(code))
			} else {
				code = r.test(code)
			}
		default:
			return code
		}
	}
}

// test rewrites the name and arguments of a test.
func (r *codeRewriter) test(value string) string {
	switch name, arguments := r.word(), r.arguments(); name {
	case "eq", "equalto", "sameas":
		return call("equal", value, arguments)
	case "ne":
		return call("not", call("equal", value, arguments))
	case "in":
		return call("in", value, arguments)
	case "sequence", "iterable": // to Jinja, strings, dicts and undefined values are both
		return value + " | default([]) is iterable()"
	default:
		return value + " is " + name + "(" + arguments + ")"
	}
}

func (r *codeRewriter) sum() string {
	terms := []string{r.concatenation()}
	for r.sees("+", "-") {
		if r.next() == "+" {
			terms = append(terms, r.concatenation())
		} else {
			terms = []string{added(terms) + " - " + r.concatenation()}
		}
	}
	return added(terms)
}

func added(terms []string) string {
	if len(terms) == 1 {
		return terms[0]
	}
	return call("add", terms...)
}

func (r *codeRewriter) concatenation() string {
	parts := []string{r.product()}
	for r.sees("~") {
		r.next()
		parts = append(parts, r.product())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return call("join", "["+strings.Join(parts, ", ")+"]")
}

func (r *codeRewriter) product() string {
	code := r.power()
	for r.sees("*", "/", "//", "%") {
		if operator := r.next(); operator == "*" {
			code = call("times", code, r.power())
		} else {
			code += " " + operator + " " + r.power()
		}
	}
	return code
}

func (r *codeRewriter) power() string {
	code := r.operand()
	for r.sees("**") {
		code += r.next() + r.operand()
	}
	return code
}

// operand rewrites a value with its attributes, subscripts, calls and filters.
func (r *codeRewriter) operand() string {
	if r.sees("-") {
		return r.next() + r.operand()
	}
	if r.accept("+") {
		return r.operand()
	}
	for code := r.atom(); ; {
		switch r.peek(0) {
		case ".":
			code = r.attribute(code)
		case "[":
			code = r.subscript(code)
		case "(":
			code = call("call", strconv.Quote(r.peek(-1)), code, r.arguments())
		case "|":
			code = r.filter(code)
		default:
			return code
		}
	}
}

// atom turns each bracket into a call. Package jinja takes any word for a variable,
// so it could read a bare one as the arguments or subscript of the word before it.
func (r *codeRewriter) atom() string {
	switch {
	case r.accept("("):
		function, code := "same", r.until(",", ")")
		if r.sees(",") {
			function, code = "charge", code+r.until(")")
		}
		r.expect(")")
		return call(function, "("+code+")")
	case r.accept("["):
		code := r.until("]")
		r.expect("]")
		return call("charge", "["+code+"]")
	case r.accept("{"):
		return r.dict()
	case isString(r.peek(0)):
		var parts []string
		for isString(r.peek(0)) { // adjacent strings are one
			parts = append(parts, r.string())
		}
		return added(parts)
	case isNumber(r.peek(0)):
		return r.next()
	case r.sees("in", "is"):
		r.unexpected()
	}
	return r.variable(r.word())
}

func isNumber(token string) bool { return token != "" && '0' <= token[0] && token[0] <= '9' }

func isString(token string) bool { return len(token) > 1 && (token[0] == '"' || token[0] == '\'') }

// string leaves a string unmarked if it is there to be compared with the chat's text.
func (r *codeRewriter) string() string {
	before, after := r.peek(-1), r.peek(1)
	compared := before == "==" || before == "!=" || after == "in" || after == "not" ||
		before == "(" && slices.Contains(searches, r.peek(-2))
	token := r.next()
	if compared {
		return token
	}
	marked := token[:1] + r.specials.mark(token[1:len(token)-1]) + token[:1]
	if marked != token && expressionToken.FindString(marked) != marked { // or the rest of it would run as code
		r.fail(errors.New("a special token splits an escape in a string"))
	}
	return marked
}

// dict rewrites what follows an opening brace.
func (r *codeRewriter) dict() string {
	var pairs []string
	for !r.sees("}", "") {
		key := r.until(":")
		r.expect(":")
		pairs = append(pairs, call("key", key)+": "+r.until(",", "}"))
		r.accept(",")
	}
	r.expect("}")
	return call("dict", "{"+strings.Join(pairs, ", ")+"}")
}

// arguments rewrites the arguments of a call, if one follows, without their brackets.
func (r *codeRewriter) arguments() string {
	if !r.sees("(") {
		return ""
	}
	r.next()
	code := r.until(")")
	r.expect(")")
	return code
}

func (r *codeRewriter) attribute(owner string) string {
	r.next()
	name := r.word()
	if !r.sees("(") {
		return owner + "." + name
	}
	arguments := r.arguments()
	if slices.Contains(ownMethods, name) {
		return call(name, owner, arguments)
	}
	if strings.HasSuffix(name, "strip") && arguments == "" {
		arguments = "__space"
	}
	return call("charge", call("call", strconv.Quote(name), owner+"."+name, arguments))
}

func (r *codeRewriter) subscript(owner string) string {
	r.next()
	parts := []string{r.until(":", "]")}
	for r.sees(":") {
		r.next()
		parts = append(parts, r.until(":", "]"))
	}
	r.expect("]")
	if len(parts) == 1 {
		return owner + "[" + call("key", parts[0]) + "]"
	}
	for i, part := range parts {
		if part == "" {
			parts[i] = "none"
		}
	}
	return call("slice", append([]string{owner}, parts...)...)
}

func (r *codeRewriter) filter(input string) string {
	r.next()
	name := r.word()
	arguments := r.arguments()
	if slices.Contains(ownFilters, name) {
		return call(name, input, arguments)
	}
	return call("filter", strconv.Quote(name), "__filter_"+name, input, arguments) // package jinja's name for it
}

// call writes a call of one of [templateFunctions], leaving out empty arguments.
func call(name string, arguments ...string) string {
	arguments = slices.DeleteFunc(arguments, func(code string) bool { return code == "" })
	return "__" + name + "(" + strings.Join(arguments, ", ") + ")"
}
