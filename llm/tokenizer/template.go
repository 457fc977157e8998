package tokenizer

import (
	"fmt"
	"sync"
	"time"

	"github.com/ardanlabs/jinja"
)

// Limits that keep a faulty template from hanging or overflowing the stack.
const (
	maxTemplateBytes = 256 << 10
	maxTemplateSteps = 1 << 22 // turns of loops and calls of macros
	maxMacroDepth    = 100
	maxRangeLength   = 100_000 // as in Jinja's sandbox
)

// template is a chat template. It is compiled on first use, so that raw prompts
// neither wait for it nor depend on it.
type template struct {
	origin  string // the file, for errors
	compile func() (*program, error)
}

// program is a compiled template and the texts between its tags.
type program struct {
	code  *jinja.Template
	texts []jinja.Value
}

func newTemplate(origin, source string) *template {
	return &template{origin, sync.OnceValues(func() (*program, error) {
		p, err := compileTemplate(source)
		return p, templateError(origin, err)
	})}
}

func brokenTemplate(err error) *template {
	return &template{compile: func() (*program, error) { return nil, err }}
}

func compileTemplate(source string) (_ *program, err error) {
	defer recoverTo(&err)
	if len(source) > maxTemplateBytes {
		return nil, fmt.Errorf("%d bytes long, and the limit is %d", len(source), maxTemplateBytes)
	}
	tags, err := scanTemplate(source)
	if err != nil {
		return nil, err
	}
	rewritten, texts := rewriteTemplate(tags)
	code, err := jinja.Compile(rewritten)
	return &program{code, texts}, err
}

// render gives the template what transformers' apply_chat_template gives it.
func (t *template) render(messages []Message, namedTokens map[string]string) (string, error) {
	p, err := t.compile()
	if err != nil {
		return "", err
	}
	variables := map[string]jinja.Value{
		"messages":              messageValues(messages),
		"add_generation_prompt": jinja.NewBool(true),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
	}
	for name, text := range namedTokens {
		variables[name] = jinja.NewString(text)
	}
	text, err := p.run(variables, time.Now())
	return text, templateError(t.origin, err)
}

func (p *program) run(variables map[string]jinja.Value, now time.Time) (_ string, err error) {
	defer recoverTo(&err)
	for name, f := range templateFunctions(now) {
		variables[name] = jinja.NewCallable(name, f)
	}
	variables["_texts"] = jinja.NewList(p.texts)
	variables["_space"] = jinja.NewString(pythonSpace)
	text, err := p.code.RenderValues(variables)
	if err != nil {
		return "", err
	}
	return text, checkUTF8(text)
}

func messageValues(messages []Message) jinja.Value {
	values := make([]jinja.Value, len(messages))
	for i, m := range messages {
		values[i] = jinja.NewDict()
		values[i].AsDict().Set("role", jinja.NewString(m.Role))
		values[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	return jinja.NewList(values)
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
