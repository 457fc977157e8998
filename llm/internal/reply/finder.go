package reply

import (
	"slices"
	"strings"
)

// sink takes what a finder finds. Each piece of the input comes as either text or markup.
type sink interface {
	text(span)
	markup(span) // of calls, with their arguments
	beginCall(name string)
	arguments(piece string)
}

// finder splits text into calls and the rest. What turns out to be no call, before its arguments begin,
// is text.
type finder struct {
	*callRules
	sink sink

	state  finderState
	held   []byte // what may still be text
	heldAt int    // its offset
	call   call
	reader callReader
	inside bool // of the markup round all calls
	listed bool // another call may follow without a marker
}

// callRules are what the finders of one request have in common.
type callRules struct {
	syntax      *syntax
	tools       *toolbox
	constrained bool // a grammar holds the model to the syntax
	mustCall    bool
	onlyAtStart bool // calls come in place of text

	openers, closers, head, valueEnders []string
}

func newCallRules(s *syntax, r *Rules, constrained bool) *callRules {
	c := &callRules{
		syntax: s, tools: r.toolbox(), constrained: constrained, mustCall: r.MustCall,
		onlyAtStart: r.Content != nil || s.leading, openers: s.openers(), closers: s.closers(), head: pieces(s.head),
	}
	if s.arguments.hasElements() {
		c.tools.readTypes()
	}
	if s.arguments.hasElements() && !constrained {
		c.valueEnders = s.valueEnders()
	}
	return c
}

type finderState int

const (
	atStart finderState = iota
	inText
	atOpener
	beforeCall
	inCall
	inBrokenCall // whose arguments are malformed, and are passed on as they are
	afterCall
)

func (f *finder) read(in *input) {
	for f.step(in) {
	}
}

// step reads as far as the state holds, and reports whether to go on.
func (f *finder) step(in *input) bool {
	if f.state == inText {
		return f.readText(in)
	}
	before := in.span
	next, isMarkup := f.readMarkup(in)
	if len(f.held) == 0 {
		f.heldAt = before.offset
	}
	f.held = append(f.held, before.text[:len(before.text)-len(in.text)]...)
	switch {
	case isMarkup:
		f.sink.markup(f.release())
	case next == inText:
		f.sink.text(f.release())
	}
	progress := next != f.state || len(in.text) < len(before.text)
	f.state = next
	return progress
}

func (f *finder) release() span {
	held := span{string(f.held), f.heldAt}
	f.held = f.held[:0]
	return held
}

func (f *finder) readText(in *input) bool {
	if f.onlyAtStart {
		f.sink.text(in.takeAll())
		return false
	}
	text, opener := in.until(f.openers...)
	f.sink.text(text)
	if opener != "" {
		f.state, f.inside = atOpener, false
	}
	return opener != ""
}

// readMarkup returns the next state, and whether all that has been read so far belongs to a call.
func (f *finder) readMarkup(in *input) (next finderState, isMarkup bool) {
	switch f.state {
	case atStart:
		return f.readStart(in), false
	case atOpener:
		return f.readOpener(in), false
	case beforeCall:
		return f.beginCall(in), false
	case inCall:
		next = f.readCall(in)
		return next, f.call.announced
	case inBrokenCall:
		return f.readBrokenCall(in), true
	}
	return f.readAfterCall(in)
}

// readStart tries a call without any opener, which only the start of the text may have.
func (f *finder) readStart(in *input) finderState {
	in.takeSpace()
	switch _, result := in.sees(f.openers...); {
	case result == matched:
		return atOpener
	case result == waiting || in.text == "" && !in.ended:
		return atStart
	case f.constrained && !f.syntax.isBare():
		return inText
	case strings.HasPrefix(in.text, "[") && strings.HasSuffix(strings.TrimRight(f.syntax.open, space), "["):
		in.take(1)
	case !f.syntax.isObject:
		return inText
	}
	f.call = call{unmarked: true}
	return beforeCall
}

