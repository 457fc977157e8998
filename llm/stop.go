package llm

import "strings"

// stopper cuts streamed text at a stop string. It holds back what may become one.
type stopper struct {
	stops []string
	held  string
}

// pass returns the text that is certain to be part of the answer, and the
// stop string that has ended it, if any. With last it holds nothing back.
func (s *stopper) pass(text string, last bool) (certain, stop string) {
	text, s.held = s.held+text, ""

	// The stop string that is complete first wins, however tokens divide the text.
	start, end := len(text), len(text)+1
	for _, stop := range s.stops {
		if at := strings.Index(text, stop); at >= 0 && (at+len(stop) < end || at+len(stop) == end && at < start) {
			start, end = at, at+len(stop)
		}
	}
	if start < len(text) {
		return text[:start], text[start:end]
	}
	if last {
		return text, ""
	}

	for at := range text {
		for _, stop := range s.stops {
			if strings.HasPrefix(stop, text[at:]) {
				s.held = text[at:]
				return text[:at], ""
			}
		}
	}
	return text, ""
}
