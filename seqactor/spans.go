package seqactor

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// A prompt's spans and grids place their tokens: those must stay at their indices, for the life of the
// sequence. So up to the end of the last, tokens can only be appended in order or removed from the end.

var errCopyOfPlaced = errors.New("tokens cannot be copied to or from a sequence with spans or grids")

// placedEnd returns the index after the last token of a span or a grid, or 0.
func (s *sequence) placedEnd() (end int) {
	if spans := s.prompt.Spans; len(spans) > 0 {
		end = spans[len(spans)-1].To
	}
	if grids := s.prompt.Grids; len(grids) > 0 {
		end = max(end, private.GridEnd(grids[len(grids)-1]))
	}
	return end
}

// checkPlaced refuses runs in which a placed token, or one before it, has another position than its index.
func (s *sequence) checkPlaced(after []run) error {
	end := s.placedEnd()
	if end == 0 || len(after) == 0 {
		return nil
	}
	first := after[0]
	if first == (run{Count: first.Count}) && (len(after) == 1 || first.Count >= end && after[1].Position >= end) {
		return nil
	}
	return fmt.Errorf("the prompt's spans and grids reach to token %d, and up to there tokens can only be "+
		"appended in order, or removed from the end; the nearest position that would work is %d", end-1, end)
}

// checkLength refuses a count of tokens that ends inside a span.
func (s *sequence) checkLength(length int) error {
	if span, cuts := layout.SpanAround(s.prompt.Spans, length); cuts {
		return &messages.SpanError{Span: span, Length: length}
	}
	return nil
}

// spansIn returns the spans among a step's tokens, having checked that those are the prompt's.
func (s *sequence) spansIn(step *pendingStep, m *private.Prepare) (spans []messages.Range, err error) {
	if step.start >= s.placedEnd() {
		return nil, nil
	}
	indices := placesOf(step.start, step.tokens, m.Parents)
	if err := s.checkGridTokens(indices, m.IDs); err != nil {
		return nil, err
	}
	end := slices.Max(indices) + 1
	first := sort.Search(len(s.spanKeys), func(i int) bool { return s.spanKeys[i].From >= step.start })
	for _, key := range s.spanKeys[first:] {
		switch {
		case key.From >= end:
			return spans, nil
		case m.Parents != nil:
			return nil, fmt.Errorf("a tree cannot reach into the span of tokens %d to %d", key.From, key.To-1)
		case key.To > end:
			return nil, s.checkLength(end)
		case !private.SpanHas(key, m.IDs[key.From-step.start:key.To-step.start]):
			return nil, otherTokens("span", key.From, key.To)
		}
		spans = append(spans, messages.Range{From: key.From, To: key.To})
	}
	return spans, nil
}

func otherTokens(kind string, from, to int) error {
	return fmt.Errorf("tokens %d to %d are a %s of the prompt, but the step has other tokens there: "+
		"open a new sequence for those", from, to-1, kind)
}

// placesOf numbers a step's tokens from first on: in order, or in a tree by their depth.
func placesOf(first, tokens int, parents []int) []int {
	places := make([]int, tokens)
	for token := range places {
		parent := token - 1
		if parents != nil {
			parent = parents[token]
		}
		places[token] = first
		if parent >= 0 {
			places[token] = places[parent] + 1
		}
	}
	return places
}
