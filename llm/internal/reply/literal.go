package reply

import (
	"encoding/json"
	"regexp"
	"strings"
)

const (
	maxLiteralDepth = 1024
	// wordEnders end a number, a keyword, a tool's name, or a key without quotes.
	wordEnders = space + "()[]{}<>,;=\"'\\`"
	keyEnders  = wordEnders + ":"
)

var (
	keywords = map[string]string{
		"True": "true", "False": "false", "None": "null",
		"true": "true", "false": "false", "null": "null",
	}
	pythonNumber = regexp.MustCompile(`^(?:(-)|\+?)(\d*)(\.\d*)?([eE][-+]?\d+)?$`)
	closerOf     = map[byte]byte{'{': '}', '[': ']', '(': ')'}
)

// literalReader turns one value into JSON as it arrives. It reads JSON, Python's literals and keyword
// arguments, and Gemma's notation. What it has written is always the start of valid JSON.
type literalReader struct {
	write func(string)
	// isJSON keeps the white space, reads \/ as JSON does, and knows no triple quotes.
	isJSON bool
	// isArguments wants an object, which may be Python's (a=1, b=2).
	isArguments bool
	quote       string // a marker that may stand round strings, which then have no escapes
	oneLine     bool   // strings may not span lines

	state  literalState
	open   []bracket
	gap    []byte // the white space, and the comma, that the next token will follow
	word   []byte
	inKey  bool
	string stringReader
}

type literalState int

const (
	beforeValue literalState = iota
	beforeItem               // or before the closing bracket
	inWord
	inString
	afterKey
	afterValue
)

type bracket struct {
	closer   byte
	isObject bool
}

func (r *literalReader) read(in *input) status {
	for r.state != afterValue || len(r.open) > 0 {
		if result := r.step(in); result != matched {
			return result
		}
	}
	return matched
}

func (r *literalReader) step(in *input) status {
	switch r.state {
	case inWord:
		return r.readWord(in)
	case inString:
		result := r.string.read(in, r.write)
		if result == matched {
			r.endToken()
		}
		return result
	}
	if blank := in.takeSpace(); r.isJSON && len(r.open) > 0 {
		r.gap = append(r.gap, blank.text...)
	}
	switch {
	case r.state == afterValue:
		return r.readComma(in)
	case in.text == "":
		return in.lacking()
	case r.state == afterKey:
		return r.readColon(in)
	case r.state == beforeItem && in.text[0] == r.innermost().closer:
		in.take(1)
		r.close()
		return matched
	}
	r.inKey = r.state == beforeItem && r.innermost().isObject
	return r.beginToken(in)
}

func (r *literalReader) innermost() bracket { return r.open[len(r.open)-1] }

// emit writes the start of a token, after the gap.
func (r *literalReader) emit(token string) {
	r.write(string(r.gap) + token)
	r.gap = r.gap[:0]
}

func (r *literalReader) punctuate(mark byte) {
	r.gap = append(r.gap, mark)
	if !r.isJSON {
		r.gap = append(r.gap, ' ')
	}
}

func (r *literalReader) beginToken(in *input) status {
	c := in.text[0]
	isTop := r.isArguments && len(r.open) == 0
	switch {
	case isTop && c != '{' && (c != '(' || r.isJSON):
		return failed
	case closerOf[c] != 0 && !r.inKey && len(r.open) < maxLiteralDepth:
		in.take(1)
		r.open = append(r.open, bracket{closerOf[c], c == '{' || isTop})
		r.emit(r.innermost().json()[:1])
		r.state = beforeItem
		return matched
	case strings.IndexByte(keyEnders, c) < 0:
		r.state = inWord
		return matched
	}
	delimiters := []string{r.quote, `"""`, `'''`, `"`, `'`}
	if r.isJSON {
		delimiters = []string{`"`, `'`}
	}
	for _, delimiter := range delimiters {
		switch in.accept(delimiter) {
		case waiting:
			return waiting
		case matched:
			r.string = stringReader{
				delimiter: delimiter, raw: delimiter == r.quote, isJSON: r.isJSON, oneLine: r.oneLine,
			}
			r.emit(`"`)
			r.state = inString
			return matched
		}
	}
	return failed
}

func (b bracket) json() string {
	if b.isObject {
		return "{}"
	}
	return "[]"
}

func (r *literalReader) readWord(in *input) status {
	word, whole := in.takeWord(keyEnders)
	r.word = append(r.word, word...)
	if !whole {
		return waiting
	}
	word = string(r.word)
	r.word = r.word[:0]
	value := quote(word)
	if !r.inKey {
		value = scalar(word)
	}
	if value == "" {
		r.emit(word)
		return failed
	}
	r.emit(value)
	r.endToken()
	return matched
}

func (r *literalReader) endToken() {
	r.state = afterValue
	if r.inKey {
		r.state = afterKey
	}
}

func (r *literalReader) readColon(in *input) status {
	if in.text[0] != ':' && in.text[0] != '=' {
		return failed
	}
	in.take(1)
	r.punctuate(':')
	r.state = beforeValue
	return matched
}

func (r *literalReader) readComma(in *input) status {
	switch {
	case in.text == "" && !in.ended:
		return waiting
	case in.text == "" || in.text[0] == '<' || in.text[0] == '`':
		if !r.isArguments {
			return failed
		}
		r.gap = r.gap[:0]
		r.close() // The model has left the bracket out.
	case in.text[0] == ',':
		in.take(1)
		r.punctuate(',')
		r.state = beforeItem
	case in.text[0] == r.innermost().closer:
		in.take(1)
		r.close()
	default:
		return failed
	}
	return matched
}

func (r *literalReader) close() {
	if strings.Contains(string(r.gap), ",") { // JSON allows none here.
		r.gap = r.gap[:0]
	}
	r.emit(r.innermost().json()[1:])
	r.open = r.open[:len(r.open)-1]
	r.state = afterValue
}

// scalar returns a keyword or a number as JSON, or "" if word is neither.
func scalar(word string) string {
	if value, ok := keywords[word]; ok {
		return value
	}
	parts := pythonNumber.FindStringSubmatch(word)
	if parts == nil || parts[2] == "" && len(parts[3]) < 2 {
		return ""
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	if whole == "" {
		whole = "0"
	}
	if fraction == "." {
		fraction = ".0"
	}
	if number := sign + whole + fraction + exponent; json.Valid([]byte(number)) { // It has no leading zeros.
		return number
	}
	return ""
}

// toJSON returns a whole literal as JSON, or "" if text is none.
func toJSON(text string) string {
	var out strings.Builder
	in := &input{span: span{text: text}, ended: true}
	r := literalReader{write: func(piece string) { out.WriteString(piece) }}
	if result := r.read(in); result != matched || !isBlank(in.text) {
		return ""
	}
	return out.String()
}
