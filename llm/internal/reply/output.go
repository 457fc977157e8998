package reply

import (
	"strings"
	"unicode/utf8"
)

// output collects a reply's parts. It is the sink for what follows the thinking.
type output struct {
	reasoning, content part
	calls              callList

	// verbatim content has been constrained, and keeps its white space and any markers.
	verbatim bool
	// mayCall holds white space back until it is known not to come before a call.
	mayCall bool
	special []string // markers that are never given out as text

	unfiltered, unfilteredReasoning input // what may become a special marker
}

func (o *output) text(s span) {
	if o.verbatim {
		o.content.ready.add(s)
		return
	}
	o.filter(&o.unfiltered, s, &o.content)
	if !o.mayCall {
		o.content.release()
	}
}

func (o *output) think(s span) { o.filter(&o.unfilteredReasoning, s, &o.reasoning) }

// filter writes text to a part, without the special markers.
func (o *output) filter(held *input, s span, to *part) {
	if held.text == "" || s.offset != held.offset+utf8.RuneCountInString(held.text) {
		to.write(held.takeAll())
		held.offset = s.offset
	}
	held.text += s.text
	for {
		text, marker := held.until(o.special...)
		to.write(text)
		if marker == "" {
			return
		}
		held.take(len(marker))
	}
}

func (o *output) markup(span) {}

func (o *output) beginCall(name string) {
	o.content.write(o.unfiltered.takeAll())
	o.content.interrupt()
	o.calls.beginCall(name)
}

func (o *output) arguments(piece string) { o.calls.arguments(piece) }

func (o *output) finish() {
	o.reasoning.write(o.unfilteredReasoning.takeAll())
	o.content.write(o.unfiltered.takeAll())
	o.content.finish()
}

// callList collects pieces of calls.
type callList struct {
	onlyOne bool // calls after the first are dropped
	count   int
	ready   []Call
	pieces  strings.Builder // of the last call's arguments
}

func (l *callList) dropping() bool { return l.onlyOne && l.count > 1 }

func (l *callList) beginCall(name string) {
	l.settle()
	l.count++
	if !l.dropping() {
		l.ready = append(l.ready, Call{Index: l.count - 1, Name: name})
	}
}

func (l *callList) arguments(piece string) {
	if !l.dropping() {
		l.pieces.WriteString(piece)
	}
}

// settle moves the pieces of arguments to their call.
func (l *callList) settle() {
	if l.pieces.Len() == 0 {
		return
	}
	if len(l.ready) == 0 {
		l.ready = []Call{{Index: l.count - 1}}
	}
	l.ready[len(l.ready)-1].Arguments = l.pieces.String()
	l.pieces.Reset()
}

func (l *callList) take() []Call {
	l.settle()
	calls := l.ready
	l.ready = nil
	return calls
}
