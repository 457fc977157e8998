package reply

import (
	"strings"

	"github.com/quire/quire/llm/internal/schema"
)

// The most bytes that are held back to see whether a value is a keyword or a number.
const maxKeywordBytes, maxNumberBytes = 16, 1024

// bareValue turns a value without quotes into JSON as it arrives. Text that spells a JSON or Python value
// becomes that value, unless its types have strings and not that value's. All other text becomes a string.
type bareValue struct {
	types schema.Types
	write func(string)
	// constrained says that a grammar allows no string that begins like a value of another of the types.
	constrained bool

	held      []byte // while the type is open
	first     byte   // that is not white space
	isString  bool
	literal   *literalReader // for an array or an object, once it is certain
	in        input          // of that
	malformed bool           // that has failed, and the rest is passed on as it is
}

func (v *bareValue) add(text string) {
	for text != "" && !v.isString && v.literal == nil {
		v.held = append(v.held, text[0])
		if v.first == 0 && !isSpace(text[0]) {
			v.first = text[0]
		}
		text = text[1:]
		v.decide()
	}
	if v.isString || v.literal != nil {
		v.pass(string(v.held) + text)
		v.held = nil
	}
}

// decide settles the type if the held text allows.
func (v *bareValue) decide() {
	switch kind := typeOf(v.first); {
	case v.types == schema.OnlyStrings, v.constrained && v.first == '(':
	case (v.first == '[' || v.first == '{') && v.types.Has(kind) && (v.constrained || !v.types.Has("string")):
		v.literal = &literalReader{write: v.write, isJSON: v.constrained}
		return
	case (kind == "array" || kind == "object") && v.allows(kind),
		kind == "number" && v.allows(kind) && len(v.held) <= maxNumberBytes,
		len(v.held) <= maxKeywordBytes:
		return
	}
	v.isString = true
	v.write(`"`)
}

// inLiteralString reports whether the text so far ends within a string of an array or an object.
func (v *bareValue) inLiteralString() bool { return v.literal != nil && v.literal.state == inString }

func (v *bareValue) allows(kind string) bool { return v.types.Has(kind) || !v.types.Has("string") }

func (v *bareValue) pass(text string) {
	if v.isString {
		v.write(escape(text))
		return
	}
	v.in.text += text
	if !v.malformed {
		result := v.literal.read(&v.in)
		if result == matched {
			v.in.takeSpace()
		}
		v.malformed = result == failed || result == matched && v.in.text != ""
	}
	if v.malformed {
		v.write(v.in.takeAll().text)
	}
}

func (v *bareValue) end() {
	switch {
	case v.isString:
		v.write(`"`)
	case v.literal != nil:
		v.in.ended = true
		v.pass("")
	default:
		value := toJSON(string(v.held))
		if value == "" || value[0] == '"' || !v.allows(typeOf(value[0])) {
			value = quote(string(v.held))
		}
		v.write(value)
	}
}

// typeOf names the type of a value by its first byte.
func typeOf(first byte) string {
	switch {
	case first == '{':
		return "object"
	case first == '[' || first == '(':
		return "array"
	case first == 't' || first == 'f':
		return "boolean"
	case first == 'n':
		return "null"
	case strings.IndexByte("+-.0123456789", first) >= 0:
		return "number"
	}
	return "string"
}
