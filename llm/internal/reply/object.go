package reply

import (
	"encoding/json"
	"strings"
)

// objectReader reads {"name": "f", "arguments": {…}}. Models mix up the order and the keys, and may write
// the arguments as a string in the manner of OpenAI's API. Only an object after the name can be streamed.
type objectReader struct {
	call *call

	state     objectState
	member    *literalReader  // of the key or the value that is being read
	text      strings.Builder // what that has written, unless it is streamed
	key       string
	arguments string // that are not streamed
}

type objectState int

const (
	beforeObject objectState = iota
	beforeMember
	inMemberKey
	beforeColon
	beforeMemberValue
	inMemberValue
	afterMember
	afterObject
)

func (r *objectReader) read(in *input) status {
	for r.state != afterObject {
		result := r.step(in)
		switch {
		case result == failed && r.call.whole:
			return matched // The model has left out the last brace.
		case result != matched:
			return result
		}
	}
	return matched
}

func (r *objectReader) step(in *input) status {
	if r.state == inMemberKey || r.state == inMemberValue {
		if result := r.member.read(in); result != matched {
			return result
		}
		return r.endToken()
	}
	in.takeSpace()
	if in.text == "" {
		return in.lacking()
	}
	switch c := in.text[0]; {
	case r.state == beforeObject && c == '{', r.state == afterMember && c == ',':
		r.state = beforeMember
	case r.state == beforeColon && c == ':':
		r.state = beforeMemberValue
	case (r.state == beforeMember || r.state == afterMember) && c == '}':
		in.take(1)
		return r.end()
	case c == '\'' && r.call.unmarked:
		return failed
	case r.state == beforeMember && (c == '"' || c == '\''):
		r.beginToken(inMemberKey)
		return matched
	case r.state == beforeMemberValue:
		r.beginToken(inMemberValue)
		if r.holdsArguments() && c == '{' && r.call.name != "" && !r.call.announced {
			r.member = newLiteralArguments(&jsonArguments, r.call.write)
		}
		return matched
	default:
		return failed
	}
	in.take(1)
	return matched
}

func (r *objectReader) beginToken(state objectState) {
	r.state = state
	r.text.Reset()
	r.member = &literalReader{isJSON: true, write: func(text string) { r.text.WriteString(text) }}
	r.member.oneLine = state == inMemberKey || !r.holdsArguments() // A missing quote spoils only its own call.
}

func (r *objectReader) holdsName() bool { return r.key == `"name"` || r.key == `"tool_name"` }

func (r *objectReader) holdsArguments() bool {
	return r.key == `"arguments"` || r.key == `"parameters"`
}

func (r *objectReader) endToken() status {
	var ok bool
	if r.state == inMemberKey {
		r.key, r.state = r.text.String(), beforeColon
		ok = r.call.announced || r.expectsKey()
	} else {
		r.state = afterMember
		r.call.whole = r.call.announced
		ok = r.call.announced || r.takeValue(r.text.String())
	}
	if !ok {
		return failed
	}
	return matched
}

// expectsKey is false for a key that an answer in JSON may have, or under which arguments would be lost.
func (r *objectReader) expectsKey() bool {
	if r.call.unmarked && r.call.name == "" {
		return r.key == `"name"` || r.key == `"type"`
	}
	return r.holdsName() || r.holdsArguments() || r.key == `"type"` || r.key == `"id"` || r.key == `"tool_call_id"`
}

// takeValue keeps a member's value, and reports whether a call may have it.
func (r *objectReader) takeValue(value string) bool {
	var text string
	isString := json.Unmarshal([]byte(value), &text) == nil
	switch {
	case r.holdsName():
		return isString && r.call.setName(text) && (!r.call.unmarked || value == quote(text))
	case r.holdsArguments() && isString:
		r.arguments = text
		return text == "" || strings.HasPrefix(strings.TrimLeft(text, space), "{") && json.Valid([]byte(text))
	case r.holdsArguments():
		r.arguments = value
		return value[0] == '{'
	}
	return r.key != `"type"` || text == "function"
}

func (r *objectReader) end() status {
	r.state = afterObject
	switch {
	case r.call.announced:
	case r.call.name == "" || r.call.unmarked && r.arguments == "":
		return failed
	case r.arguments == "":
		r.call.write("{}")
	default:
		r.call.write(r.arguments)
	}
	r.call.whole = true
	return matched
}
