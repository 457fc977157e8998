package jinja

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// braceField matches a doubled brace, a field or a stray brace.
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[{}]`)
	percentField = regexp.MustCompile(`(?s)%.?`)
)

// fill returns t with each match of field replaced.
func (b *budget) fill(t Text, field *regexp.Regexp, replacement func(field string) Text) Value {
	out := b.newBuilder()
	for at := 0; ; {
		found := field.FindStringIndex(t.String[at:])
		if found == nil {
			out.write(t.slice(at, len(t.String)))
			return out.like(t)
		}
		b.spend(bytesPerItem)
		out.write(t.slice(at, at+found[0]))
		out.write(b.partOf(t, replacement(t.String[at+found[0]:at+found[1]])))
		at += found[1]
	}
}

// format is str.format with fields such as {}, {0} and {name}.
func format(s *state, x Value, a arguments) Value {
	automatic := 0
	return s.fill(text(x), braceField, func(field string) Text {
		name := strings.Trim(field, "{}")
		switch field {
		case "{{", "}}":
			return Text{String: field[:1]}
		case "{}":
			name = strconv.Itoa(automatic)
			automatic++
		}
		for _, k := range a.keywords {
			if k.name == name {
				return s.str(k.value)
			}
		}
		i, err := strconv.ParseUint(name, 10, 16)
		if err != nil || int(i) >= len(a.positional) {
			fail("format has no value for %.40q, and takes only {}, {0} and {name}", field)
		}
		return s.str(a.positional[i])
	})
}

// percentFormat is the % operator of a string, with the fields %s, %r and %d.
func (b *budget) percentFormat(t Text, operand Value) Value {
	values := []Value{operand}
	if l, is := operand.(*List); is && l.kind == tuple {
		values = l.Items
	}
	result := b.fill(t, percentField, func(field string) Text {
		if field == "%%" {
			return Text{String: "%"}
		}
		if len(values) == 0 {
			fail("%% has no value for %q", field)
		}
		v := values[0]
		values = values[1:]
		switch n, isInt := asInt(v); {
		case field == "%s":
			return b.str(v)
		case field == "%d" && isInt:
			return b.str(n)
		case field != "%r":
			fail("%% takes only %%s, %%r and, for an integer, %%d")
		}
		return b.repr(v)
	})
	if len(values) > 0 {
		fail("%% has more values than fields")
	}
	return result
}
