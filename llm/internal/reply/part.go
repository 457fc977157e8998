package reply

import "strings"

// part collects the reasoning or the content. It holds back white space until it
// is known not to border on thinking or on a call.
type part struct {
	ready       []byte
	blank       []byte // the white space since the last word
	trimsStart  bool   // white space before the first word is dropped
	started     bool   // there has been a word
	interrupted bool   // there has been a call since the last word
}

func (p *part) write(text string) {
	if p.trimsStart && !p.started {
		text = strings.TrimLeft(text, space)
	}
	words := strings.TrimRight(text, space)
	if words != "" {
		p.release()
		p.ready = append(p.ready, words...)
		p.started, p.interrupted = true, false
	}
	p.blank = append(p.blank, text[len(words):]...)
}

// release gives out the white space that is held back.
func (p *part) release() {
	p.ready, p.blank = append(p.ready, p.blank...), p.blank[:0]
}

// interrupt drops the white space before a call.
func (p *part) interrupt() {
	p.blank, p.trimsStart, p.interrupted = p.blank[:0], true, true
}

// finish keeps white space at the end, unless it follows a call.
func (p *part) finish() {
	if !p.interrupted {
		p.release()
	}
}

func (p *part) take() string {
	text := string(p.ready)
	p.ready = p.ready[:0]
	return text
}
