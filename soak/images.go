package soak

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

// imagePrompt returns a prompt with spans and grids. There are few layouts, so that prompts meet in the cache.
func (u *user) imagePrompt() messages.Prompt {
	prompt := messages.Prompt{Tokens: u.tokens(26 + u.rng.IntN(6))}
	prompt.Spans = [][]messages.Range{
		{{From: 3, To: 13}}, {{From: 0, To: 9}, {From: 9, To: 11}, {From: 17, To: 26}}, nil,
	}[u.rng.IntN(3)]
	if u.chance(3) {
		prompt.Keys = []messages.Key{{From: 8, To: 9, Key: "image"}}
	}
	if !u.config.Eviction.Rotate && u.chance(2) {
		prompt.Grids = []messages.Grid{
			{From: 3, Offsets: [][]int{{0, 0, 0, 1, 1, 1}, {0, 1, 2, 0, 1, 2}}},
			{From: 17, Offsets: [][]int{{0, 0, 9 * u.rng.IntN(2)}, {0, 1, 0}}},
		}
	}
	return prompt
}

// cuts reports whether a length ends inside a span.
func cuts(spans []messages.Range, length int) bool {
	return slices.ContainsFunc(spans, func(span messages.Range) bool { return span.From < length && length < span.To })
}

// promptWithImages prefills a prompt with spans and grids, and at times once more, which finds it in the cache.
func (u *user) promptWithImages(*sequence) error {
	prompt := u.imagePrompt()
	if err := u.prefillImages(prompt); err != nil || !u.chance(3) {
		return err
	}
	return u.prefillImages(prompt)
}

// prefillImages prefills a prompt in chunks, and between those forks, saves or suspends it.
// Most edits would be refused for its sequences, so it ends them all.
func (u *user) prefillImages(prompt messages.Prompt) error {
	defer u.closeAllBut(slices.Clone(u.sequences))
	h, err := u.openPrompt(&messages.Open{Prompt: prompt})
	if err != nil {
		return err
	}
	s := u.opened(h, prompt)
	u.did("images", s, prompt)
	if cuts(prompt.Spans, h.Reused()) {
		return fmt.Errorf("%d tokens were reused, which cuts a span", h.Reused())
	}
	if len(prompt.Spans) > 0 && h.Reused() >= prompt.Spans[0].To {
		u.events["span reused"]++
	}

	for tries := 0; tries < 12 && slices.Contains(u.sequences, s) && s.model.Len() < len(prompt.Tokens); tries++ {
		if err := u.prefillChunk(s, prompt); err != nil || !slices.Contains(u.sequences, s) {
			return err
		}
		if u.chance(2) {
			older := slices.Clone(u.sequences)
			carryOver := []operation{(*user).fork, (*user).saveAndRestore, (*user).suspend}[u.rng.IntN(3)]
			if err := carryOver(u, s); err != nil {
				return err
			}
			if newest := u.sequences[len(u.sequences)-1]; !slices.Contains(older, newest) {
				s = newest
			}
		}
	}
	return nil
}

// prefillChunk appends some of a prompt. A chunk or a commit that ends inside a span must be refused.
func (u *user) prefillChunk(s *sequence, prompt messages.Prompt) error {
	start := s.model.Len()
	end := start + 1 + u.rng.IntN(len(prompt.Tokens)-start)
	u.did("chunk", s, end)
	err := u.drive([]input{{to: s, Input: messages.Input{Tokens: prompt.Tokens[start:end]}}})
	refusal, refused := errors.AsType[*messages.SpanError](err)
	switch {
	case refused && cuts(prompt.Spans, refusal.Length):
		u.did("span refuses")
	case err == nil && (cuts(prompt.Spans, end) || cuts(prompt.Spans, s.model.Len())):
		return errors.New("a span was cut")
	case err != nil && !isShortage(err) && !errors.Is(err, errAborted):
		return err
	}
	return u.compare(u.sequences...)
}

// closeAllBut closes the user's sequences, except some.
func (u *user) closeAllBut(kept []*sequence) {
	for _, s := range slices.Clone(u.sequences) {
		if !slices.Contains(kept, s) {
			u.forget(s)
			s.Close()
		}
	}
}

// checkAxes checks the positions by axis of an input whose rows end at a row.
func checkAxes(step stepper, s *sequence, g naive.Growth, end int) error {
	for axis := range s.axes {
		got, want := step.AxisPositions(axis)[end-g.New:end], g.AxisPositions(axis)[g.Len()-g.New:]
		if !slices.Equal(got, want) {
			return fmt.Errorf("the step has the positions %v on axis %d, and should have %v", got, axis, want)
		}
	}
	return nil
}
