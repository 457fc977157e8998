package jinja

import (
	"cmp"
	"slices"
	"strings"
)

// comparisons are the operators that give a boolean, and can be chained.
var comparisons = map[string]func(b *budget, x, y Value) bool{
	"==":     func(b *budget, x, y Value) bool { return b.equal(x, y, 0) },
	"!=":     func(b *budget, x, y Value) bool { return !b.equal(x, y, 0) },
	"<":      func(b *budget, x, y Value) bool { return b.compare(x, y, 0) < 0 },
	"<=":     func(b *budget, x, y Value) bool { return b.compare(x, y, 0) <= 0 },
	">":      func(b *budget, x, y Value) bool { return b.compare(x, y, 0) > 0 },
	">=":     func(b *budget, x, y Value) bool { return b.compare(x, y, 0) >= 0 },
	"in":     (*budget).in,
	"not in": func(b *budget, x, y Value) bool { return !b.in(x, y) },
}

// equal counts work only up to the first difference, so that "messages != []" in a loop stays cheap.
func (b *budget) equal(x, y Value, depth int) bool {
	checkDepth(depth)
	b.checkTime()
	equalItems := func(x, y Value) bool {
		b.spend(bytesPerItem)
		return b.equal(x, y, depth+1)
	}
	switch x := x.(type) {
	case undefined:
		return isUndefined(y)
	case string, Text:
		left := text(x).String
		right, is := asText(y)
		if !is || len(left) != len(right.String) {
			return false
		}
		b.spend(len(left))
		return left == right.String
	case *List:
		y, is := y.(*List)
		return is && (x == y || x.kind == y.kind && slices.EqualFunc(x.Items, y.Items, equalItems))
	case *Dict:
		y, is := y.(*Dict)
		return is && (x == y || len(x.entries) == len(y.entries) && !slices.ContainsFunc(x.entries, func(e entry) bool {
			other, found := y.Get(e.key)
			return !found || !equalItems(e.value, other)
		}))
	}
	if order, numbers := compareNumbers(x, y); numbers {
		return order == 0
	}
	return identical(x, y)
}

// identical is Python's "is". Strings and numbers of one type are identical if they are equal.
func identical(x, y Value) bool {
	switch x := x.(type) {
	case function, undefined:
		return false
	case string, Text:
		other, is := asText(y)
		return is && other.String == text(x).String
	}
	return x == y
}

func compareNumbers(x, y Value) (order int, ok bool) {
	m, xIsInt := asInt(x)
	n, yIsInt := asInt(y)
	if xIsInt && yIsInt {
		return cmp.Compare(m, n), true
	}
	f, xIsNumber := asFloat(x)
	g, yIsNumber := asFloat(y)
	return cmp.Compare(f, g), xIsNumber && yIsNumber
}

func (b *budget) compare(x, y Value, depth int) int {
	checkDepth(depth)
	b.spend(bytesPerItem)
	if order, numbers := compareNumbers(x, y); numbers {
		return order
	}
	left, xIsText := asText(x)
	if right, is := asText(y); is && xIsText {
		b.spend(min(len(left.String), len(right.String)))
		return strings.Compare(left.String, right.String)
	}
	first, xIsList := x.(*List)
	second, yIsList := y.(*List)
	if !xIsList || !yIsList || first.kind != second.kind {
		fail("%s and %s cannot be ordered", typeName(x), typeName(y))
	}
	return slices.CompareFunc(first.Items, second.Items, func(x, y Value) int {
		b.spend(bytesPerItem)
		if b.equal(x, y, depth+1) {
			return 0
		}
		return b.compare(x, y, depth+1)
	})
}

func (b *budget) in(x, container Value) bool {
	b.checkTime()
	switch c := container.(type) {
	case *Dict:
		return c.find(x) >= 0
	case string, Text:
		b.spend(len(text(c).String))
		return strings.Contains(text(c).String, text(x).String)
	}
	return b.indexOf(b.items(container), x) >= 0
}

func (b *budget) indexOf(items []Value, x Value) int {
	return slices.IndexFunc(items, func(item Value) bool {
		b.spend(bytesPerItem)
		return b.equal(item, x, 0)
	})
}
