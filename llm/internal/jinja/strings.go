package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

const unsupportedStringMethods = "casefold center encode expandtabs format_map isascii isidentifier isnumeric " +
	"isprintable istitle ljust maketrans partition rjust rpartition swapcase translate zfill"

var stringMethods = withUnsupported(unsupportedStringMethods, "", map[string]builtin{
	"strip":        stripping(true, true),
	"lstrip":       stripping(true, false),
	"rstrip":       stripping(false, true),
	"removeprefix": taking("prefix", removePrefix),
	"removesuffix": taking("suffix", removeSuffix),
	"split":        taking("sep maxsplit", split),
	"rsplit":       taking("sep maxsplit", splitFromEnd),
	"splitlines":   taking("", splitLines),
	"join":         taking("iterable", joinStrings),
	"replace":      taking("old new count", replace),
	"format":       variadic(format),

	"lower":      converting(lower),
	"upper":      converting(upper),
	"capitalize": converting(capitalize),
	"title":      converting(title),

	"startswith": matching(strings.HasPrefix),
	"endswith":   matching(strings.HasSuffix),
	"count":      taking("sub", countIn),
	"find":       finding(strings.Index, false),
	"rfind":      finding(strings.LastIndex, false),
	"index":      finding(strings.Index, true),
	"rindex":     finding(strings.LastIndex, true),

	"isspace":   allCharacters(isSpace),
	"isalpha":   allCharacters(unicode.IsLetter),
	"isdigit":   allCharacters(isDigit),
	"isdecimal": allCharacters(unicode.IsDigit),
	"isalnum":   allCharacters(func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }),
	"islower":   onlyCase(isLower),
	"isupper":   onlyCase(isUpper),
})

func stripping(left, right bool) builtin {
	return taking("chars", func(s *state, x Value, a []Value) Value {
		t := text(x)
		unwanted := isSpace
		if a[0] != nil {
			chars := text(a[0]).String
			unwanted = func(r rune) bool {
				s.spend(len(chars))
				return strings.ContainsRune(chars, r)
			}
		}
		start, end := 0, len(t.String)
		if left {
			start = end - len(strings.TrimLeftFunc(t.String, unwanted))
		}
		if right {
			end = start + len(strings.TrimRightFunc(t.String[start:], unwanted))
		}
		s.spend(len(t.Marks) * bytesPerMark)
		return t.slice(start, end).value()
	})
}

func removePrefix(s *state, x Value, a []Value) Value {
	t := text(x)
	s.spend(len(t.Marks) * bytesPerMark)
	return t.slice(len(t.String)-len(strings.TrimPrefix(t.String, text(a[0]).String)), len(t.String)).value()
}

func removeSuffix(s *state, x Value, a []Value) Value {
	t := text(x)
	s.spend(len(t.Marks) * bytesPerMark)
	return t.slice(0, len(strings.TrimSuffix(t.String, text(a[0]).String))).value()
}

// limitOf returns the most cuts or replacements that an argument allows in t.
func limitOf(argument Value, t Text) int {
	if limit := integer(or(argument, int64(-1))); limit >= 0 {
		return limit
	}
	return len(t.String) + 1
}

// parts is the list that a split makes of a text.
type parts struct {
	List
	budget *budget
	of     Text
}

func (s *state) newParts(t Text, expected int) *parts {
	s.spend(len(t.String) + len(t.Marks)*bytesPerMark)
	s.fits(int64(expected), bytesPerItem)
	return &parts{List{Items: make([]Value, 0, expected)}, s.budget, t}
}

func (p *parts) add(start, end int) {
	p.budget.spend(bytesPerItem)
	p.budget.fits(int64(len(p.Items)), bytesPerItem)
	p.Items = append(p.Items, p.of.slice(start, end).value())
}

func separatorOf(argument Value) string {
	if text(argument).String == "" {
		fail("the separator is empty")
	}
	return text(argument).String
}

func split(s *state, x Value, a []Value) Value {
	t := text(x)
	if a[0] == nil {
		return splitAtSpace(s, t, limitOf(a[1], t))
	}
	separator := separatorOf(a[0])
	cuts := min(limitOf(a[1], t), strings.Count(t.String, separator))
	out := s.newParts(t, cuts+1)
	at := 0
	for range cuts {
		end := at + strings.Index(t.String[at:], separator)
		out.add(at, end)
		at = end + len(separator)
	}
	out.add(at, len(t.String))
	return &out.List
}

func splitAtSpace(s *state, t Text, limit int) Value {
	out := s.newParts(t, 0)
	for rest := t.String; ; {
		rest = strings.TrimLeftFunc(rest, isSpace)
		if rest == "" {
			return &out.List
		}
		start := len(t.String) - len(rest)
		size := strings.IndexFunc(rest, isSpace)
		if size < 0 || len(out.Items) == limit {
			size = len(rest)
		}
		out.add(start, start+size)
		rest = rest[size:]
	}
}

