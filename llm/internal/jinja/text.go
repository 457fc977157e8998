package jinja

import (
	"sort"
	"strings"
	"unicode/utf8"
)

// Text is a string with marked ranges. A mark survives any operation that leaves its range whole.
type Text struct {
	String string
	Marks  []Range // in order, and apart
	markup bool    // it went through the safe filter, so plain text that is added to it gets escaped
}

// Range is a range of bytes.
type Range struct{ Start, End int }

func asText(v Value) (Text, bool) {
	if s, is := v.(string); is {
		return Text{String: s}, true
	}
	t, is := v.(Text)
	return t, is
}

// text returns an argument that must be a string.
func text(v Value) Text {
	t, is := asText(v)
	if !is {
		fail("%s where a string is expected", typeName(v))
	}
	return t
}

// value returns t in its smallest form.
func (t Text) value() Value {
	if len(t.Marks) == 0 && !t.markup {
		return t.String
	}
	return t
}

func (t Text) slice(start, end int) Text {
	part := Text{String: t.String[start:end], markup: t.markup}
	first := sort.Search(len(t.Marks), func(i int) bool { return t.Marks[i].Start >= start })
	for _, mark := range t.Marks[first:] {
		if mark.End > end {
			break
		}
		part.Marks = append(part.Marks, Range{mark.Start - start, mark.End - start})
	}
	return part
}

// offset returns where the character of an index starts, or the length of t.
func (t Text) offset(index int) int {
	at := 0
	for ; index > 0 && at < len(t.String); index-- {
		_, size := utf8.DecodeRuneInString(t.String[at:])
		at += size
	}
	return at
}

// A builder keeps a string of largePiece bytes by reference, and gathers smaller ones up to fullTail.
const largePiece, fullTail = 1 << 10, 32 << 10

// builder makes a text within a budget. It copies long strings once, when the size is known.
type builder struct {
	budget *budget
	pieces []string
	tail   []byte
	size   int
	marks  []Range
}

func (b *budget) newBuilder() *builder { return &builder{budget: b} }

func (b *builder) writeString(s string) {
	b.size += len(s)
	b.budget.fits(int64(b.size), 1)
	b.budget.spend(len(s))
	if len(s) >= largePiece || len(b.tail) >= fullTail {
		b.flush()
	}
	if len(s) >= largePiece {
		b.pieces = append(b.pieces, s)
	} else {
		b.tail = append(b.tail, s...)
	}
}

func (b *builder) flush() {
	if len(b.tail) > 0 {
		b.pieces = append(b.pieces, string(b.tail))
		b.tail = b.tail[:0]
	}
}

func (b *builder) write(t Text) {
	b.budget.spend(len(t.Marks) * bytesPerMark)
	for _, mark := range t.Marks {
		b.marks = append(b.marks, Range{b.size + mark.Start, b.size + mark.End})
	}
	b.writeString(t.String)
}

// writeWith passes each marked and unmarked range of t to write, and marks the output for the marked ones.
func (b *builder) writeWith(t Text, write func(string)) {
	b.budget.spend(len(t.Marks) * bytesPerMark)
	done := 0
	for _, mark := range t.Marks {
		write(t.String[done:mark.Start])
		start := b.size
		write(t.String[mark.Start:mark.End])
		b.marks = append(b.marks, Range{start, b.size})
		done = mark.End
	}
	write(t.String[done:])
}

// writeEscaped writes t, replacing each character for which escape returns a string.
func (b *builder) writeEscaped(t Text, escape func(rune) string) {
	b.writeWith(t, func(s string) {
		done := 0
		for at, r := range s {
			if escaped := escape(r); escaped != "" {
				b.writeString(s[done:at])
				b.writeString(escaped)
				done = at + utf8.RuneLen(r)
			}
		}
		b.writeString(s[done:])
	})
}

func (b *builder) text() Text {
	if len(b.pieces) == 0 {
		return Text{String: string(b.tail), Marks: b.marks}
	}
	b.flush()
	return Text{String: strings.Join(b.pieces, ""), Marks: b.marks}
}

// like returns the built text, as markup if original is markup.
func (b *builder) like(original Text) Value {
	t := b.text()
	t.markup = original.markup
	return t.value()
}

var htmlEscapes = map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': "&#34;", '\'': "&#39;"}

// escape returns t as markup.
func (b *budget) escape(t Text) Text {
	if t.markup {
		return t
	}
	out := b.newBuilder()
	out.writeEscaped(t, func(r rune) string { return htmlEscapes[r] })
	t = out.text()
	t.markup = true
	return t
}

// partOf prepares part for insertion into whole: it is escaped if whole is markup.
func (b *budget) partOf(whole, part Text) Text {
	if whole.markup {
		return b.escape(part)
	}
	return part
}
