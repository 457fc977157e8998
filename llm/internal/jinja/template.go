// Package jinja renders chat templates as Python's Jinja does under transformers.
//
// Where Python renders a text, this package gives the same text, or an error that names what is not
// implemented. Where Python fails, so does this package, except that lists and dicts may be changed
// in place, and generators may be measured and written as JSON.
//
// A rendering has a budget and a deadline, since neither templates nor chats are trusted.
// It also follows marked ranges of the template's own text into the output, which is how
// a tokenizer tells a template's special tokens from those that a chat spells.
package jinja

import (
	"fmt"
	"runtime"
	"time"
)

// Limits on the source. The last two bound the stack.
const (
	maxSourceBytes = 256 << 10
	maxTagTokens   = 1024
	maxBlockDepth  = 64
)

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	body statement
	keys map[string]bool
}

// Marker returns, in order, the ranges to mark in a literal text of the template. following is the
// source after the text, from the closing quote or the next tag on.
type Marker func(text, following string) []Range

// Compile parses a template, which must be valid UTF-8.
func Compile(source string, mark Marker) (_ *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("%d bytes long, and the limit is %d", len(source), maxSourceBytes)
	}
	tags, err := scan(source)
	if err != nil {
		return nil, err
	}
	p := &parser{tags: tags, mark: mark, frame: newFrame(nil), keys: make(map[string]bool)}
	defer catch(&err, &p.line)
	body, _ := p.block("")
	return &Template{body, p.keys}, nil
}

// Names reports whether the template's code has key as an attribute or as a whole string.
func (t *Template) Names(key string) bool { return t.keys[key] }

// Input is what a rendering is given.
type Input struct {
	Variables map[string]Value
	Bytes     int // the size of the variables, with which the budget grows
	Now       time.Time
	Timeout   time.Duration
	FromJSON  func(text string) (Value, error) // the from_json filter
}

// Render runs the template. It may change the lists and dicts of the input.
func (t *Template) Render(input Input) (_ Text, err error) {
	s := &state{input: input, budget: newBudget(input.Bytes, input.Timeout), scope: new(scope)}
	timer := time.AfterFunc(input.Timeout, func() { s.expired.Store(true) })
	defer timer.Stop()
	defer catch(&err, &s.line)
	return s.capture(t.body), nil
}

// Refusal is the error of a template that calls raise_exception.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// fail ends parsing or rendering. As in text/template, errors travel as panics within the package.
func fail(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

// catch turns the panic of [fail] into an error that names the line.
func catch(err *error, line *int) {
	switch p := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("line %d: internal error: %w", *line, p)
	case error:
		*err = fmt.Errorf("line %d: %w", *line, p)
	default:
		*err = fmt.Errorf("line %d: internal error: %v", *line, p)
	}
}
