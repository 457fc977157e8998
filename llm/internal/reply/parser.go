package reply

import "unicode/utf8"

// Delta is what some more text adds to a reply.
type Delta struct {
	Reasoning, Content string
	Calls              []Call
}

// Call is a piece of a tool call. The first piece has the Name, and the Arguments of all join to a JSON
// object, unless the reply is cut off or the model writes them wrong.
type Call struct {
	Index           int // among the reply's calls
	Name, Arguments string
}

// Parser reads one reply as it is generated. However the reply is cut into pushes, the deltas join to the
// same result, and their text is valid UTF-8. A Parser belongs to one goroutine at a time.
type Parser struct {
	reader  reader
	in      input
	partial string // the first bytes of a character
	out     *output
	offsets []int // of the last delta's content
}

// reader splits one reply into its parts.
type reader interface {
	// read takes from the input all that it can decide on.
	read(in *input)
	// finish takes the rest, at the end of the reply.
	finish(in *input)
	thinking() bool
	// heldFrom returns the offset of the first character that it may still write to the content.
	heldFrom(in *input) int
}

// Push adds text to the reply, and returns the parts that are now certain.
func (p *Parser) Push(text string) Delta {
	text = p.partial + text
	whole := len(text)
	for at := max(whole-utf8.UTFMax+1, 0); at < whole; at++ {
		if !utf8.FullRuneInString(text[at:]) {
			whole = at
		}
	}
	p.partial = text[whole:]
	p.in.text += repaired(text[:whole])
	p.reader.read(&p.in)
	return p.take()
}

// repaired returns text with U+FFFD for each byte that is not valid UTF-8.
func repaired(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}

// Flush ends a reply that the model has ended, and returns what was held back. It makes up for missing
// markup at the end of a call.
func (p *Parser) Flush() Delta {
	p.in.ended = true
	return p.CutOff()
}

// CutOff is Flush for a reply that a limit has ended. An unfinished call stays unfinished.
func (p *Parser) CutOff() Delta {
	p.in.text += repaired(p.partial)
	p.partial = ""
	p.reader.finish(&p.in)
	p.out.finish()
	return p.take()
}

// Offsets returns, for each byte of the last delta's Content, the index of its character in all the text pushed.
func (p *Parser) Offsets() []int { return p.offsets }

// Thinking reports whether the text so far ends within the reply's thinking.
func (p *Parser) Thinking() bool { return p.reader.thinking() }

// Settled returns a count of leading characters, of all the text pushed, none of which can come out as
// content in a later delta.
func (p *Parser) Settled() int {
	if blank := p.out.content.blank.offsets; len(blank) > 0 {
		return blank[0]
	}
	if p.out.unfiltered.text != "" {
		return p.out.unfiltered.offset
	}
	return p.reader.heldFrom(&p.in)
}

func (p *Parser) take() (d Delta) {
	d.Reasoning, _ = p.out.reasoning.take()
	d.Content, p.offsets = p.out.content.take()
	d.Calls = p.out.calls.take()
	return d
}
