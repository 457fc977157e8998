package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

type templateFunction = func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error)

// templateFunctions returns the functions for one rendering. Those that start
// with two underscores are called by the code that [rewriteTemplate] writes.
func templateFunctions(b *budget) map[string]templateFunction {
	now := time.Now()
	return map[string]templateFunction{
		"__charge": func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			return b.charge(args[0])
		},
		"__count": func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
			return jinja.NewString(""), b.step()
		},
		"__same": func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			return args[0], nil
		},
		"__not": predicate(func(v jinja.Value) bool { return !v.IsTruthy() }),
		// This function also stands in for an argument that a macro was not given.
		"__unset": predicate(func(v jinja.Value) bool { return v.IsCallable() && v.AsCallable().Name == "__unset" }),
		"__dict": func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
			return args[0], b.newDict(args[0].AsDict().Len())
		},
		"__equal":     comparing(func(x, y jinja.Value) (bool, error) { return b.equal(x, y, 0) }),
		"__in":        comparing(b.in),
		"__add":       b.add,
		"__key":       b.key,
		"__call":      b.call,
		"__block":     b.callBlock,
		"__filter":    b.filter,
		"__print":     b.onText(func(text string) (string, error) { return text, b.print(text) }),
		"__string":    b.onText(func(text string) (string, error) { return text, nil }),
		"__trim":      b.trim,
		"__tojson":    b.toJSON,
		"__from_json": fromJSON,
		"__fromjson":  fromJSON,
		"__times":     b.times,
		"__format":    b.format,
		"__join":      b.join,
		"__replace":   b.replace,
		"__indent":    b.indent,
		"__slice":     b.slice,
		"__get":       b.dictGet,
		"__keys":      b.dictView(func(key, _ jinja.Value) jinja.Value { return key }),
		"__values":    b.dictView(func(_, value jinja.Value) jinja.Value { return value }),
		"__items":     b.dictView(func(key, value jinja.Value) jinja.Value { return jinja.NewList([]jinja.Value{key, value}) }),

		"range":        b.integers,
		"strftime_now": b.onText(func(format string) (string, error) { return strftime(now, format) }),
		"raise_exception": b.onText(func(reason string) (string, error) {
			return "", &ChatError{messagesField, fmt.Errorf("the chat template refuses the chat: %s", withoutMarks(reason))}
		}),
	}
}

func predicate(f func(jinja.Value) bool) templateFunction {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		return jinja.NewBool(f(args[0])), nil
	}
}

// onText returns a function that applies f to the text of its one argument.
func (b *budget) onText(f func(string) (string, error)) templateFunction {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 1 {
			return jinja.None(), fmt.Errorf("%d values where one is expected", len(args))
		}
		text, err := b.str(args[0])
		if err == nil {
			text, err = f(text)
		}
		return jinja.NewString(text), err
	}
}

func (b *budget) trim(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	text, err := b.str(args[0])
	if err != nil {
		return jinja.None(), err
	}
	chars := pythonSpace
	if len(args) > 1 && !args[1].IsNone() {
		if !args[1].IsString() {
			return jinja.None(), errors.New("trim takes a string of characters")
		}
		chars = args[1].AsString()
	}
	if _, err := b.charge(args[0]); err != nil {
		return jinja.None(), err
	}
	return jinja.NewString(strings.Trim(text, chars)), nil
}

// fromJSON replaces package jinja's filter, through which a JSON escape could forge a mark.
func fromJSON(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if !args[0].IsString() {
		return jinja.None(), errors.New("from_json takes a string")
	}
	return parseValue(withoutMarks(args[0].AsString()))
}

var (
	timeDirective = regexp.MustCompile(`%-?.`)
	timeLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%p": "PM", "%M": "04", "%S": "05",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
		"%Z": "", "%z": "", // transformers' clock has no time zone
	}
)

func strftime(t time.Time, format string) (text string, err error) {
	text = timeDirective.ReplaceAllStringFunc(format, func(directive string) string {
		layout, ok := timeLayouts[directive]
		if !ok {
			err = unsupported("the strftime_now directive", directive)
		}
		return t.Format(layout)
	})
	return text, err
}
