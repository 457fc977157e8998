package reply

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// span is a piece of the reply, with the offset of its first character in the reply.
type span struct {
	text   string
	offset int
}

// cut splits a span at a byte offset.
func (s span) cut(bytes int) (head, rest span) {
	return span{s.text[:bytes], s.offset}, span{s.text[bytes:], s.offset + utf8.RuneCountInString(s.text[:bytes])}
}

// located is text from several spans, with the offset of each byte's character.
type located struct {
	bytes   []byte
	offsets []int
}

func (l *located) add(s span) {
	l.offsets = slices.Grow(l.offsets, len(s.text))
	offset := s.offset - 1
	for i := range len(s.text) {
		if utf8.RuneStart(s.text[i]) {
			offset++
		}
		l.offsets = append(l.offsets, offset)
	}
	l.bytes = append(l.bytes, s.text...)
}

// part collects the reasoning or the content. It holds back white space until it
// is known not to border on thinking or on a call.
type part struct {
	ready       located
	blank       located // the white space since the last word
	trimsStart  bool    // white space before the first word is dropped
	started     bool    // there has been a word
	interrupted bool    // there has been a call since the last word
}

func (p *part) write(s span) {
	if p.trimsStart && !p.started {
		_, s = s.cut(len(s.text) - len(strings.TrimLeft(s.text, space)))
	}
	words, blank := s.cut(len(strings.TrimRight(s.text, space)))
	if words.text != "" {
		p.release()
		p.ready.add(words)
		p.started = true
		p.interrupted = false
	}
	p.blank.add(blank)
}

// release gives out the white space that is held back.
func (p *part) release() {
	p.ready.bytes = append(p.ready.bytes, p.blank.bytes...)
	p.ready.offsets = append(p.ready.offsets, p.blank.offsets...)
	p.blank = located{}
}

// interrupt drops the white space before a call.
func (p *part) interrupt() {
	p.blank = located{}
	p.trimsStart = true
	p.interrupted = true
}

// finish keeps white space at the end, unless it follows a call.
func (p *part) finish() {
	if !p.interrupted {
		p.release()
	}
}

func (p *part) take() (text string, offsets []int) {
	text = string(p.ready.bytes)
	offsets = p.ready.offsets
	p.ready = located{bytes: p.ready.bytes[:0]}
	return text, offsets
}
