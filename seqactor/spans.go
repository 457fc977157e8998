package seqactor

import (
	"errors"
	"fmt"
	"sort"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/runs"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// A prompt's spans name tokens by index. That holds while the sequence is plain, as any is until an edit
// other than a truncation. Such an edit must wait until all spans are computed, and they then matter no more.

var errSpanAhead = errors.New(
	"the prompt has a span still to come, and until then tokens can only be appended in order, or removed from the end")

// plain reports whether all tokens have their indices for positions, without holes or shifts.
func plain(all []run) bool {
	return len(all) == 0 || len(all) == 1 && all[0] == run{Count: all[0].Count}
}

// checkSpans refuses runs that end inside a span, or that a span still to come could not follow.
func (s *sequence) checkSpans(after []run) error {
	spans := s.prompt.Spans
	switch {
	case len(spans) == 0:
	case plain(after):
		if span, cuts := layout.SpanAround(spans, runs.Count(after)); cuts {
			return &messages.SpanError{Span: span, Length: runs.Count(after)}
		}
	case plain(s.Runs) && spans[len(spans)-1].From >= len(s.Tokens):
		return errSpanAhead
	}
	return nil
}

// spansIn returns the spans among a step's tokens, having checked that those are the prompt's.
func (s *sequence) spansIn(step *pendingStep, m *private.Prepare) (spans []messages.Range, err error) {
	if err := s.checkSpans(step.runs); err != nil || !plain(step.runs) {
		return nil, err
	}
	first := sort.Search(len(s.spanKeys), func(i int) bool { return s.spanKeys[i].From >= step.start })
	for _, key := range s.spanKeys[first:] {
		switch {
		case key.To > step.start+step.tokens:
			return spans, nil
		case m.Parents != nil:
			return nil, fmt.Errorf("a tree cannot hold the span of tokens %d to %d", key.From, key.To-1)
		case !private.SpanHas(key, m.IDs[key.From-step.start:key.To-step.start]):
			return nil, fmt.Errorf("tokens %d to %d are a span of the prompt, but the step has other tokens there",
				key.From, key.To-1)
		}
		spans = append(spans, messages.Range{From: key.From, To: key.To})
	}
	return spans, nil
}
