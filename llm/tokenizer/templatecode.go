package tokenizer

import (
	"regexp"
	"slices"
	"strings"
)

var (
	expressionToken = regexp.MustCompile(`(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\d+\.\d+(?:[eE][-+]?\d+)?|\w+|\*\*|//|[=!<>]=|\S`)
	operandStart    = regexp.MustCompile(`^[-\w"'(\[{]`)

	operatorWords = []string{"and", "or", "not", "in", "is", "if", "else"}
	closers       = map[string]string{"(": ")", "[": "]", "{": "}"}
	// Each of these becomes a call of the function with an underscore before its name.
	ownFilters = []string{"from_json", "fromjson", "indent", "join", "replace", "string", "tojson", "trim"}
	ownMethods = []string{"format", "get", "items", "keys", "replace", "values"}
	// The first argument of these is looked for, not written out.
	searches = []string{"count", "endswith", "find", "replace", "split", "startswith"}
)

// codeRewriter rewrites the expressions in a tag, so that they give Python's
// results and count against the budget, and marks the special tokens in their
// strings. What it does not understand it copies, for package jinja to judge.
type codeRewriter struct {
	tokens   []string
	at       int
	specials *addedMatcher
}

func rewriteCode(code string, specials *addedMatcher) string {
	r := codeRewriter{tokens: expressionToken.FindAllString(code, -1), specials: specials}
	return r.until()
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
		switch {
		case r.sees("is") && len(parts) > 0:
			parts[len(parts)-1] = r.test(parts[len(parts)-1])
		case r.sees(operatorWords...) || !operandStart.MatchString(r.peek(0)):
			parts = append(parts, r.next())
		case r.peek(-1) == "in":
			parts = append(parts, call("charge", r.sum()))
		default:
			parts = append(parts, r.sum())
		}
	}
	return strings.Join(parts, " ")
}

// test rewrites "is" and what follows, up to the arguments of the test.
func (r *codeRewriter) test(value string) string {
	operator := r.next()
	if r.sees("not") {
		operator += " " + r.next()
	}
	name := r.next()
	if name == "sequence" || name == "iterable" { // to Jinja, strings, dicts and undefined values are both
		value, name = value+" | default([])", "iterable"
	}
	return value + " " + operator + " " + name
}

func (r *codeRewriter) sum() string {
	code := r.concatenation()
	if !r.sees("+", "-") {
		return code
	}
	for r.sees("+", "-") {
		code += " " + r.next() + " " + r.concatenation()
	}
	return call("charge", code)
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
	for code := r.atom(); ; {
		switch r.peek(0) {
		case ".":
			code = r.attribute(code)
		case "[":
			code = r.subscript(code)
		case "(":
			code += r.group()
		case "|":
			code = r.filter(code)
		default:
			return code
		}
	}
}

func (r *codeRewriter) atom() string {
	if closers[r.peek(0)] != "" {
		return r.group()
	}
	if !isString(r.peek(0)) {
		return r.next()
	}
	code := r.string()
	for isString(r.peek(0)) { // adjacent strings are one
		code = "(" + code + " + " + r.string() + ")"
	}
	return code
}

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
	return token[:1] + r.specials.mark(token[1:len(token)-1]) + token[:1]
}

// group rewrites a bracket and its contents. Spaces keep braces from closing the tag.
func (r *codeRewriter) group() string {
	opener := r.next()
	return opener + " " + r.until(closers[opener]) + " " + r.next()
}

// arguments rewrites the arguments of a call, if one follows, without their brackets.
func (r *codeRewriter) arguments() string {
	if !r.sees("(") {
		return ""
	}
	r.next()
	code := r.until(")")
	if r.next() == "" {
		code += " (" // stays unbalanced
	}
	return code
}

func (r *codeRewriter) attribute(owner string) string {
	r.next()
	name := r.next()
	if !r.sees("(") {
		return owner + "." + name
	}
	arguments := r.arguments()
	if slices.Contains(ownMethods, name) {
		return call(name, owner, arguments)
	}
	if strings.HasSuffix(name, "strip") && arguments == "" {
		arguments = "_space"
	}
	return call("charge", owner+"."+name+"("+arguments+")")
}

func (r *codeRewriter) subscript(owner string) string {
	r.next()
	parts := []string{r.until(":", "]")}
	for r.sees(":") {
		r.next()
		parts = append(parts, r.until(":", "]"))
	}
	if closer := r.next(); len(parts) == 1 || closer == "" {
		return owner + "[" + strings.Join(parts, ":") + closer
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
	name := r.next()
	arguments := r.arguments()
	if slices.Contains(ownFilters, name) {
		return call(name, input, arguments)
	}
	return call("charge", input+" | "+name+"("+arguments+")")
}

// call writes a call of one of [templateFunctions], leaving out empty arguments.
func call(name string, arguments ...string) string {
	arguments = slices.DeleteFunc(arguments, func(code string) bool { return code == "" })
	return "_" + name + "(" + strings.Join(arguments, ", ") + ")"
}
