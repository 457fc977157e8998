package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// Package jinja recurses without a limit when it compares values or turns them
// into text, and a value may contain itself, or one list 2^60 times. Each operation
// that leads there comes through this file. It is checked after all its operands
// are evaluated, since evaluating one can change another.

// walk counts all that is in values as work, and returns their size in bytes.
func (b *budget) walk(values ...jinja.Value) (size int64, _ error) {
	var visit func(v jinja.Value, own, depth int) error
	visit = func(v jinja.Value, own, depth int) error {
		if depth > maxValueDepth {
			return errTooDeep
		}
		if v.IsString() {
			own += len(v.AsString())
		} else if v.IsCallable() {
			own += len(v.AsCallable().Name)
		}
		size += int64(own)
		// Package jinja copies a value's text once for each level above it.
		err := cmp.Or(b.spend(int64(own)*int64(depth+1)), b.fits(size, 0, 0))
		if v.IsList() {
			for _, item := range v.AsList().Items {
				if err != nil {
					break
				}
				err = visit(item, bytesPerItem, depth+1)
			}
		} else if v.IsDict() {
			for key, item := range v.AsDict().Data { // Keys omits most of what "loop" holds
				if err != nil {
					break
				}
				err = visit(item, bytesPerItem+len(key), depth+1)
			}
		}
		return err
	}
	for _, v := range values {
		if err := visit(v, 0, 0); err != nil {
			return 0, err
		}
	}
	return size, nil
}

func comparing(f func(x, y jinja.Value) (bool, error)) templateFunction {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if len(args) != 2 {
			return jinja.None(), errors.New("a comparison takes two values")
		}
		result, err := f(args[0], args[1])
		return jinja.NewBool(result), err
	}
}

// equal pays only up to the first difference, so that "messages != []" in a loop stays cheap.
func (b *budget) equal(x, y jinja.Value, depth int) (bool, error) {
	equalItems := func(x, y jinja.Value, key string) (bool, error) {
		if err := b.spend(int64(bytesPerItem + len(key))); err != nil {
			return false, err
		}
		return b.equal(x, y, depth+1)
	}
	switch {
	case depth > maxValueDepth:
		return false, errTooDeep
	case x.IsList() && y.IsList() && x.AsList().Len() == y.AsList().Len():
		for i, item := range x.AsList().Items {
			if same, err := equalItems(item, y.AsList().Get(i), ""); !same || err != nil {
				return false, err
			}
		}
		return true, nil
	case x.IsDict() && y.IsDict() && x.AsDict().Len() == y.AsDict().Len():
		for _, key := range x.AsDict().Keys {
			other, ok := y.AsDict().Get(key)
			if same, err := equalItems(x.AsDict().Data[key], other, key); !ok || !same || err != nil {
				return false, err
			}
		}
		return true, nil
	case x.IsString() && y.IsString() && len(x.AsString()) == len(y.AsString()):
		return x.Equals(y), b.spend(int64(len(x.AsString())))
	case x.IsNumber() && y.IsNumber() && x.IsInt() != y.IsInt():
		return asFloat(x) == asFloat(y), nil
	}
	return x.Equals(y), nil
}

func (b *budget) in(x, container jinja.Value) (bool, error) {
	if _, err := b.charge(container); err != nil {
		return false, err
	}
	switch {
	case container.IsList():
		for _, item := range container.AsList().Items {
			if same, err := b.equal(item, x, 0); same || err != nil {
				return same, err
			}
		}
	case container.IsDict() && x.IsString():
		return container.AsDict().Has(x.AsString()), nil
	case container.IsString() && x.IsString():
		return strings.Contains(container.AsString(), x.AsString()), nil
	}
	return false, nil
}

// text returns what package jinja makes of v where it needs a string.
func (b *budget) text(v jinja.Value) (string, error) {
	switch {
	case v.IsString():
		return v.AsString(), nil
	case v.IsUndefined(), v.IsNone(), v.IsCallable():
		return "", nil
	}
	if _, err := b.walk(v); err != nil {
		return "", err
	}
	return v.String(), nil
}

