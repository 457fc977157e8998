package reply

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

const maxPythonDepth = 64

var (
	pythonWords = map[string]string{
		"True": "true", "False": "false", "None": "null",
		"true": "true", "false": "false", "null": "null",
	}
	pythonNumber = regexp.MustCompile(`^(?:(-)|\+?)(\d*)(\.\d*)?([eE][-+]?\d+)?$`)
)

// parsePythonCalls reads [f(key=value, …), …], whose values are literals.
func parsePythonCalls(body string, _ *toolbox) []Call {
	r := &pythonReader{rest: body}
	var calls []Call
	r.expect("[")
	r.items("]", func() {
		name := r.word()
		var members []string
		r.expect("(")
		r.items(")", func() {
			key := r.word()
			r.expect("=")
			members = append(members, member(key, r.value(0)))
		})
		calls = append(calls, Call{Name: name, Arguments: object(members)})
	})
	if !r.finished() {
		return nil
	}
	return calls
}

// pythonToJSON returns a Python literal as JSON, or "" if text is not a literal.
func pythonToJSON(text string) string {
	r := &pythonReader{rest: text}
	if value := r.value(0); r.finished() {
		return value
	}
	return ""
}

// pythonReader turns Python's literals into JSON. After a failure it reads nothing more.
type pythonReader struct {
	rest   string
	failed bool
}

func (r *pythonReader) fail() {
	r.rest = ""
	r.failed = true
}

func (r *pythonReader) finished() bool { return !r.failed && strings.Trim(r.rest, space) == "" }

// sees reports whether token comes next, after any white space.
func (r *pythonReader) sees(token string) bool {
	return strings.HasPrefix(strings.TrimLeft(r.rest, space), token)
}

func (r *pythonReader) accept(token string) (ok bool) {
	r.rest, ok = strings.CutPrefix(strings.TrimLeft(r.rest, space), token)
	return ok
}

func (r *pythonReader) expect(token string) {
	if found := r.accept(token); !found {
		r.fail()
	}
}

// items calls read for each item up to closer, and reports whether it saw a comma.
func (r *pythonReader) items(closer string, read func()) (comma bool) {
	for !r.failed && !r.sees(closer) {
		read()
		if !r.sees(",") {
			break
		}
		r.expect(",")
		comma = true
	}
	r.expect(closer)
	return comma
}

// word reads a name or a number. Names of tools may hold dots and hyphens.
func (r *pythonReader) word() string {
	text := strings.TrimLeft(r.rest, space)
	r.rest = strings.TrimLeftFunc(text, func(c rune) bool {
		return unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_.+-", c)
	})
	word := text[:len(text)-len(r.rest)]
	if word == "" {
		r.fail()
	}
	return word
}

func (r *pythonReader) value(depth int) string {
	var items []string
	readItem := func() { items = append(items, r.value(depth+1)) }
	switch {
	case depth > maxPythonDepth:
		r.fail()
		return ""
	case r.sees("["):
		r.expect("[")
		r.items("]", readItem)
		return "[" + strings.Join(items, ", ") + "]"
	case r.sees("("):
		r.expect("(")
		if comma := r.items(")", readItem); !comma && len(items) == 1 {
			return items[0]
		}
		return "[" + strings.Join(items, ", ") + "]"
	case r.sees("{"):
		r.expect("{")
		r.items("}", func() {
			key := r.key(depth + 1)
			r.expect(":")
			items = append(items, key+": "+r.value(depth+1))
		})
		return object(items)
	}
	for _, delimiter := range []string{`"""`, `'''`, `"`, `'`} {
		if opened := r.accept(delimiter); opened {
			return quote(r.string(delimiter))
		}
	}
	return r.scalar()
}

// key reads a key of a dict, which JSON wants as a string.
func (r *pythonReader) key(depth int) string {
	switch key := r.value(depth); {
	case r.failed, typeOf(key) == "array", typeOf(key) == "object":
		r.fail()
		return ""
	case typeOf(key) == "string":
		return key
	default:
		return quote(key)
	}
}

func (r *pythonReader) scalar() string {
	word := r.word()
	if value, ok := pythonWords[word]; ok {
		return value
	}
	parts := pythonNumber.FindStringSubmatch(word)
	if parts == nil || parts[2] == "" && len(parts[3]) < 2 {
		r.fail()
		return ""
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	if whole == "" {
		whole = "0"
	}
	if fraction == "." {
		fraction = ".0"
	}
	number := sign + whole + fraction + exponent
	if !json.Valid([]byte(number)) { // leading zeros
		r.fail()
	}
	return number
}
