package grammar

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// Range is the characters from Low to High.
type Range struct{ Low, High rune }

// Escapes says how ASCII characters are written where they do not stand for themselves, as in a
// JSON string. A nil *Escapes has none.
type Escapes [utf8.RuneSelf]string

// Apply returns text as it is written.
func (e *Escapes) Apply(text string) string {
	written := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if e.has(rune(c)) {
			written = append(written, e[c]...)
		} else {
			written = append(written, c)
		}
	}
	return string(written)
}

func (e *Escapes) has(c rune) bool { return e != nil && c < utf8.RuneSelf && e[c] != "" }

type classKey struct {
	ranges  string
	escapes *Escapes
}

// AnyCharacter matches one character.
func (b *Builder) AnyCharacter(escapes *Escapes) *Expr {
	return b.Class([]Range{{0, unicode.MaxRune}}, escapes)
}

// AnyText matches any number of characters. Subtracting it leaves nothing.
func (b *Builder) AnyText(escapes *Escapes) *Expr {
	e := b.Repeat(b.AnyCharacter(escapes), 0, Unbounded)
	e.anyText = true
	return e
}

// Class matches one character from the ranges, in UTF-8.
func (b *Builder) Class(ranges []Range, escapes *Escapes) *Expr {
	b.Spend(len(ranges))
	var spelled []byte
	for _, r := range ranges {
		for _, c := range [...]rune{r.Low, r.High} {
			spelled = append(spelled, byte(c>>16), byte(c>>8), byte(c))
		}
	}
	key := classKey{string(spelled), escapes}
	if b.classes[key] == nil {
		b.allocate(len(spelled))
		b.classes[key] = b.Group(b.class(ranges, escapes))
	}
	return b.classes[key]
}

func (b *Builder) class(ranges []Range, escapes *Escapes) *Expr {
	var parts []*Expr
	for _, r := range ranges {
		low := r.Low
		for c := r.Low; c <= min(r.High, utf8.RuneSelf-1); c++ {
			if escapes.has(c) {
				parts = append(b.appendUTF8(parts, low, c-1), b.Literal(escapes[c]))
				low = c + 1
			}
		}
		parts = b.appendUTF8(parts, low, r.High)
	}
	return b.Choice(parts...)
}

// appendUTF8 appends sequences of byte ranges that together spell the characters from low to high.
func (b *Builder) appendUTF8(parts []*Expr, low, high rune) []*Expr {
	const firstSurrogate, lastSurrogate = 0xd800, 0xdfff
	if low > high || low >= firstSurrogate && high <= lastSurrogate {
		return parts
	}
	splitAfter := func(c rune) []*Expr { return b.appendUTF8(b.appendUTF8(parts, low, c), c+1, high) }
	for _, last := range [...]rune{0x7f, 0x7ff, firstSurrogate - 1, lastSurrogate, 0xffff} {
		if low <= last && last < high {
			return splitAfter(last)
		}
	}
	// Where the two ends differ in one byte, the range must cover every value of the bytes after it.
	for continuations := 1; continuations < utf8.RuneLen(low); continuations++ {
		tail := rune(1)<<(6*continuations) - 1
		switch {
		case low&^tail == high&^tail:
		case low&tail != 0:
			return splitAfter(low | tail)
		case high&tail != tail:
			return splitAfter(high&^tail - 1)
		}
	}
	first, last := string(low), string(high)
	sequence := Empty
	for i := len(first) - 1; i >= 0; i-- {
		sequence = b.concat(b.byteRange(first[i], last[i]), sequence)
	}
	return append(parts, sequence)
}

// complement returns the characters that are in none of the ranges.
func complement(ranges []Range) (others []Range) {
	next := rune(0)
	byLow := func(x, y Range) int { return cmp.Compare(x.Low, y.Low) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), byLow) {
		if r.Low > next {
			others = append(others, Range{next, r.Low - 1})
		}
		next = max(next, r.High+1)
	}
	if next <= unicode.MaxRune {
		others = append(others, Range{next, unicode.MaxRune})
	}
	return others
}

// specialQuote stands before and after the text of a special token. UTF-8 has no such byte, so a
// special token is allowed only where a grammar has a [Builder.Marker] for it.
const specialQuote = "\xff"

// Marker matches a piece of markup, as ordinary text or as the special token with that text.
func (b *Builder) Marker(text string) *Expr {
	return b.Choice(b.Literal(text), b.Literal(specialQuote+text+specialQuote))
}

// TextWithout matches any text that contains none of the markers.
func (b *Builder) TextWithout(markers ...string) *Expr {
	literals := make([]*Expr, len(markers))
	for i, marker := range markers {
		literals[i] = b.Literal(marker)
	}
	anyBytes := b.Repeat(b.byteRange(0, 0xff), 0, Unbounded)
	return b.Subtract(b.AnyText(nil), b.Sequence(anyBytes, b.Choice(literals...), b.AnyText(nil)))
}
