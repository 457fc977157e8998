package tokenizer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"
)

// itemsOf returns what a loop over v visits.
func itemsOf(v jinja.Value) []jinja.Value {
	var texts []string
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsDict():
		texts = v.AsDict().Keys
	case v.IsString():
		texts = strings.Split(v.AsString(), "")
	}
	items := make([]jinja.Value, len(texts))
	for i, text := range texts {
		items[i] = jinja.NewString(text)
	}
	return items
}

// dictView returns a method such as items, which lists one thing for each key. In
// package jinja a key hides the method of its name, and JSON schemas have "items".
func (b *budget) dictView(item func(key, value jinja.Value) jinja.Value) templateFunction {
	return func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		if !args[0].IsDict() {
			return jinja.None(), errors.New("only a mapping has keys, values and items")
		}
		items := itemsOf(args[0])
		for i, key := range items {
			items[i] = item(key, args[0].AsDict().Data[key.AsString()])
		}
		return b.charge(jinja.NewList(items))
	}
}

func (b *budget) dictGet(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if !args[0].IsDict() || len(args) < 2 {
		return jinja.None(), errors.New("get takes a mapping and a key")
	}
	if _, err := b.walk(args[1]); err != nil {
		return jinja.None(), err
	}
	key := args[1].String() // package jinja keeps other keys as their text
	if args[1].IsString() {
		key = args[1].AsString()
	}
	if value, ok := args[0].AsDict().Get(key); ok {
		return value, nil
	}
	return append(args, jinja.None())[2], nil
}

// slice is x[start:stop:step]. Package jinja's own takes time and memory by the
// bounds, however short x is.
func (b *budget) slice(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	x, bounds := args[0], append(args[1:], jinja.None())[:3]
	for _, bound := range bounds {
		if !bound.IsInt() && !bound.IsNone() {
			return jinja.None(), errors.New("the bounds of a slice are integers")
		}
	}
	switch {
	case bounds[2].IsInt() && bounds[2].AsInt() == 0:
		return jinja.None(), errors.New("a slice has a step of 0")
	case x.IsList():
		return b.charge(jinja.NewList(sliceOf(x.AsList().Items, bounds)))
	case x.IsString():
		if _, err := b.charge(x); err != nil {
			return jinja.None(), err
		}
		return jinja.NewString(string(sliceOf([]rune(x.AsString()), bounds))), nil
	}
	return jinja.Undefined(), nil
}

func sliceOf[T any](items []T, bounds []jinja.Value) []T {
	n, step := int64(len(items)), int64(1)
	if bounds[2].IsInt() {
		step = min(max(bounds[2].AsInt(), -n-1), n+1)
	}
	ends := [2]int64{0, n}
	if step < 0 {
		ends = [2]int64{n - 1, -1}
	}
	lowest, highest := min(ends[0], ends[1]), max(ends[0], ends[1])
	for i, bound := range bounds[:2] {
		if bound.IsInt() {
			at := bound.AsInt()
			if at < 0 {
				at += n
			}
			ends[i] = min(max(at, lowest), highest)
		}
	}
	var out []T
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		out = append(out, items[i])
	}
	return out
}

// integers is range.
func (b *budget) integers(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1}
	for i, arg := range args {
		if !arg.IsInt() || i >= len(bounds) {
			return jinja.None(), errors.New("range takes one to three integers")
		}
		bounds[i] = arg.AsInt()
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	if len(args) == 1 {
		start, stop = 0, start
	}
	if step == 0 {
		return jinja.None(), errors.New("range has a step of 0")
	}
	var items []jinja.Value
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRangeLength {
			return jinja.None(), fmt.Errorf("range is longer than %d", maxRangeLength)
		}
		items = append(items, jinja.NewInt(i))
	}
	return b.charge(jinja.NewList(items))
}
