package grammar

import "strings"

// Forced returns up to limit bytes that the answer must go on with, for use as drafts. Where only
// white space is open to choice, as between the parts of JSON, it guesses that the model spaces as
// it has before. A marker comes as its text.
func (m *Matcher) Forced(limit int) (forced []byte) {
	_ = m.use(func(a *automaton) error { // Mask will report an error, if the answer gets there.
		forced = a.forced(m.left, m.spacing, limit)
		return nil
	})
	return forced
}

func (a *automaton) forced(left *Expr, spacing spacing, limit int) (forced []byte) {
	for len(forced) < limit && !left.nullable() {
		next, spaced, ok := onlyVisibleByte(a.edgesOf(left))
		if !ok {
			break
		}
		text := next
		if spaced {
			text = spacing.guess(next) + next
		}
		after := a.after(left, text)
		if after == Nothing {
			text = next
			after = a.after(left, text)
		}
		forced = append(forced, text...)
		spacing.read(text)
		left = after
	}
	return forced[:min(len(forced), limit)]
}

const whiteSpace = " \t\n"

// onlyVisibleByte returns the only byte that edges have, apart from white space and special tokens,
// and whether they have white space too. White space counts if it is all that they have.
func onlyVisibleByte(edges []edge) (only string, spaced, ok bool) {
	var visible, blank []byte
	for _, e := range edges {
		for c := int(e.low); c <= int(e.high) && len(visible) <= 1; c++ {
			switch {
			case strings.IndexByte(whiteSpace, byte(c)) >= 0:
				blank = append(blank, byte(c))
			case byte(c) != specialQuote[0]:
				visible = append(visible, byte(c))
			}
		}
	}
	if len(visible) == 0 {
		return string(blank), false, len(blank) == 1
	}
	return string(visible), len(blank) > 0, len(visible) == 1
}

// spacing remembers how an answer lays out JSON.
type spacing struct {
	last  byte   // the last byte that was no white space
	blank string // the white space since then
	quote bool   // the text is inside a string
	depth int    // brackets that are open

	indent  string // of one level; empty while the answer is on one line
	compact bool   // a colon has had no space after it
}

func (s *spacing) read(text string) {
	const longestBlank = 64
	for _, c := range []byte(text) {
		if strings.IndexByte(whiteSpace, c) >= 0 {
			if len(s.blank) < longestBlank {
				s.blank += string(c)
			}
			continue
		}
		if s.quote {
			s.quote = c != '"' || s.last == '\\'
		} else {
			s.readOutsideString(c)
		}
		s.last, s.blank = c, ""
	}
}

func (s *spacing) readOutsideString(c byte) {
	if s.last == ':' {
		s.compact = s.blank == ""
	}
	if indent, ok := strings.CutPrefix(s.blank, "\n"); ok && s.depth == 1 && !isCloser(c) {
		s.indent = indent
	}
	switch {
	case c == '"':
		s.quote = true
	case c == '{' || c == '[':
		s.depth++
	case isCloser(c):
		s.depth = max(s.depth-1, 0)
	}
}

func isCloser(c byte) bool { return c == '}' || c == ']' }

// guess returns the white space that is likely still to come before next.
func (s *spacing) guess(next string) string {
	const deepest = 64
	depth := min(s.depth, deepest)
	whole := ""
	switch {
	case s.indent != "" && isCloser(next[0]):
		whole = "\n" + strings.Repeat(s.indent, max(depth-1, 0))
	case s.indent != "" && strings.IndexByte("{[,", s.last) >= 0:
		whole = "\n" + strings.Repeat(s.indent, depth)
	case !s.compact && (s.last == ':' || s.last == ','):
		whole = " "
	}
	if rest, ok := strings.CutPrefix(whole, s.blank); ok {
		return rest
	}
	return ""
}
