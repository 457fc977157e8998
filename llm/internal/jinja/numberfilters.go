package jinja

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

func parseInt(s string, base int) (int64, bool) {
	n, err := strconv.ParseInt(s, base, 64)
	return n, err == nil
}

// number is Python's float(x).
func number(x Value) (float64, bool) {
	t, is := asText(x)
	if !is {
		return asFloat(defined(x))
	}
	f, err := strconv.ParseFloat(numeral(t), 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.ContainsAny(t.String, "xX")
}

// numeral returns a number's text in ASCII, without the white space and the underscores that Python allows.
func numeral(t Text) string {
	s := strings.Map(toASCIIDigit, strings.Trim(t.String, pythonSpace))
	if strings.HasPrefix(s, "_") || strings.HasSuffix(s, "_") || strings.Contains(s, "__") {
		return s
	}
	return strings.ReplaceAll(s, "_", "")
}

func toInt(_ *state, x Value, a arguments) Value {
	fallback := a.bind("int", []string{"default"}, int64(0))[0]
	switch v := x.(type) {
	case int64, LongInt:
		return x
	case string, Text:
		if n, ok := parseInt(numeral(text(v)), 10); ok {
			return n
		}
	}
	f, ok := number(x)
	if !ok || math.IsNaN(f) || math.IsInf(f, 0) {
		return fallback
	}
	if math.Abs(f) >= 1<<63 {
		fail("the result of int is beyond 64 bits")
	}
	return int64(f)
}

func toFloat(_ *state, x Value, a arguments) Value {
	fallback := a.bind("float", []string{"default"}, 0.0)[0]
	if f, ok := number(x); ok {
		return f
	}
	return fallback
}

func absolute(s *state, x Value, _ []Value) Value {
	if s.compare(x, int64(0), 0) < 0 {
		return s.operate("-", int64(0), x)
	}
	return s.operate("+", int64(0), x)
}

func round(_ *state, x Value, a []Value) Value {
	f, is := asFloat(x)
	digits := integer(or(a[0], int64(0)))
	if !is || digits < 0 || digits > 100 {
		fail("round takes a number and 0 to 100 digits")
	}
	scale := math.Pow10(digits)
	switch method := text(or(a[1], "common")).String; method {
	case "floor":
		return math.Floor(f*scale) / scale
	case "ceil":
		return math.Ceil(f*scale) / scale
	case "common":
	default:
		fail("round has no method %.40q", method)
	}
	if n, isInt := asInt(x); isInt {
		return n
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'f', digits, 64), 64)
	return rounded
}
