package jinja

import (
	"regexp"
	"time"
)

// globals are the functions that templates call by name.
var globals = map[string]function{
	"dict":            makeDict,
	"namespace":       makeNamespace,
	"range":           makeRange,
	"joiner":          makeJoiner,
	"cycler":          makeCycler,
	"raise_exception": raiseException,
	"strftime_now":    strftimeNow,
}

// IsFunction reports whether templates have a function of this name, which a variable would hide.
func IsFunction(name string) bool { return globals[name] != nil }

func makeDict(s *state, a arguments) Value {
	d := new(Dict)
	s.update(d, a)
	return d
}

func makeNamespace(s *state, a arguments) Value {
	n := new(namespace)
	s.update(&n.attributes, a)
	return n
}

func makeRange(s *state, a arguments) Value {
	bounds := []int64{0, 0, 1}
	for i, argument := range a.positional {
		n, is := asInt(argument)
		if !is || i >= len(bounds) {
			fail("range takes one to three integers")
		}
		bounds[i] = n
	}
	start, stop, step := bounds[0], bounds[1], bounds[2]
	if len(a.positional) == 1 {
		start, stop = 0, start
	}
	if step == 0 {
		fail("range has a step of 0")
	}
	numbers := &List{kind: numberRange}
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
		if len(numbers.Items) == maxRangeLength {
			fail("range is longer than %d", maxRangeLength)
		}
		numbers.Items = append(numbers.Items, i)
	}
	s.allowItems(len(numbers.Items))
	return numbers
}

func makeJoiner(s *state, a arguments) Value {
	s.spend(bytesPerEntry)
	separator := a.bind("joiner", []string{"sep"}, ", ")[0]
	next := Value("")
	return function(func(*state, arguments) Value {
		current := next
		next = separator
		return current
	})
}

func makeCycler(s *state, a arguments) Value {
	items := a.positional
	if len(items) == 0 {
		fail("cycler takes at least one value")
	}
	s.spend((4 + len(items)) * bytesPerEntry)
	cycler := new(namespace)
	at := 0
	moveTo := func(i int) {
		at = i % len(items)
		cycler.attributes.Set("current", items[at])
	}
	moveTo(0)
	cycler.attributes.Set("next", function(func(*state, arguments) Value {
		current := items[at]
		moveTo(at + 1)
		return current
	}))
	cycler.attributes.Set("reset", function(func(*state, arguments) Value {
		moveTo(0)
		return nil
	}))
	return cycler
}

func raiseException(s *state, a arguments) Value {
	fail("%w", &Refusal{s.str(a.bind("raise_exception", []string{"message"}, "")[0]).String})
	return nil
}

var (
	timeDirective = regexp.MustCompile(`%-?.`)
	timeLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%p": "PM", "%M": "04", "%S": "05",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
		"%Z": "", "%z": "", // transformers' clock has no time zone
	}
)

func strftimeNow(s *state, a arguments) Value {
	format := text(a.bind("strftime_now", []string{"format"}, nil)[0])
	return s.fill(format, timeDirective, func(directive string) Text {
		layout, ok := timeLayouts[directive]
		if !ok {
			fail("the strftime_now directive %q is not supported", directive)
		}
		return Text{String: s.input.Now.Format(layout)}
	})
}
