package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

var (
	keyword     = regexp.MustCompile(`^\s*([A-Za-z_]*)`)
	assignment  = regexp.MustCompile(`^\s*set\s+(\w+)\s*(=|$)`)
	loopTargets = regexp.MustCompile(`(?s)^\s*for\b(.*?)\bin\b`)
	identifier  = regexp.MustCompile(`\w+`)
)

// rewriteTemplate writes tags out as source that package jinja renders as Python
// would, calling the functions of [templateFunctions]. Lines keep their numbers.
// Text is moved to a list, out of reach of the package's trimming.
func rewriteTemplate(tags []tag, specials *addedMatcher) (source string, texts []jinja.Value, _ error) {
	var out strings.Builder
	lineBreaks := func(n int) {
		if n > 0 {
			out.WriteString("{#" + strings.Repeat("\n", n) + "#}")
		}
	}
	for i, t := range tags {
		if t.text != "" {
			fmt.Fprintf(&out, "{{ __print(__texts[%d]) }}", len(texts))
			texts = append(texts, jinja.NewString(specials.mark(t.text)))
		}
		lineBreaks(t.lines)
		var code string
		r := codeRewriter{tokens: t.tokens(), specials: specials}
		switch t.kind {
		case '{':
			code = "{{ " + call("print", r.until()) + " }}"
		case '%':
			code = r.statement(tags, i)
		}
		if r.expect(""); r.err != nil {
			return "", nil, fmt.Errorf("line %d: %w", 1+strings.Count(out.String(), "\n"), r.err)
		}
		out.WriteString(code)
		lineBreaks(strings.Count(t.body, "\n") - strings.Count(code, "\n"))
	}
	return out.String(), texts, nil
}

func (r *codeRewriter) statement(tags []tag, i int) string {
	switch tags[i].keyword() {
	case "":
		r.unexpected()
	case "raw", "endraw":
		r.until()
		return ""
	case "set":
		return "{% set " + r.target("=") + " " + r.until() + " %}"
	case "macro":
		return r.macro()
	case "call":
		return r.callBlock()
	case "filter":
		r.at = len(r.tokens) // applied at the end of the block
		return "{% set __body %}"
	case "endfilter":
		return "{% endset %}{{ " + call("print", r.blockFilters(tags[:i])) + " }}"
	case "for":
		targets := r.target("in")
		r.expect("in")
		statement := "{% for " + targets + " in " + call("charge", r.sum()) + " " + r.until() + " %}"
		// In Jinja a variable set in a loop lasts for one turn; in package jinja, for all.
		var save, restore strings.Builder
		for _, name := range setInLoop(tags[i:]) {
			fmt.Fprintf(&save, "{%% set _%d_%s = %[2]s %%}", i, name)
			fmt.Fprintf(&restore, "{%% set %[2]s = _%[1]d_%[2]s %%}", i, name)
		}
		return save.String() + statement + restore.String() + "{{ __count() }}"
	}
	return "{% " + tags[i].keyword() + " " + r.until() + " %}"
}

// target copies the names that a statement binds, up to one of stops. Package jinja
// cuts them off at any "=", and so would run the rest of a string as code.
func (r *codeRewriter) target(stops ...string) string {
	var code string
	for !r.sees("") && !r.sees(stops...) {
		if isString(r.peek(0)) || r.sees("{", "}") || strings.Contains(r.peek(0), "=") {
			r.unexpected()
		}
		if !r.sees(".") && r.peek(-1) != "." {
			code += " "
		}
		code += r.variable(r.next())
	}
	return code
}

// macro moves the defaults into the body: package jinja cuts them at every comma.
func (r *codeRewriter) macro() string {
	name := r.target("(")
	r.expect("(")
	var parameters []string
	var defaults strings.Builder
	for !r.sees(")", "") {
		parameter := r.variable(r.word())
		if r.accept("=") {
			fmt.Fprintf(&defaults, "{%% if __unset(%s) %%}{%% set %[1]s = %s %%}{%% endif %%}", parameter, r.until(",", ")"))
			parameter += "=__unset"
		}
		parameters = append(parameters, parameter)
		r.accept(",")
	}
	r.expect(")")
	return "{% macro " + name + "(" + strings.Join(parameters, ", ") + ") %}" + defaults.String()
}

func (r *codeRewriter) callBlock() string {
	var parameters string
	if r.accept("(") {
		parameters = r.target("(", ")")
		r.expect(")")
	}
	callee := r.variable(r.word())
	for r.accept(".") {
		callee += "." + r.word()
	}
	return "{% call(" + parameters + ") " + call("block", strconv.Quote(callee), callee, r.arguments()) + " %}"
}

// blockFilters rewrites the filters of the innermost filter block that is open after tags.
func (r *codeRewriter) blockFilters(tags []tag) string {
	depth := 0
	for _, t := range slices.Backward(tags) {
		switch t.keyword() {
		case "endfilter":
			depth++
		case "filter":
			depth--
		}
		if depth < 0 {
			code := "__body"
			for r.tokens = append([]string{"|"}, t.tokens()...); r.sees("|"); {
				code = r.filter(code)
			}
			return code
		}
	}
	r.fail(errors.New("endfilter ends no block"))
	return ""
}

// setInLoop lists the variables that the loop at tags[0] sets, other than its own.
func setInLoop(tags []tag) []string {
	own := identifier.FindAllString(loopTargets.FindString(tags[0].body), -1)
	var names []string
	depth := 0
	for _, t := range tags {
		switch t.keyword() {
		case "for":
			depth++
		case "endfor":
			depth--
		case "set":
			if m := assignment.FindStringSubmatch(t.body); m != nil && depth == 1 && !slices.Contains(own, m[1]) {
				names = append(names, m[1])
			}
		}
		if depth == 0 {
			break
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// tokens returns a tag's code, after the keyword if it is a statement.
func (t tag) tokens() []string {
	switch t.kind {
	case '{':
		return expressionToken.FindAllString(t.body, -1)
	case '%':
		return expressionToken.FindAllString(t.body[len(keyword.FindString(t.body)):], -1)
	}
	return nil
}

// keyword returns the first word of a statement.
func (t tag) keyword() string {
	if t.kind != '%' {
		return ""
	}
	return keyword.FindStringSubmatch(t.body)[1]
}
