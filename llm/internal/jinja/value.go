package jinja

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// Value is nil for None, a bool, int64, float64, [LongInt], string, [Text], *[List] or *[Dict],
// or one of the kinds that only a template can make.
type Value = any

// LongInt is the digits of an integer beyond 64 bits, such as the maximum in the schema
// of a uint64. It can be compared and written out, but not computed with.
type LongInt string

// undefined is the value of a name, attribute or item that does not exist.
type undefined struct{ name string }

// function is anything that can be called.
type function func(s *state, a arguments) Value

// namespace is an object whose attributes a template can set.
type namespace struct{ attributes Dict }

// List is a list, or another of Python's iterables.
type List struct {
	Items []Value
	kind  listKind
}

type listKind int

const (
	plainList listKind = iota
	tuple
	numberRange
	dictView  // of keys, values or items
	generator // always true, and empty once it has been read
)

func (l *List) hasIndexes() bool { return l.kind != dictView && l.kind != generator }

func newTuple(items ...Value) *List { return &List{items, tuple} }

func isUndefined(v Value) bool {
	_, is := v.(undefined)
	return is
}

// defined returns v, and fails if v is undefined.
func defined(v Value) Value {
	if u, is := v.(undefined); is {
		fail("%.40q is undefined", u.name)
	}
	return v
}

func truth(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case Text:
		return v.String != ""
	case *List:
		return len(v.Items) > 0 || v.kind == generator
	case *Dict:
		return len(v.entries) > 0
	}
	return true
}

// typeName names a value's kind for errors.
func typeName(v Value) string {
	switch v := v.(type) {
	case nil:
		return "None"
	case undefined:
		return "the undefined " + strconv.Quote(v.name)
	case bool:
		return "a boolean"
	case int64:
		return "an integer"
	case LongInt:
		return "an integer beyond 64 bits"
	case float64:
		return "a float"
	case string, Text:
		return "a string"
	case *List:
		return "a list"
	case *Dict:
		return "a mapping"
	case function:
		return "a function"
	}
	return "an object"
}

// asInt returns v as an integer. Booleans count, as in Python.
func asInt(v Value) (int64, bool) {
	if b, is := v.(bool); is {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, is := v.(int64)
	return n, is
}

func asFloat(v Value) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case LongInt:
		f, _ := strconv.ParseFloat(string(v), 64) // out of range is infinite
		return f, true
	}
	n, is := asInt(v)
	return float64(n), is
}

// integer returns an argument that must be an integer, limited to what an int holds everywhere.
func integer(v Value) int {
	n, is := asInt(v)
	if !is {
		fail("%s where an integer is expected", typeName(v))
	}
	return int(min(max(n, -math.MaxInt32), math.MaxInt32))
}

func length(v Value) int {
	switch v := v.(type) {
	case undefined:
		return 0
	case *List:
		return len(v.Items)
	case *Dict:
		return len(v.entries)
	}
	t, is := asText(v)
	if !is {
		fail("%s has no length", typeName(v))
	}
	return utf8.RuneCountInString(t.String)
}

// items returns what a loop over v visits. The caller must not change the slice.
func (b *budget) items(v Value) []Value {
	switch v := v.(type) {
	case undefined:
		return nil
	case *List:
		items := v.Items
		if v.kind == generator {
			v.Items = nil
		}
		return items
	case *Dict:
		return b.view(v, func(e entry) Value { return e.key }).Items
	}
	t, is := asText(v)
	if !is {
		fail("%s is not iterable", typeName(v))
	}
	n := utf8.RuneCountInString(t.String)
	b.allowItems(n)
	items := make([]Value, 0, n)
	for at, r := range t.String {
		items = append(items, t.String[at:at+utf8.RuneLen(r)])
	}
	return items
}
