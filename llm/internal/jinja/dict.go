package jinja

import (
	"math"
	"slices"
)

// maxUnindexed is the size up to which a dict is searched in order. A map for each
// message and schema would take four times the memory.
const maxUnindexed = 16

// Dict is a mapping that keeps its keys in order. Its zero value is empty.
type Dict struct {
	entries []entry
	index   map[Value]int // by plainKey; nil while the dict is small
}

type entry struct{ key, value Value }

// NewDict returns an empty dict with room for a number of keys.
func NewDict(room int) *Dict { return &Dict{entries: make([]entry, 0, room)} }

// plainKey returns the one comparable form of all keys that are equal.
func plainKey(key Value) Value {
	switch k := key.(type) {
	case nil, string, int64, LongInt:
		return key
	case undefined:
		return undefined{}
	case Text:
		return k.String
	case bool, float64:
		if f, _ := asFloat(k); f == math.Trunc(f) && math.Abs(f) < 1<<62 {
			return int64(f)
		}
		return key
	}
	fail("%s cannot be a key", typeName(key))
	return nil
}

func (d *Dict) find(key Value) int {
	key = plainKey(key)
	if d.index == nil {
		return slices.IndexFunc(d.entries, func(e entry) bool { return plainKey(e.key) == key })
	}
	if i, ok := d.index[key]; ok {
		return i
	}
	return -1
}

// Get returns the value of a key, which is a string or a number.
func (d *Dict) Get(key Value) (Value, bool) {
	if i := d.find(key); i >= 0 {
		return d.entries[i].value, true
	}
	return nil, false
}

// Set adds a key, which is a string or a number, or replaces its value.
func (d *Dict) Set(key, value Value) {
	if i := d.find(key); i >= 0 {
		d.entries[i].value = value
		return
	}
	d.entries = append(d.entries, entry{key, value})
	if d.index != nil {
		d.index[plainKey(key)] = len(d.entries) - 1
	} else {
		d.reindex()
	}
}

func (d *Dict) remove(i int) {
	d.entries = slices.Delete(d.entries, i, i+1)
	d.reindex()
}

func (d *Dict) reindex() {
	d.index = nil
	if len(d.entries) > maxUnindexed {
		d.index = make(map[Value]int, len(d.entries))
		for i, e := range d.entries {
			d.index[plainKey(e.key)] = i
		}
	}
}

// view lists one value for each entry of a dict.
func (b *budget) view(d *Dict, item func(entry) Value) *List {
	b.allowItems(len(d.entries))
	items := make([]Value, len(d.entries))
	for i, e := range d.entries {
		items[i] = item(e)
	}
	return &List{Items: items}
}

func (b *budget) pairs(d *Dict) *List {
	b.spend(len(d.entries) * bytesPerEntry)
	return b.view(d, func(e entry) Value { return newTuple(e.key, e.value) })
}

// update sets what the arguments of dict() stand for: a mapping or pairs, and then keywords.
func (b *budget) update(d *Dict, a arguments) {
	if len(a.positional) > 1 {
		fail("a mapping is made from one value and keywords")
	}
	for _, from := range a.positional {
		if other, is := from.(*Dict); is {
			from = b.pairs(other)
		}
		for _, pair := range b.items(defined(from)) {
			parts := b.unpack(pair, 2)
			b.spend(bytesPerEntry)
			d.Set(parts[0], parts[1])
		}
	}
	b.spend((1 + len(a.keywords)) * bytesPerEntry)
	for _, k := range a.keywords {
		d.Set(k.name, k.value)
	}
}

func (b *budget) unpack(v Value, n int) []Value {
	items := b.items(v)
	if len(items) != n {
		fail("%d values cannot be unpacked into %d", len(items), n)
	}
	return items
}
