package reply

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	pythonEscapes = map[byte]string{'\n': "", '\'': "'", 'a': "\a", 'v': "\v"} // beyond JSON's
	numberEscape  = regexp.MustCompile(`^\\(?:u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|U[[:xdigit:]]{8}|[0-7]{1,3})`)
	// partialEscape matches what more digits may make a numberEscape, or a longer one.
	partialEscape = regexp.MustCompile(`^\\(?:u[[:xdigit:]]{0,3}|x[[:xdigit:]]?|U[[:xdigit:]]{0,7}|[0-7]{0,2})$`)
	shortEscapes  = map[byte]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
)

// stringReader turns the rest of a string into JSON, with the closing quote.
type stringReader struct {
	delimiter string
	raw       bool // it has no escapes
	isJSON    bool
	oneLine   bool // a line break is an error
}

func (r *stringReader) read(in *input, write func(string)) status {
	stops := []string{r.delimiter, `\`}
	if r.raw {
		stops = stops[:1]
	}
	if r.oneLine {
		stops = append(stops, "\n")
	}
	for {
		text, found := in.until(stops...)
		write(escape(text.text))
		switch {
		case found == "":
			return in.lacking()
		case found == "\n":
			return failed
		case found == r.delimiter:
			in.take(len(found))
			write(`"`)
			return matched
		case partialEscape.MatchString(in.text) && !in.ended:
			return waiting
		}
		write(r.takeEscape(in))
	}
}

// takeEscape takes a backslash and what belongs to it. JSON's own escapes stay as they are.
func (r *stringReader) takeEscape(in *input) string {
	if number := numberEscape.FindString(in.text); number != "" {
		in.take(len(number))
		digits, base := number[1:], 8
		switch number[1] {
		case 'u':
			return number
		case 'x', 'U':
			digits, base = number[2:], 16
		}
		code, _ := strconv.ParseUint(digits, base, 31) // Out of range is U+FFFD.
		return escape(string(rune(code)))
	}
	if len(in.text) > 1 {
		c := in.text[1]
		if strings.IndexByte(`"\bfnrt`, c) >= 0 || c == '/' && r.isJSON {
			return in.take(2).text
		}
		if text, ok := pythonEscapes[c]; ok {
			in.take(2)
			return escape(text)
		}
	}
	return escape(in.take(1).text) // An unknown escape keeps its backslash.
}

// escape returns text as it stands within a JSON string.
func escape(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		switch {
		case c >= ' ' && c != '"' && c != '\\':
			out.WriteByte(c)
		case shortEscapes[c] != "":
			out.WriteString(shortEscapes[c])
		default:
			fmt.Fprintf(&out, `\u%04x`, c)
		}
	}
	return out.String()
}

func quote(text string) string { return `"` + escape(text) + `"` }
