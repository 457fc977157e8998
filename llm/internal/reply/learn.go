package reply

import (
	"strings"

	"github.com/quire/quire/llm/internal/schema"
)

// learn returns the syntax with the white space and the keywords of a template, if text begins with that
// template's rendering of a count of probe calls.
func (s syntax) learn(text string, calls int) (*syntax, bool) {
	l := learner{in: input{span: span{text: text}, ended: true}, ok: true}
	learned := s
	learned.open = l.markup(s.open) + l.space()
	for i := range calls {
		if i > 0 {
			learned.separator = l.markup(s.separator) + l.space()
		}
		learned.before = l.markup(s.before)
		learned.head = l.pieces(s.head)
		learned.arguments = l.arguments(s.arguments)
		learned.tail = l.pieces(s.tail)
		learned.after = l.markup(s.after)
	}
	learned.close = l.markup(s.close)
	learned.single = calls == 1
	return &learned, l.ok
}

// learner reads a rendering, and notes whether all has matched.
type learner struct {
	in input
	ok bool
}

// markup returns markup as the rendering has it, with the white space before it.
func (l *learner) markup(markup string) string {
	bytes, result := l.in.seesLoosely(markup)
	l.ok = l.ok && result == matched
	return l.in.take(bytes).text
}

func (l *learner) space() string { return l.in.takeSpace().text }

func (l *learner) pieces(text string) (learned string) {
	for _, piece := range pieces(text) {
		switch piece {
		case nameHole:
			learned += l.space() + piece
			l.markup(probeName)
		case idHole:
			learned += piece
			l.in.takeWord(wordEnders)
		default:
			learned += l.markup(piece)
		}
	}
	return learned
}

// arguments reads the probe's: {"alpha": true, "beta": [true, 7]}.
func (l *learner) arguments(a argumentSyntax) argumentSyntax {
	learned := a
	learned.open = l.markup(a.open)
	learned.BeforeFirst = l.space()
	learned.BeforeName = l.markup(a.BeforeName)
	l.markup("alpha")
	learned.AfterName = l.markup(a.AfterName) + l.space()
	words := l.keyword()
	learned.AfterValue = l.markup(a.AfterValue)
	learned.Separator = l.markup(a.Separator) + l.space()

	l.markup(a.BeforeName + "beta" + a.AfterName + "[")
	values := *l.keyword()
	values.Comma = l.markup(",") + l.space()
	values.Colon = strings.Replace(values.Comma, ",", ":", 1)
	values.Quote = a.Values.Quote
	l.markup("7]" + a.AfterValue)
	learned.close = l.markup(a.close)

	learned.Values = &values
	if words.True != values.True {
		learned.Words = words
	}
	return learned
}

// keyword reads true, and returns the notation that spells it so.
func (l *learner) keyword() *schema.Notation {
	if result := l.in.accept(schema.Python.True); result == matched {
		return schema.Python
	}
	l.markup(schema.JSON.True)
	return schema.JSON
}
