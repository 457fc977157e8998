package reply

import (
	"slices"
	"strings"
)

// Delta is what some more text adds to a reply.
type Delta struct {
	Reasoning, Content string
	Calls              []Call
}

// Call is a whole tool call. Its Arguments are a JSON object.
type Call struct{ Name, Arguments string }

type state int

const (
	answering state = iota
	starting        // nothing but white space so far, and thinking may follow
	thinking
	calling
)

// Parser reads one reply as it is generated. However the reply is cut into pushes,
// the deltas join to the same result, and their text is valid UTF-8. A call that
// is malformed or cut off comes out as content. A Parser belongs to one goroutine
// at a time.
type Parser struct {
	scanner scanner
	special []string // markers that are never given out as text
	calls   *syntax  // nil if calls are not looked for
	tools   *toolbox

	state              state
	reasoning, content part
	call               pendingCall
	found              []Call
}

// pendingCall is what may turn out to be a call.
type pendingCall struct {
	body    []byte // the text after the opener
	checked int    // bytes of body that quoted accounts for
	quoted  bool
	object  objectEnd // for a call without markers
}

// Push returns what text decides.
func (p *Parser) Push(text string) Delta {
	p.scanner.scan(text, false, p.text, p.marker)
	return p.take()
}

// Flush ends the reply, and returns what was held back.
func (p *Parser) Flush() Delta {
	p.scanner.scan("", true, p.text, p.marker)
	if p.state == calling {
		p.abandonCall()
	}
	p.content.finish()
	return p.take()
}

func (p *Parser) take() Delta {
	d := Delta{Reasoning: p.reasoning.take(), Content: p.content.take(), Calls: p.found}
	p.found = nil
	return d
}

func (p *Parser) text(text string) {
	for text != "" {
		switch p.state {
		case thinking:
			p.reasoning.write(text)
			return
		case calling:
			text = p.continueCall(text)
		default:
			text = p.answer(text)
		}
	}
}

// answer takes text as content, up to where a call without markers may start.
func (p *Parser) answer(text string) (rest string) {
	words := strings.TrimLeft(text, space)
	if words != "" {
		p.state = answering
	}
	if p.calls == bareJSON && !p.content.started && words != "" && (words[0] == '{' || words[0] == ';' && p.content.interrupted) {
		p.content.write(text[:len(text)-len(words)])
		p.state, p.call = calling, pendingCall{}
		return words
	}
	p.content.write(text)
	if p.state == answering && p.calls == nil {
		p.content.release() // nothing can follow that would drop it
	}
	return ""
}

// continueCall adds text to the call, and returns what is left after its end.
func (p *Parser) continueCall(text string) (rest string) {
	n, ended := len(text), false
	if p.calls == bareJSON {
		n, ended = p.call.object.find(text)
	}
	p.call.body = append(p.call.body, text[:n]...)
	if ended {
		p.endCall()
	}
	return text[n:]
}

func (p *Parser) marker(marker string) {
	switch {
	case p.state == starting && marker == thinkOpener:
		p.state, p.content = thinking, part{}
	case p.state == thinking && marker == thinkOpener && !p.reasoning.started:
		// The model repeats what the prompt ended with.
	case p.state == thinking && marker == thinkCloser:
		p.state, p.content.trimsStart = answering, true
	case p.state == thinking, p.calls == nil, marker != p.calls.opener && marker != p.calls.closer, p.quoting():
		p.text(p.visible(marker))
	case marker == p.calls.opener:
		if p.state == calling {
			p.abandonCall()
		}
		p.state, p.call = calling, pendingCall{}
	case p.state == calling:
		p.endCall()
	default:
		p.text(p.visible(marker))
	}
}

// quoting reports whether the text so far ends inside one of a call's values.
func (p *Parser) quoting() bool {
	if p.state != calling || p.calls.quotes == nil {
		return false
	}
	c := &p.call
	c.quoted, c.checked = p.calls.quotes(string(c.body[c.checked:]), c.quoted), len(c.body)
	return c.quoted
}

func (p *Parser) endCall() {
	calls := p.calls.parse(string(p.call.body), p.tools)
	if calls == nil {
		p.abandonCall()
		p.content.write(p.visible(p.calls.closer))
		return
	}
	p.found = append(p.found, calls...)
	p.content.interrupt()
	p.state = answering
}

func (p *Parser) abandonCall() {
	p.content.write(p.visible(p.calls.opener) + string(p.call.body))
	p.state = answering
}

// visible returns a marker as text, which for a special token is nothing.
func (p *Parser) visible(marker string) string {
	if slices.Contains(p.special, marker) {
		return ""
	}
	return marker
}
