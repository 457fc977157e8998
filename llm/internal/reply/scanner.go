package reply

import (
	"strings"
	"unicode/utf8"
)

// scanner cuts a stream into markers and the text between them. It holds back
// only what may become a marker or a character.
type scanner struct {
	markers []string // each starts with "<", and has no other
	held    span
}

// scan adds more to the stream, and passes on what is now certain, or everything at the end of the stream.
func (s *scanner) scan(more string, last bool, text, marker func(span)) {
	rest := s.held.text + more
	offset := s.held.offset
	pass := func(to func(span), text string) {
		to(span{text, offset})
		offset += utf8.RuneCountInString(text)
	}
	done := 0
	at := 0
	emit := func() {
		if done < at {
			pass(text, rest[done:at])
		}
	}
	for at < len(rest) {
		found, undecided := s.match(rest[at:])
		if undecided && !last {
			break
		}
		switch r, size := utf8.DecodeRuneInString(rest[at:]); {
		case found != "":
			emit()
			pass(marker, found)
			at += len(found)
			done = at
		case r == utf8.RuneError && size == 1:
			emit()
			pass(text, string(utf8.RuneError))
			at++
			done = at
		default:
			at += size
		}
	}
	emit()
	s.held = span{rest[at:], offset}
}

// match returns the marker that starts text, or whether more text is needed to tell what does.
func (s *scanner) match(text string) (found string, undecided bool) {
	if text[0] != '<' {
		return "", !utf8.FullRuneInString(text)
	}
	for _, marker := range s.markers {
		if strings.HasPrefix(text, marker) {
			return marker, false
		}
		undecided = undecided || strings.HasPrefix(marker, text)
	}
	return "", undecided
}
