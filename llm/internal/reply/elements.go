package reply

import (
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/schema"
)

const elementNameEnders = "<>\"\n"

// elementsReader reads arguments that are one element each, such as <parameter=key>value</parameter>.
type elementsReader struct {
	call   *call
	syntax *argumentSyntax
	// enders may follow the last argument.
	enders []string
	// valueEnders are the markup at which a value ends. With none, it ends exactly at its closer.
	valueEnders []string

	state   elementState
	key     []byte
	value   *bareValue
	newline bool // the value so far ends with one, which may belong to its closer
}

type elementState int

const (
	beforeElement elementState = iota
	inElementName
	afterElementName
	beforeElementValue
	inElementValue
)

// valueEnders returns the markup at which a value ends if no grammar holds the model. Values are not escaped,
// so one tag alone does not end them. Two in a row do, even if the value's closer is missing.
func (s *syntax) valueEnders() []string {
	a := &s.arguments
	enders := []string{a.AfterValue + a.BeforeName, a.BeforeName}
	closers := slices.Concat([]string{a.AfterValue}, s.closers())
	for i, closer := range closers {
		for _, next := range slices.Concat(closers[i+1:], s.openers(), []string{endOfText}) {
			enders = append(enders, closer+next)
		}
	}
	return enders
}

func (r *elementsReader) read(in *input) status {
	for {
		if r.state == beforeElement {
			in.takeSpace()
			if _, _, result := in.seesAnyLoosely(r.enders...); result != failed {
				return r.end(result)
			}
		}
		if result := r.step(in); result != matched {
			return result
		}
		r.state = (r.state + 1) % (inElementValue + 1)
	}
}

func (r *elementsReader) end(result status) status {
	switch {
	case result == waiting:
	case r.call.announced:
		r.call.write("}")
	default:
		r.call.write("{}")
	}
	return result
}

func (r *elementsReader) step(in *input) status {
	switch r.state {
	case beforeElement:
		return in.acceptLoosely(r.syntax.BeforeName)
	case inElementName:
		more, whole := in.takeWord(elementNameEnders)
		r.key = append(r.key, more...)
		if !whole {
			return waiting
		}
		return matched
	case afterElementName:
		return r.beginValue(in)
	case beforeElementValue:
		blank := r.syntax.AfterName[len(strings.TrimRight(r.syntax.AfterName, space)):]
		if result := in.accept(blank); result == waiting {
			return waiting
		}
		return matched
	}
	return r.readValue(in)
}

func (r *elementsReader) beginValue(in *input) status {
	index, bytes, result := in.seesAnyLoosely(r.syntax.AfterName, r.syntax.AfterStringName)
	if result != matched {
		return result
	}
	in.take(bytes)
	key := string(r.key)
	r.key = nil
	types := r.call.tools.typesOf(r.call.name).Of(key)
	switch {
	case index == 1:
		types = schema.OnlyStrings
	case r.syntax.AfterStringName != "":
		types = schema.NoStrings
	}
	if r.call.announced {
		r.call.write(", " + quote(key) + ": ")
	} else {
		r.call.write("{" + quote(key) + ": ")
	}
	r.value = &bareValue{types: types, write: r.call.write, constrained: r.valueEnders == nil}
	return matched
}

func (r *elementsReader) readValue(in *input) status {
	for {
		text, _ := in.until("<")
		r.add(text.text)
		switch r.seesEnd(in) {
		case waiting:
			return waiting
		case matched:
			in.acceptLoosely(r.syntax.AfterValue)
			r.newline = false
			r.value.end()
			return matched
		}
		r.add(in.take(1).text)
	}
}

func (r *elementsReader) seesEnd(in *input) status {
	if in.text == "" && in.ended {
		return matched
	}
	if r.valueEnders == nil {
		if in.text != "" && r.value.inLiteralString() {
			return failed
		}
		_, result := in.sees(r.syntax.BareStringsEndAt)
		return result
	}
	index, _, result := in.seesAnyLoosely(r.valueEnders...)
	if result == matched && r.valueEnders[index] == r.syntax.BeforeName && r.hasLines() && !r.newline {
		return failed // An element begins a line.
	}
	return result
}

// hasLines reports whether a value stands on lines of its own.
func (r *elementsReader) hasLines() bool { return strings.HasPrefix(r.syntax.AfterValue, "\n") }

func (r *elementsReader) add(text string) {
	if text == "" {
		return
	}
	if r.newline {
		r.value.add("\n")
	}
	if r.hasLines() {
		text, r.newline = strings.CutSuffix(text, "\n")
	}
	r.value.add(text)
}
