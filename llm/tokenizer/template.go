package tokenizer

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ardanlabs/jinja"
)

// Limits on the source. Rewriting takes time by the square of the last two.
const (
	maxTemplateBytes = 256 << 10
	maxTagTokens     = 1024
	maxBlockDepth    = 64
)

// template is a chat template. It is compiled on first use, so that raw prompts
// neither wait for it nor depend on it.
type template struct {
	origin   string // the file, for errors
	source   string
	compile  func() (*program, error)
	forTools *template // replaces this one in a chat with tools, unless nil
}

// program is a compiled template and the texts between its tags.
type program struct {
	code  *jinja.Template
	texts []jinja.Value
}

func (t *Tokenizer) newTemplate(origin, source string) *template {
	return &template{origin: origin, source: source, compile: sync.OnceValues(func() (*program, error) {
		p, err := compileTemplate(source, &t.specials)
		return p, templateError(origin, err)
	})}
}

func brokenTemplate(err error) *template {
	return &template{compile: func() (*program, error) { return nil, err }}
}

func (t *template) choose(chat Chat) *template {
	if len(chat.Tools) > 0 && t.forTools != nil {
		return t.forTools
	}
	return t
}

func compileTemplate(source string, specials *addedMatcher) (_ *program, err error) {
	defer recoverTo(&err)
	if len(source) > maxTemplateBytes {
		return nil, fmt.Errorf("%d bytes long, and the limit is %d", len(source), maxTemplateBytes)
	}
	if err := checkUTF8(source); err != nil {
		return nil, err
	}
	tags, err := scanTemplate(markRoles(escapeMarks(source)))
	if err != nil {
		return nil, err
	}
	if err := checkTags(tags); err != nil {
		return nil, err
	}
	rewritten, texts, err := rewriteTemplate(tags, specials)
	if err != nil {
		return nil, err
	}
	code, err := jinja.Compile(rewritten)
	return &program{code, texts}, err
}

func checkTags(tags []tag) error {
	depth := 0
	for _, t := range tags {
		if t.kind != '#' && len(expressionToken.FindAllStringIndex(t.body, maxTagTokens+1)) > maxTagTokens {
			return fmt.Errorf("a tag has more than %d words and signs", maxTagTokens)
		}
		switch t.keyword() {
		case "for", "if", "macro", "call", "filter", "generation":
			depth++
		case "set":
			if !slices.Contains(t.tokens(), "=") {
				depth++
			}
		case "endfor", "endif", "endmacro", "endcall", "endfilter", "endgeneration", "endset":
			depth = max(depth-1, 0)
		}
		if depth > maxBlockDepth {
			return fmt.Errorf("blocks nest more than %d deep", maxBlockDepth)
		}
	}
	return nil
}

// run renders a chat within a budget. Special tokens come out marked.
func (p *program) run(variables map[string]jinja.Value, b *budget) (_ string, err error) {
	defer recoverTo(&err)
	for name, f := range templateFunctions(b) {
		variables[name] = jinja.NewCallable(name, f)
	}
	variables["__texts"] = jinja.NewList(p.texts)
	variables["__space"] = jinja.NewString(pythonSpace)
	text, err := p.code.RenderValues(variables)
	if err != nil {
		return "", err
	}
	return text, checkUTF8(text)
}

func templateError(origin string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("chat template in %s: %w", origin, err)
}

// recoverTo turns a panic into an error: package jinja panics on values of the wrong kind.
func recoverTo(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%v", p)
	}
}
