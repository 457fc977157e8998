package tokenizer

import (
	"errors"
	"slices"
	"unicode/utf8"
)

// maxRegexDepth bounds the stack. It counts the nodes of a repeated group once for each iteration.
const maxRegexDepth = 1 << 17

var errRegexTooDeep = errors.New("a group in a pattern of the tokenizer repeats too often in this text")

// regex is a backtracking matcher that counts its steps. regexp2's own matcher can be stopped only
// by a clock whose goroutine outlives the call, and needs the text as runes.
type regex struct {
	start *regexNode
	loops int
}

// loopState is how many iterations a loop over a group has made, and where the last one began.
type loopState struct{ iterations, began int }

// search is the state of one call of [regex.find].
type search struct {
	text      string
	meter     *meter
	depth     int
	nextStart int // no match starts before this offset
}

// find is a [pattern].
func (re *regex) find(text string, from int, m *meter) (start, end int) {
	m.loops = slices.Grow(m.loops[:0], re.loops)[:re.loops]
	s := search{text: text, meter: m}
	for start = from; start <= len(text); start = max(s.nextStart, afterCharacter(text, start)) {
		end = s.match(re.start, start)
		if m.err != nil {
			break
		}
		if end != none {
			return start, end
		}
	}
	return none, none
}

// match returns where the match from n onward ends, or none.
func (s *search) match(n *regexNode, at int) int {
	for ; n != nil && at != none; n = n.next {
		if ok := s.meter.spend(1); !ok {
			return none
		}
		switch n.op {
		case opChars:
			at = s.takeLeast(n, at)
			if at != none && n.min < n.max {
				return s.takeMore(n, at)
			}
		case opAssert:
			if !n.holds(s.text, at) {
				return none
			}
		case opEither:
			return s.either(n.branches, at)
		case opLoop:
			return s.matchWith(n.loop, loopState{0, none}, n.next, at)
		case opRepeat:
			return s.repeat(n, at)
		case opAtomic:
			at = s.match(n.branches[0], at)
		case opLook:
			if end := s.match(n.branches[0], at); (end == none) != n.negated {
				return none
			}
		case opSkipStart:
			s.nextStart = max(s.nextStart, at)
		}
	}
	return at
}

// take returns the offset past one character of n's class, or none.
func (s *search) take(n *regexNode, at int) int {
	if !n.backward && at < len(s.text) && s.text[at] < utf8.RuneSelf {
		if n.class.ascii[s.text[at]] {
			return at + 1
		}
		return none
	}
	r, past := s.read(at, n.backward)
	if past == at || !n.class.contains(r) {
		return none
	}
	return past
}

// read returns the character after or before an offset, and the offset on its other side.
func (s *search) read(at int, backward bool) (r rune, past int) {
	if backward {
		r, size := utf8.DecodeLastRuneInString(s.text[:at])
		return r, at - size
	}
	r, size := utf8.DecodeRuneInString(s.text[at:])
	return r, at + size
}

// takeLeast takes the n.min characters that n must match.
func (s *search) takeLeast(n *regexNode, at int) int {
	for count := 0; count < n.min && at != none; count++ {
		at = s.take(n, at)
		s.meter.steps++
	}
	return at
}

// takeMore matches the further characters that n may take, and what follows them.
func (s *search) takeMore(n *regexNode, least int) int {
	at := least
	for count := n.min; count < n.max && s.meter.err == nil; count++ {
		if n.lazy {
			if end := s.match(n.next, at); end != none {
				return end
			}
		}
		past := s.take(n, at)
		if past == none && n.lazy {
			return none
		}
		if past == none {
			break
		}
		at = past
		s.meter.steps++
	}
	for {
		end := s.match(n.next, at)
		if end != none || at == least || n.lazy || n.possessive || s.meter.err != nil {
			return end
		}
		_, at = s.read(at, !n.backward)
	}
}

func (s *search) either(branches []*regexNode, at int) int {
	for _, branch := range branches {
		if end := s.match(branch, at); end != none || s.meter.err != nil {
			return end
		}
	}
	return none
}

// repeat chooses between another iteration of a loop and what follows the loop.
func (s *search) repeat(n *regexNode, at int) int {
	state := s.meter.loops[n.loop]
	switch {
	case state.iterations < n.min:
		return s.iterate(n, at)
	case state.iterations == n.max || state.began == at: // an empty iteration is the last
		return s.match(n.next, at)
	case n.lazy:
		if end := s.match(n.next, at); end != none {
			return end
		}
		return s.iterate(n, at)
	}
	if end := s.iterate(n, at); end != none {
		return end
	}
	return s.match(n.next, at)
}

func (s *search) iterate(n *regexNode, at int) int {
	s.depth += n.size
	if s.depth > maxRegexDepth {
		s.meter.fail(errRegexTooDeep)
	}
	end := s.matchWith(n.loop, loopState{s.meter.loops[n.loop].iterations + 1, at}, n.branches[0], at)
	s.depth -= n.size
	return end
}

// matchWith matches with a loop's state replaced, and then restores it.
func (s *search) matchWith(loop int, state loopState, n *regexNode, at int) int {
	saved := s.meter.loops[loop]
	s.meter.loops[loop] = state
	end := s.match(n, at)
	s.meter.loops[loop] = saved
	return end
}