// readOpener reads what opens all calls, if that is the opener which comes next.
func (f *finder) readOpener(in *input) finderState {
	s := f.syntax
	opener, _ := in.sees(f.openers...)
	f.call = call{unmarked: s.isBare() || s.leading || !f.inside && opener != f.openers[0]}
	if opener != s.optionalOpen && opener != firstTag(s.open) {
		return beforeCall
	}
	switch result := in.acceptLoosely(s.open + s.optionalOpen); result {
	case waiting:
		return atOpener
	case failed:
		in.take(len(opener))
	}
	f.inside = true
	return beforeCall
}

func (f *finder) beginCall(in *input) finderState {
	in.takeSpace()
	if result := in.acceptLoosely(f.syntax.before); result == waiting {
		return beforeCall
	}
	f.call = call{sink: f.sink, tools: f.tools, unmarked: f.call.unmarked}
	f.reader = f.newReader(&f.call)
	return inCall
}

func (f *finder) newReader(c *call) callReader {
	a := &f.syntax.arguments
	switch {
	case f.syntax.isObject:
		return &objectReader{call: c}
	case a.hasElements():
		enders := slices.Concat(f.closers, f.openers, []string{endOfText})
		elements := &elementsReader{call: c, syntax: a, enders: enders, valueEnders: f.valueEnders}
		return &headReader{call: c, pieces: f.head, arguments: elements}
	}
	return &headReader{call: c, pieces: f.head, arguments: newLiteralArguments(a, c.write)}
}

func (f *finder) readCall(in *input) finderState {
	switch result := f.reader.read(in); {
	case result == waiting:
		return inCall
	case result == matched:
		f.listed = f.inside && isBlank(f.syntax.separator+f.syntax.before)
		return afterCall
	case f.call.announced:
		return inBrokenCall
	}
	return inText
}

func (f *finder) readBrokenCall(in *input) finderState {
	stops := slices.Clone(f.openers)
	for _, closer := range f.closers {
		if at := strings.IndexByte(closer, '<'); at >= 0 {
			stops = append(stops, firstTag(closer[at:]))
		}
	}
	text, found := in.until(stops...)
	f.call.write(text.text)
	if found == "" {
		return inBrokenCall
	}
	f.listed = false
	return afterCall
}

func (f *finder) readAfterCall(in *input) (next finderState, isMarkup bool) {
	in.takeSpace()
	switch _, result := in.sees(f.openers...); {
	case result == matched:
		return atOpener, false
	case result == waiting || in.text == "":
		return afterCall, false
	}
	s := f.syntax
	lastTag := s.close[max(strings.LastIndexByte(s.close, '<'), 0):]
	markups := slices.Concat([]string{s.separator}, f.closers, []string{lastTag, firstTag(s.close)})
	index, bytes, result := in.seesAnyLoosely(markups...)
	in.take(bytes)
	switch {
	case result == waiting:
		return afterCall, false
	case result == matched && index == 0:
		f.listed = true
		return afterCall, false
	case result == matched:
		f.inside = f.inside && !strings.Contains(s.close, markups[index])
		f.listed = f.listed && f.inside
		return afterCall, true
	case f.listed:
		return beforeCall, false
	}
	return inText, false
}

// finish passes on what is held, and what is left of a reply that has been cut off.
func (f *finder) finish(in *input) {
	f.read(in)
	if len(f.held) == 0 {
		f.heldAt = in.offset
	}
	f.held = append(f.held, in.takeAll().text...)
	mayBeText := f.state == atStart || f.state == inText || f.syntax.isBare()
	switch {
	case f.state == inBrokenCall, f.state == afterCall, f.state == inCall && f.call.announced,
		f.mustCall, f.constrained && !mayBeText:
		f.sink.markup(f.release())
	default:
		f.sink.text(f.release())
	}
}

// heldFrom returns the offset of the first character that may still come out as text.
func (f *finder) heldFrom(in *input) int {
	if len(f.held) > 0 {
		return f.heldAt
	}
	return in.offset
}
