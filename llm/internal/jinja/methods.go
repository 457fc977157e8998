package jinja

import (
	"slices"
	"strings"
)

// Every method of Python's types is listed, even if unsupported: x.name finds a method before a
// key, and a method is truthy.
var (
	dictMethods = withUnsupported("fromkeys", "clear popitem setdefault", map[string]builtin{
		"items":  taking("", dictItems),
		"keys":   taking("", func(s *state, x Value, _ []Value) Value { return &List{s.items(x), dictView} }),
		"values": taking("", dictValues),
		"get":    taking("key default", dictGet),
		"copy":   taking("", dictCopy),
		"pop":    variadic(dictPop).inPlace(),
		"update": variadic(dictUpdate).inPlace(),
	})
	listMethods = withUnsupported("", "clear remove reverse sort", map[string]builtin{
		"copy":   taking("", toList),
		"count":  taking("value", listCount),
		"index":  taking("value", listIndex),
		"append": taking("object", listAppend).inPlace(),
		"extend": taking("iterable", listExtend).inPlace(),
		"insert": taking("index object", listInsert).inPlace(),
		"pop":    taking("index", listPop).inPlace(),
	})
)

// withUnsupported adds methods that fail when called: some that only read, and some that would change their value.
func withUnsupported(reading, changing string, methods map[string]builtin) map[string]builtin {
	unsupported := builtin{apply: func(_ *state, name string, _ Value, _ arguments) Value {
		fail("the method %s is not supported", name)
		return nil
	}}
	for name := range strings.FieldsSeq(reading) {
		methods[name] = unsupported
	}
	for name := range strings.FieldsSeq(changing) {
		methods[name] = unsupported.inPlace()
	}
	return methods
}

func methodOf(x Value, name string) (m builtin, found bool) {
	switch x.(type) {
	case string, Text:
		m, found = stringMethods[name]
	case *Dict:
		m, found = dictMethods[name]
	case *List:
		m, found = listMethods[name]
	}
	return m, found
}

func dictCopy(s *state, x Value, _ []Value) Value {
	return makeDict(s, arguments{positional: []Value{x}})
}

func dictItems(s *state, x Value, _ []Value) Value { return &List{s.pairs(mapping(x)).Items, dictView} }

func dictValues(s *state, x Value, _ []Value) Value {
	return &List{s.view(mapping(x), func(e entry) Value { return e.value }).Items, dictView}
}

func dictGet(_ *state, x Value, a []Value) Value {
	if v, found := mapping(x).Get(a[0]); found {
		return v
	}
	return a[1]
}

func dictPop(s *state, x Value, a arguments) Value {
	d := mapping(x)
	given := a.bind("pop", []string{"key", "default"}, undefined{"key"})
	i := d.find(given[0])
	if i < 0 {
		return defined(given[1])
	}
	s.spend(len(d.entries) * bytesPerEntry)
	v := d.entries[i].value
	d.remove(i)
	return v
}

func dictUpdate(s *state, x Value, a arguments) Value {
	s.update(mapping(x), a)
	return nil
}

func listCount(s *state, x Value, a []Value) Value {
	var count int64
	for _, item := range s.copyItems(x) {
		if s.equal(item, a[0], 0) {
			count++
		}
	}
	return count
}

func listIndex(s *state, x Value, a []Value) Value {
	i := s.indexOf(s.items(x), a[0])
	if i < 0 {
		fail("the value is not in the list")
	}
	return int64(i)
}

func listAppend(s *state, x Value, a []Value) Value {
	return listExtend(s, x, []Value{newTuple(a[0])})
}

func listExtend(s *state, x Value, a []Value) Value {
	l := x.(*List)
	more := s.copyItems(a[0])
	s.fits(int64(len(l.Items)+len(more)), bytesPerItem)
	l.Items = append(l.Items, more...)
	return nil
}

func listInsert(s *state, x Value, a []Value) Value {
	l := x.(*List)
	at, _ := sliceBounds(len(l.Items), a[0], nil, 1)
	s.allowItems(len(l.Items) + 1)
	l.Items = slices.Concat(l.Items[:at], a[1:], l.Items[at:]) // a copy, since a loop may be reading the list
	return nil
}

func listPop(s *state, x Value, a []Value) Value {
	l := x.(*List)
	i, inside := position(int64(integer(or(a[0], int64(-1)))), len(l.Items))
	if !inside {
		fail("pop has an index out of range")
	}
	v := l.Items[i]
	s.allowItems(len(l.Items))
	l.Items = slices.Concat(l.Items[:i], l.Items[i+1:])
	return v
}