func splitFromEnd(s *state, x Value, a []Value) Value {
	t := text(x)
	separator := separatorOf(a[0])
	cuts := min(limitOf(a[1], t), strings.Count(t.String, separator))
	out := s.newParts(t, cuts+1)
	end := len(t.String)
	for range cuts {
		at := strings.LastIndex(t.String[:end], separator)
		out.add(at+len(separator), end)
		end = at
	}
	out.add(0, end)
	slices.Reverse(out.Items)
	return &out.List
}

func splitLines(s *state, x Value, _ []Value) Value {
	t := text(x)
	out := s.newParts(t, 0)
	for at := 0; at < len(t.String); {
		end, next := cutLine(t.String[at:])
		out.add(at, at+end)
		at += max(next, end)
	}
	return &out.List
}

func joinStrings(s *state, x Value, a []Value) Value {
	separator := text(x)
	items := s.copyItems(a[0])
	for i, item := range items {
		items[i] = s.partOf(separator, text(item))
	}
	joined := s.join(items, separator)
	joined.markup = separator.markup
	return joined.value()
}

func replace(s *state, x Value, a []Value) Value {
	t := text(x)
	old := text(a[0]).String
	s.spend(len(t.String))
	with := s.partOf(t, text(a[1]))
	count := min(limitOf(a[2], t), strings.Count(t.String, old))
	if count == 0 {
		return t.value()
	}
	s.fits(int64(count), len(with.String))
	out := s.newBuilder()
	at := 0
	for i := range count {
		end := at + strings.Index(t.String[at:], old)
		if old == "" && i > 0 {
			end += Text{String: t.String[at:]}.offset(1)
		}
		out.write(t.slice(at, end))
		out.write(with)
		at = end + len(old)
	}
	out.write(t.slice(at, len(t.String)))
	return out.like(t)
}

// converting returns a method that changes the case of letters. It keeps a mark whose text and offset are unchanged.
func converting(convert func(string) string) builtin {
	return taking("", func(s *state, x Value, _ []Value) Value {
		t := text(x)
		s.spend(len(t.String) + len(t.Marks)*bytesPerMark)
		converted := Text{String: convert(t.String), markup: t.markup}
		s.fits(int64(len(converted.String)), 1)
		for _, mark := range t.Marks {
			there := converted.String[min(mark.Start, len(converted.String)):]
			if strings.HasPrefix(there, t.String[mark.Start:mark.End]) {
				converted.Marks = append(converted.Marks, mark)
			}
		}
		return converted.value()
	})
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func lower(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	return cases.Lower(language.Und).String(s)
}

func upper(s string) string {
	if isASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Upper(language.Und).String(s)
}

func capitalize(s string) string {
	first := Text{String: s}.offset(1)
	return strings.ToTitle(s[:first]) + lower(s[first:])
}

// title starts a word at each letter that follows no letter.
func title(s string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		convert := unicode.ToTitle
		if inWord {
			convert = unicode.ToLower
		}
		inWord = isCased(r)
		return convert(r)
	}, s)
}

// matching returns startswith or endswith, which take a string or a tuple of them.
func matching(has func(s, part string) bool) builtin {
	return taking("part", func(s *state, x Value, a []Value) Value {
		choices := a
		if l, is := a[0].(*List); is && l.kind == tuple {
			choices = l.Items
		}
		return slices.ContainsFunc(choices, func(part Value) bool {
			s.spend(bytesPerItem + len(text(part).String))
			return has(text(x).String, text(part).String)
		})
	})
}

func countIn(s *state, x Value, a []Value) Value {
	s.spend(len(text(x).String))
	return int64(strings.Count(text(x).String, text(a[0]).String))
}

// finding returns a method that gives the index of a part in characters, and otherwise -1 or an error.
func finding(index func(s, part string) int, required bool) builtin {
	return taking("sub start end", func(s *state, x Value, a []Value) Value {
		t := text(x)
		n := length(x)
		s.spend(len(t.String))
		from, to := sliceBounds(n, a[1], a[2], 1)
		if start := t.offset(from); from <= to && integer(or(a[1], int64(0))) <= n {
			if at := index(t.String[start:t.offset(to)], text(a[0]).String); at >= 0 {
				return int64(utf8.RuneCountInString(t.String[:start+at]))
			}
		}
		if required {
			fail("the string is not found")
		}
		return int64(-1)
	})
}

func onlyCase(wanted func(rune) bool) builtin {
	return taking("", func(_ *state, x Value, _ []Value) Value { return hasOnlyCase(text(x).String, wanted) })
}

func allCharacters(class func(rune) bool) builtin {
	return taking("", func(_ *state, x Value, _ []Value) Value {
		return truth(x) && !strings.ContainsFunc(text(x).String, func(r rune) bool { return !class(r) })
	})
}
