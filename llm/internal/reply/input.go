package reply

import "strings"

// status is the outcome of reading from text that may go on.
type status int

const (
	waiting status = iota // more text is needed
	matched
	failed
)

// endOfText, in markup, matches where the model has ended its reply. No valid UTF-8 has this byte.
const endOfText = "\xff"

// maxLooseSpace is the most white space that markup may have. It bounds the text that is held back.
const maxLooseSpace = 64

// input is the text that has come and has not been read. It consists of whole characters. Readers leave
// in it only what may become markup, so that reading takes linear time.
type input struct {
	span
	ended bool // the model has ended its reply, as opposed to being cut off
}

func (in *input) take(bytes int) (head span) {
	head, in.span = in.cut(bytes)
	return head
}

func (in *input) takeAll() span { return in.take(len(in.text)) }

func (in *input) takeSpace() span {
	return in.take(len(in.text) - len(strings.TrimLeft(in.text, space)))
}

// takeWord takes the text before the first of some characters, and reports whether the word is whole.
func (in *input) takeWord(enders string) (word string, whole bool) {
	if end := strings.IndexAny(in.text, enders); end >= 0 {
		return in.take(end).text, true
	}
	return in.takeAll().text, in.ended
}

// lacking is the status of a reader that has run out of text.
func (in *input) lacking() status {
	if in.ended {
		return failed
	}
	return waiting
}

// sees tells whether exactly one of the markers comes next, and which.
func (in *input) sees(markers ...string) (string, status) { return in.seesAt(0, markers) }

func (in *input) seesAt(at int, markers []string) (string, status) {
	text, result := in.text[at:], failed
	for _, marker := range markers {
		if marker != "" && strings.HasPrefix(text, marker) {
			return marker, matched
		}
		if marker != "" && strings.HasPrefix(marker, text) {
			result = in.lacking()
		}
	}
	return "", result
}

// accept takes a marker if exactly that comes next.
func (in *input) accept(marker string) status {
	found, result := in.sees(marker)
	in.take(len(found))
	return result
}

// until takes the text before the first marker, or before what may become one. It leaves the marker.
func (in *input) until(markers ...string) (text span, found string) {
	for at := range len(in.text) {
		if marker, result := in.seesAt(at, markers); result != failed {
			return in.take(at), marker
		}
	}
	return in.takeAll(), ""
}

// seesLoosely tells whether markup comes next if white space is ignored, and how many bytes it has.
func (in *input) seesLoosely(markup string) (bytes int, result status) {
	skipped := 0
	for i := range len(markup) {
		if isSpace(markup[i]) {
			continue
		}
		for bytes < len(in.text) && isSpace(in.text[bytes]) && skipped < maxLooseSpace {
			bytes++
			skipped++
		}
		switch {
		case bytes == len(in.text) && in.ended && markup[i:] == endOfText:
			return bytes, matched
		case bytes == len(in.text):
			return 0, in.lacking()
		case in.text[bytes] != markup[i]:
			return 0, failed
		}
		bytes++
	}
	return bytes, matched
}

// seesAnyLoosely is seesLoosely for the first of several pieces of markup that does not fail.
func (in *input) seesAnyLoosely(markups ...string) (index, bytes int, result status) {
	for i, markup := range markups {
		if bytes, result := in.seesLoosely(markup); result != failed && !isBlank(markup) {
			return i, bytes, result
		}
	}
	return 0, 0, failed
}

// acceptLoosely takes markup if it comes next with any white space.
func (in *input) acceptLoosely(markup string) status {
	bytes, result := in.seesLoosely(markup)
	in.take(bytes)
	return result
}

const space = " \t\r\n"

func isSpace(c byte) bool { return strings.IndexByte(space, c) >= 0 }

func isBlank(text string) bool { return strings.TrimLeft(text, space) == "" }
