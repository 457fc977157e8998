package reply

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Delta is what some more text adds to a reply.
type Delta struct {
	Reasoning, Content string
	Calls              []Call
}

// Call is a piece of a tool call. The first piece has the Name, and the Arguments of all join to a JSON object.
type Call struct {
	Index           int // among the reply's calls
	Name, Arguments string
}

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
	oneCall bool // calls after the first are dropped

	state              state
	reasoning, content part
	call               pendingCall
	found              []Call
	called             int   // calls so far
	offsets            []int // of the last delta's content
}

// pendingCall is what may turn out to be a call.
type pendingCall struct {
	opener  span
	body    []byte  // the text after the opener
	starts  []start // of the body's contiguous pieces, which hidden markers separate
	next    int     // the offset that would continue the last piece
	checked int     // bytes of body that quoted accounts for
	quoted  bool
	object  objectEnd // for a call without markers
}

// start is where a contiguous piece of a call begins: in its body, and in the reply.
type start struct{ at, offset int }

func (c *pendingCall) add(s span) {
	if len(c.starts) == 0 || s.offset != c.next {
		c.starts = append(c.starts, start{len(c.body), s.offset})
	}
	c.body = append(c.body, s.text...)
	c.next = s.offset + utf8.RuneCountInString(s.text)
}

// Push adds text to the reply, and returns the parts that are now certain.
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

// Offsets returns, for each byte of the last delta's Content, the index of its character in all the text pushed.
func (p *Parser) Offsets() []int { return p.offsets }

// Thinking reports whether the text so far ends within the reply's thinking.
func (p *Parser) Thinking() bool { return p.state == thinking }

// Settled returns a count of leading characters, of all the text pushed, none of which can come out as
// content in a later delta.
func (p *Parser) Settled() int {
	switch {
	case len(p.content.blank.offsets) > 0:
		return p.content.blank.offsets[0]
	case p.state == calling && p.call.opener.text != "":
		return p.call.opener.offset
	case p.state == calling && len(p.call.starts) > 0:
		return p.call.starts[0].offset
	}
	return p.scanner.held.offset
}

func (p *Parser) take() Delta {
	var d Delta
	for _, call := range p.found {
		if p.called == 0 || !p.oneCall {
			call.Index = p.called
			d.Calls = append(d.Calls, call)
			p.called++
		}
	}
	d.Reasoning, _ = p.reasoning.take()
	d.Content, p.offsets = p.content.take()
	p.found = nil
	return d
}

func (p *Parser) text(s span) {
	for s.text != "" {
		switch p.state {
		case thinking:
			p.reasoning.write(s)
			return
		case calling:
			s = p.continueCall(s)
		default:
			s = p.answer(s)
		}
	}
}

// answer takes text as content, up to where a call without markers may start.
func (p *Parser) answer(s span) (rest span) {
	blank, words := s.cut(len(s.text) - len(strings.TrimLeft(s.text, space)))
	if words.text != "" {
		p.state = answering
	}
	opens := strings.HasPrefix(words.text, "{") || strings.HasPrefix(words.text, ";") && p.content.interrupted
	if p.calls == bareJSON && !p.content.started && opens {
		p.content.write(blank)
		p.state = calling
		p.call = pendingCall{}
		return words
	}
	p.content.write(s)
	if p.state == answering && p.calls == nil {
		p.content.release() // no call can follow, so the held white space stays
	}
	return span{}
}

// continueCall adds text to the call, and returns what is left after its end.
func (p *Parser) continueCall(s span) (rest span) {
	n := len(s.text)
	ended := false
	if p.calls == bareJSON {
		n, ended = p.call.object.find(s.text)
	}
	head, rest := s.cut(n)
	p.call.add(head)
	if ended {
		p.endCall(span{})
	}
	return rest
}

func (p *Parser) marker(s span) {
	switch marker := s.text; {
	case p.state == starting && marker == thinkOpener:
		p.state = thinking
		p.content = part{}
	case p.state == thinking && marker == thinkOpener && !p.reasoning.started:
		// The model repeats what the prompt ended with.
	case p.state == thinking && marker == thinkCloser:
		p.state = answering
		p.content.trimsStart = true
	case p.state == thinking, p.calls == nil, marker != p.calls.opener && marker != p.calls.closer, p.quoting():
		p.text(p.visible(s))
	case marker == p.calls.opener:
		if p.state == calling {
			p.abandonCall()
		}
		p.state = calling
		p.call = pendingCall{opener: p.visible(s)}
	case p.state == calling:
		p.endCall(s)
	default:
		p.text(p.visible(s))
	}
}

// quoting reports whether the text so far ends inside one of a call's values.
func (p *Parser) quoting() bool {
	if p.state != calling || p.calls.quotes == nil {
		return false
	}
	c := &p.call
	c.quoted = p.calls.quotes(string(c.body[c.checked:]), c.quoted)
	c.checked = len(c.body)
	return c.quoted
}

func (p *Parser) endCall(closer span) {
	calls := p.calls.parse(string(p.call.body), p.tools)
	if calls == nil {
		p.abandonCall()
		p.content.write(p.visible(closer))
		return
	}
	p.found = append(p.found, calls...)
	p.content.interrupt()
	p.state = answering
}

func (p *Parser) abandonCall() {
	c := &p.call
	p.content.write(c.opener)
	for i, from := range c.starts {
		end := len(c.body)
		if i+1 < len(c.starts) {
			end = c.starts[i+1].at
		}
		p.content.write(span{string(c.body[from.at:end]), from.offset})
	}
	p.state = answering
}

// visible returns a marker as text, which for a special token is nothing.
func (p *Parser) visible(marker span) span {
	if slices.Contains(p.special, marker.text) {
		return span{}
	}
	return marker
}