// key turns a list or dict into the text under which package jinja would keep it.
func (b *budget) key(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if len(args) != 1 {
		return jinja.None(), errors.New("a key or index is one value")
	}
	if !args[0].IsList() && !args[0].IsDict() {
		return args[0], nil
	}
	text, err := b.text(args[0])
	return jinja.NewString(text), err
}

// add is a chain of "+", as lenient as package jinja's.
func (b *budget) add(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	x := args[0]
	for _, y := range args[1:] {
		var err error
		switch {
		case x.IsString() || y.IsString():
			left, leftErr := b.text(x)
			right, rightErr := b.text(y)
			x, err = jinja.NewString(left+right), cmp.Or(leftErr, rightErr, b.fits(int64(len(left)+len(right)), 0, 0))
		case x.IsList() && y.IsList():
			items := slices.Concat(x.AsList().Items, y.AsList().Items)
			x, err = jinja.NewList(items), b.fits(0, int64(len(items)), bytesPerItem)
		case x.IsFloat() || y.IsFloat():
			x = jinja.NewFloat(asFloat(asNumber(x)) + asFloat(asNumber(y)))
		default:
			x = jinja.NewInt(asNumber(x).AsInt() + asNumber(y).AsInt())
		}
		if err != nil {
			return jinja.None(), err
		}
	}
	return b.charge(x)
}

func asNumber(v jinja.Value) jinja.Value {
	switch {
	case v.IsNumber():
		return v
	case v.IsBool() && v.AsBool():
		return jinja.NewInt(1)
	}
	return jinja.NewInt(0)
}

// call takes a name for errors, a function and its arguments. It goes by the
// function's own name, because a template can keep a method in a variable.
func (b *budget) call(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	if !args[1].IsCallable() || isLongInteger(args[1]) {
		return jinja.None(), fmt.Errorf("%.40q is not callable", args[0].AsString())
	}
	f, args := args[1].AsCallable(), args[2:]
	var err error
	switch name := f.Name; {
	case name == "str.format", name == "str.replace":
		err = fmt.Errorf("%s cannot be called through a variable", name)
	case strings.HasPrefix(name, "str."), name == "dict.get", name == "dict.pop":
		_, err = b.walk(args[:min(len(args), 1)]...)
	case !strings.Contains(name, "."): // not a method, so perhaps a macro or the body of a call block
		b.depth++
		defer func() { b.depth-- }()
		err = b.step()
		if name == "joiner" && err == nil {
			_, err = b.walk(args...)
		}
	}
	if err != nil {
		return jinja.None(), err
	}
	result, err := f.Fn(args, kwargs)
	if err == nil && result.IsDict() && slices.Contains(templateGlobals, f.Name) {
		err = b.newDict(len(args) + len(kwargs))
	}
	return result, err
}

// callBlock is a call whose result package jinja writes out.
func (b *budget) callBlock(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	result, err := b.call(args, kwargs)
	if err == nil {
		_, err = b.walk(result)
	}
	return result, err
}

// filter takes a name, package jinja's filter of that name, its input and its arguments.
func (b *budget) filter(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	name, f, args := args[0].AsString(), args[1], args[2:]
	if !f.IsCallable() {
		return jinja.None(), fmt.Errorf("unknown filter %.40q", name)
	}
	var err error
	switch name {
	case "batch", "count", "d", "default", "dictsort", "first", "items", "last", "length", "list", "reverse", "safe":
		// These do not look into items.
	case "map":
		_, err = b.walk(kwargs["attribute"])
	case "reject", "rejectattr", "select", "selectattr":
		// Each item is compared with an argument, which ends no later than the argument does.
		var size int64
		if size, err = b.walk(args[1:]...); err == nil && args[0].IsList() {
			err = b.spend(size * int64(args[0].AsList().Len()))
		}
	default:
		_, err = b.walk(slices.AppendSeq(slices.Clone(args), maps.Values(kwargs))...)
	}
	if err != nil {
		return jinja.None(), err
	}
	result, err := f.AsCallable().Fn(args, kwargs)
	if err != nil {
		return jinja.None(), err
	}
	return b.charge(result)
}
