package jinja

import (
	"slices"
	"strings"
)

func lengthOf(_ *state, x Value, _ []Value) Value { return int64(length(x)) }

// copyItems returns the items of x in a slice that the caller may change.
func (b *budget) copyItems(x Value) []Value {
	items := b.items(x)
	b.allowItems(len(items))
	return slices.Clone(items)
}

func toList(s *state, x Value, _ []Value) Value { return &List{Items: s.copyItems(x)} }

func first(s *state, x Value, _ []Value) Value {
	if isText(s, x) {
		return s.item(x, int64(0))
	}
	items := s.items(x)
	if len(items) == 0 {
		return undefined{"first"}
	}
	if l, is := x.(*List); is && l.kind == generator {
		l.Items = items[1:]
	}
	return items[0]
}

func last(s *state, x Value, _ []Value) Value {
	if isText(s, x) {
		return s.item(x, int64(-1))
	}
	items := s.items(x)
	if len(items) == 0 {
		return undefined{"last"}
	}
	return items[len(items)-1]
}

func reverse(s *state, x Value, _ []Value) Value {
	if isText(s, x) {
		return s.slice(x, nil, nil, int64(-1))
	}
	reversed := &List{s.copyItems(x), generator}
	slices.Reverse(reversed.Items)
	if l, is := x.(*List); is && l.kind == generator {
		reversed.kind = plainList
	}
	return reversed
}

func mapping(x Value) *Dict {
	d, is := x.(*Dict)
	if !is {
		fail("%s where a mapping is expected", typeName(x))
	}
	return d
}

func itemPairs(s *state, x Value, _ []Value) Value {
	if isUndefined(x) {
		return &List{kind: generator}
	}
	return &List{s.pairs(mapping(x)).Items, generator}
}

// attributes returns the attribute at a path of each of x's items, or the items if the path is nil.
func (s *state) attributes(x, path Value) []Value {
	items := s.copyItems(x)
	for i, item := range items {
		items[i] = s.follow(item, path)
	}
	return items
}

func joinItems(s *state, x Value, a []Value) Value {
	return s.join(s.attributes(x, a[1]), s.str(or(a[0], ""))).value()
}

func sumItems(s *state, x Value, a []Value) Value {
	return s.sum(append([]Value{or(a[1], int64(0))}, s.attributes(x, a[0])...))
}

func batch(s *state, x Value, a []Value) Value {
	size := integer(a[0])
	batches := &List{kind: generator}
	if size < 1 {
		fail("a batch has at least one item")
	}
	for items := range slices.Chunk(s.copyItems(x), size) {
		s.spend(bytesPerEntry)
		if a[1] != nil {
			s.allowItems(size)
			items = append(items, slices.Repeat([]Value{a[1]}, size-len(items))...)
		}
		batches.Items = append(batches.Items, &List{Items: items})
	}
	return batches
}

// sortKey returns what an item is ordered by.
func (s *state) sortKey(item, path, caseSensitive Value) Value {
	key := s.follow(item, path)
	if t, is := asText(key); is && !truth(caseSensitive) {
		s.spend(len(t.String))
		return lower(t.String)
	}
	return key
}

func (s *state) sorted(items []Value, descending bool, key func(item Value) Value) *List {
	s.spend(len(items) * bytesPerEntry)
	keyed := make([]entry, len(items))
	for i, item := range items {
		keyed[i] = entry{key(item), item}
	}
	slices.SortStableFunc(keyed, func(a, b entry) int {
		if descending {
			a, b = b, a
		}
		return s.compare(a.key, b.key, 0)
	})
	return s.view(&Dict{entries: keyed}, func(e entry) Value { return e.value })
}

func sortItems(s *state, x Value, a []Value) Value {
	paths := []Value{a[2]}
	if t, is := asText(a[2]); is && strings.Contains(t.String, ",") {
		paths = s.items(split(s, t, []Value{",", nil}))
	}
	return s.sorted(s.items(x), truth(a[0]), func(item Value) Value {
		s.allowItems(len(paths))
		keys := new(List)
		for _, path := range paths {
			keys.Items = append(keys.Items, s.sortKey(item, path, a[1]))
		}
		return keys
	})
}

func sortDict(s *state, x Value, a []Value) Value {
	by := slices.Index([]string{"key", "value"}, text(or(a[1], "key")).String)
	if by < 0 {
		fail("dictsort sorts by key or by value")
	}
	key := func(pair Value) Value { return s.sortKey(pair, int64(by), a[0]) }
	return s.sorted(s.pairs(mapping(x)).Items, truth(a[2]), key)
}

func unique(s *state, x Value, a []Value) Value {
	var seen Dict
	for _, item := range s.items(x) {
		s.spend(bytesPerEntry)
		if key := s.sortKey(item, a[1], a[0]); seen.find(key) < 0 {
			seen.Set(key, item)
		}
	}
	return &List{s.view(&seen, func(e entry) Value { return e.value }).Items, generator}
}

// extreme returns the min filter for a sign of -1, and max for 1.
func extreme(sign int) func(*state, Value, []Value) Value {
	return func(s *state, x Value, a []Value) Value {
		best := entry{value: undefined{"extreme"}}
		for i, item := range s.items(x) {
			if key := s.sortKey(item, a[1], a[0]); i == 0 || sign*s.compare(key, best.key, 0) > 0 {
				best = entry{key, item}
			}
		}
		return best.value
	}
}
