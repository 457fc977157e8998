package jinja

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// attribute is x.name: a method if x has one of that name, or else its item.
func (s *state) attribute(x Value, name string) Value {
	switch x := defined(x).(type) {
	case *loop:
		return x.attribute(name)
	case *namespace:
		return x.attributes.lookUp(name, name)
	}
	switch m, found := methodOf(x, name); {
	case m.changes:
		return undefined{name} // as in Jinja's sandbox; a direct call does not come here
	case found:
		return m.boundTo(x, name)
	}
	if d, is := x.(*Dict); is {
		return d.lookUp(name, name)
	}
	return undefined{name}
}

func (d *Dict) lookUp(key Value, name string) Value {
	if v, found := d.Get(key); found {
		return v
	}
	return undefined{name}
}

// item is x[key]: the item if x has it, or else its attribute.
func (s *state) item(x, key Value) Value {
	s.checkTime()
	index, isIndex := asInt(key)
	switch x := defined(x).(type) {
	case *Dict:
		if v, found := x.Get(key); found {
			return v
		}
	case *List:
		if i, inside := position(index, len(x.Items)); isIndex && inside && x.hasIndexes() {
			return x.Items[i]
		}
	case string, Text:
		if i, inside := position(index, length(x)); isIndex && inside {
			return s.slice(x, int64(i), int64(i+1), nil)
		}
	}
	if name, is := asText(key); is {
		return s.attribute(x, name.String)
	}
	return undefined{"item"}
}

// position resolves an index that may count from the end.
func position(index int64, length int) (_ int, inside bool) {
	if index < 0 {
		index += int64(length)
	}
	return int(index), 0 <= index && index < int64(length)
}

// follow returns the item that a filter's attribute argument names, such as "function.name".
func (s *state) follow(x, path Value) Value {
	names, is := asText(path)
	switch {
	case path == nil:
		return x
	case !is:
		return s.item(x, path)
	}
	for name := range strings.SplitSeq(names.String, ".") {
		if index, ok := parseInt(name, 10); ok && index >= 0 {
			x = s.item(x, index)
		} else {
			x = s.item(x, name)
		}
	}
	return x
}

// slice is x[start:stop:step], where a bound that is left out is nil.
func (b *budget) slice(x, start, stop, step Value) Value {
	stride := 1
	if step != nil {
		stride = integer(step)
	}
	if stride == 0 {
		fail("a slice has a step of 0")
	}
	if l, is := x.(*List); is {
		from, to := sliceBounds(len(l.Items), start, stop, stride)
		items := pick(l.Items, from, to, stride)
		b.allowItems(len(items))
		return &List{items, l.kind}
	}
	t := text(x)
	b.spend(len(t.String))
	from, to := sliceBounds(utf8.RuneCountInString(t.String), start, stop, stride)
	if stride == 1 {
		return t.slice(t.offset(from), t.offset(max(from, to))).value()
	}
	return Text{String: string(pick([]rune(t.String), from, to, stride)), markup: t.markup}.value()
}

func sliceBounds(length int, start, stop Value, stride int) (from, to int) {
	lowest, highest := 0, length
	if stride < 0 {
		lowest, highest = -1, length-1
	}
	resolve := func(bound Value, absent int) int {
		if bound == nil {
			return absent
		}
		at := integer(bound)
		if at < 0 {
			at += length
		}
		return min(max(at, lowest), highest)
	}
	if stride < 0 {
		return resolve(start, highest), resolve(stop, lowest)
	}
	return resolve(start, lowest), resolve(stop, highest)
}

func pick[T any](items []T, from, to, stride int) []T {
	stride = min(max(stride, -len(items)-1), len(items)+1)
	picked := slices.Grow([]T(nil), max((to-from)/stride+1, 0))
	for i := from; stride > 0 && i < to || stride < 0 && i > to; i += stride {
		picked = append(picked, items[i])
	}
	return picked
}
