package tokenizer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

var (
	keyword     = regexp.MustCompile(`^\s*(\w*)`)
	assignment  = regexp.MustCompile(`^\s*set\s+(\w+)\s*(=|$)`)
	loopTargets = regexp.MustCompile(`(?s)^\s*for\b(.*?)\bin\b`)
	identifier  = regexp.MustCompile(`\w+`)
)

// rewriteTemplate writes tags out as source that package jinja renders as Python
// would, calling the functions of [templateFunctions]. Lines keep their numbers.
// Text is moved to a list, out of reach of the package's trimming.
func rewriteTemplate(tags []tag, specials *addedMatcher) (source string, texts []jinja.Value) {
	var out strings.Builder
	lineBreaks := func(n int) {
		if n > 0 {
			out.WriteString("{#" + strings.Repeat("\n", n) + "#}")
		}
	}
	for i, t := range tags {
		if t.text != "" {
			fmt.Fprintf(&out, "{{ _print(_texts[%d]) }}", len(texts))
			texts = append(texts, jinja.NewString(specials.mark(t.text)))
		}
		lineBreaks(t.lines)
		var code string
		switch t.kind {
		case '{':
			code = "{{ " + call("print", rewriteCode(t.body, specials)) + " }}"
		case '%':
			code = rewriteStatement(tags, i, specials)
		}
		out.WriteString(code)
		lineBreaks(strings.Count(t.body, "\n") - strings.Count(code, "\n"))
	}
	return out.String(), texts
}

func rewriteStatement(tags []tag, i int, specials *addedMatcher) string {
	head := keyword.FindString(tags[i].body)
	statement := "{% " + tags[i].keyword() + " " + rewriteCode(tags[i].body[len(head):], specials) + " %}"
	switch tags[i].keyword() {
	case "raw", "endraw":
		return ""
	case "macro":
		return statement + "{{ _count(1) }}"
	case "endmacro":
		return "{{ _count(-1) }}" + statement
	case "for":
		// In Jinja a variable set in a loop lasts for one turn; in package jinja, for all.
		var save, restore strings.Builder
		for _, name := range setInLoop(tags[i:]) {
			fmt.Fprintf(&save, "{%% set _%d_%s = %[2]s %%}", i, name)
			fmt.Fprintf(&restore, "{%% set %[2]s = _%[1]d_%[2]s %%}", i, name)
		}
		return save.String() + statement + restore.String() + "{{ _count(0) }}"
	}
	return statement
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

// keyword returns the first word of a statement.
func (t tag) keyword() string {
	if t.kind != '%' {
		return ""
	}
	return keyword.FindStringSubmatch(t.body)[1]
}
