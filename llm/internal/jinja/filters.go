package jinja

import (
	"regexp"
	"slices"
	"strings"
)

// filters are those that call no other filter; [state.filter] has the rest.
var filters = map[string]builtin{
	"default": variadic(orDefault),
	"d":       variadic(orDefault),
	"tojson":  taking("ensure_ascii indent separators sort_keys", toJSON),
	// transformers has no such filter, but templates that are made for other servers use it.
	"from_json": taking("", fromJSON),
	"fromjson":  taking("", fromJSON),

	"abs":   taking("", absolute),
	"int":   variadic(toInt),
	"float": variadic(toFloat),
	"round": taking("precision method", round),

	"string":     ofText(taking("", func(_ *state, x Value, _ []Value) Value { return x })),
	"safe":       ofText(taking("", markSafe)),
	"escape":     ofText(taking("", escapeHTML)),
	"e":          ofText(taking("", escapeHTML)),
	"lower":      ofText(stringMethods["lower"]),
	"upper":      ofText(stringMethods["upper"]),
	"capitalize": ofText(stringMethods["capitalize"]),
	"trim":       ofText(stringMethods["strip"]),
	"title":      ofText(converting(titleWords)),
	"indent":     taking("width first blank", indent),
	"wordcount":  ofText(taking("", countWords)),
	"replace":    taking("old new count", replaceAsText),
	"format":     ofText(variadic(formatFilter)),

	"length":   taking("", lengthOf),
	"count":    taking("", lengthOf),
	"list":     taking("", toList),
	"first":    taking("", first),
	"last":     taking("", last),
	"reverse":  taking("", reverse),
	"items":    taking("", itemPairs),
	"join":     taking("d attribute", joinItems),
	"sum":      taking("attribute start", sumItems),
	"batch":    taking("linecount fill_with", batch),
	"sort":     taking("reverse case_sensitive attribute", sortItems),
	"dictsort": taking("case_sensitive by reverse", sortDict),
	"unique":   taking("case_sensitive attribute", unique),
	"min":      taking("case_sensitive attribute", extreme(-1)),
	"max":      taking("case_sensitive attribute", extreme(1)),
}

func (s *state) filter(name string, x Value, a arguments) Value {
	switch name {
	case "map":
		return s.mapItems(x, a)
	case "select", "reject":
		return s.selectItems(x, nil, a, name == "select")
	case "selectattr", "rejectattr":
		path, rest := a.shift(name)
		return s.selectItems(x, path, rest, name == "selectattr")
	}
	f, ok := filters[name]
	if !ok {
		fail("unknown filter %.40q", name)
	}
	return f.apply(s, name, x, a)
}

// shift splits off the first argument.
func (a arguments) shift(callee string) (first Value, rest arguments) {
	if len(a.positional) == 0 {
		fail("%s needs an argument", callee)
	}
	return a.positional[0], arguments{a.positional[1:], a.keywords}
}

func (s *state) mapItems(x Value, a arguments) Value {
	convert := func(item Value) Value {
		name, rest := a.shift("map")
		if text(name).String == "map" {
			fail("map cannot apply map")
		}
		return s.filter(text(name).String, item, rest)
	}
	if len(a.positional) == 0 {
		given := a.bind("map", []string{"attribute", "default"}, nil)
		convert = func(item Value) Value {
			found := s.follow(item, given[0])
			if isUndefined(found) {
				return or(given[1], found)
			}
			return found
		}
	}
	if !truth(x) {
		return &List{kind: generator}
	}
	items := slices.Clone(s.items(x))
	s.allowItems(len(items))
	for i, item := range items {
		items[i] = convert(item)
	}
	return &List{items, generator}
}

// selectItems keeps the items whose test result equals wanted. With a path, it tests that attribute of each item.
func (s *state) selectItems(x, path Value, a arguments, wanted bool) Value {
	holds := truth
	if len(a.positional) > 0 {
		name, rest := a.shift("select")
		holds = func(v Value) bool { return s.test(text(name).String, v, rest) }
	}
	kept := &List{kind: generator}
	if !truth(x) {
		return kept
	}
	for _, item := range s.items(x) {
		s.spend(bytesPerItem)
		if holds(s.follow(item, path)) == wanted {
			kept.Items = append(kept.Items, item)
		}
	}
	return kept
}

func orDefault(_ *state, x Value, a arguments) Value {
	given := a.bind("default", []string{"default_value", "boolean"}, "")
	if isUndefined(x) || truth(given[1]) && !truth(x) {
		return given[0]
	}
	return x
}

func fromJSON(s *state, x Value, _ []Value) Value {
	s.spend(bytesPerItem * len(text(x).String))
	v, err := s.input.FromJSON(text(x).String)
	if err != nil {
		fail("from_json: %w", err)
	}
	return v
}

// ofText wraps a filter so that its input is first converted to text.
func ofText(f builtin) builtin {
	return builtin{apply: func(s *state, name string, x Value, a arguments) Value {
		return f.apply(s, name, s.str(x).value(), a)
	}}
}

func markSafe(_ *state, x Value, _ []Value) Value {
	t := text(x)
	t.markup = true
	return t
}

func escapeHTML(s *state, x Value, _ []Value) Value { return s.escape(text(x)) }

var (
	titleWord = regexp.MustCompile(`[^-\s\pZ({\[<]+`)
	word      = regexp.MustCompile(`[\pL\pN_]+`)
)

func titleWords(s string) string { return titleWord.ReplaceAllStringFunc(s, capitalize) }

func countWords(s *state, x Value, _ []Value) Value {
	s.spend(len(text(x).String))
	var count int64
	word.ReplaceAllStringFunc(text(x).String, func(string) string {
		count++
		return ""
	})
	return count
}

// lineBreaks are the characters at which Python's splitlines cuts.
const lineBreaks = "\n\r\v\f\x1C\x1D\x1E\u0085\u2028\u2029"

// cutLine returns where the first line of s ends, and where the next starts or -1 if there is none.
func cutLine(s string) (end, next int) {
	end = strings.IndexAny(s, lineBreaks)
	switch {
	case end < 0:
		return len(s), -1
	case strings.HasPrefix(s[end:], "\r\n"):
		return end, end + 2
	}
	return end, end + Text{String: s[end:]}.offset(1)
}

func indent(s *state, x Value, a []Value) Value {
	t := text(x)
	pad := s.padding(or(a[0], int64(4)))
	out := s.newBuilder()
	for at := 0; ; {
		end, next := cutLine(t.String[at:])
		if at == 0 && truth(a[1]) || at > 0 && (end > 0 || truth(a[2])) {
			out.writeString(pad)
		}
		out.write(t.slice(at, at+end))
		if next < 0 || t.String[at+end:] == "\r" { // Jinja appends a "\n", which joins a last "\r"
			return out.like(t)
		}
		out.writeString("\n")
		at += next
	}
}

func replaceAsText(s *state, x Value, a []Value) Value {
	t := s.str(x)
	t.markup = false
	return replace(s, t, []Value{s.str(a[0]), s.str(a[1]), a[2]})
}

func formatFilter(s *state, x Value, a arguments) Value {
	if len(a.keywords) > 0 {
		fail("the format filter takes no keywords here")
	}
	return s.percentFormat(text(x), newTuple(a.positional...))
}
