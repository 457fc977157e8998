package llm

import (
	"cmp"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/tokenizer"
)

// ending says when an answer ends, stop strings apart.
type ending struct {
	limit     int // the most tokens in the answer
	endTokens []int32
}

// after returns why the answer ends at token id, which brings it to length tokens, or "" if it goes on.
func (e *ending) after(id int32, length int) Finish {
	switch {
	case slices.Contains(e.endTokens, id):
		return Stopped
	case length == e.limit:
		return Length
	}
	return ""
}

// answer turns the tokens of one sample or beam into text.
type answer struct {
	index   int
	ids     []int32
	decoder *tokenizer.Stream // nil without a tokenizer
	decoded int               // characters
	stops   stopper
	parts   *parts // nil unless it answers a chat

	dropped       int           // tokens, by context shifts
	evicted       int           // tokens, by an eviction policy
	first, latest time.Duration // from the request to the first and the latest token
}

// write appends a token, which a stop string may make the last, and fills in all
// that does not come from the logits.
func (a *answer) write(j *job, token *Token) {
	if token.ID != NoToken {
		a.ids = append(a.ids, token.ID)
		a.latest = time.Since(j.started)
	}
	if len(a.ids) == 1 {
		a.first = a.latest
	}
	token.Sample, token.Usage = a.index, j.usage
	token.Usage.GeneratedTokens = len(a.ids)
	token.Usage.DroppedTokens += a.dropped
	token.Usage.EvictedTokens = a.evicted
	token.Usage.FirstToken, token.Usage.Generation = a.first, a.latest-a.first
	if a.decoder == nil {
		return
	}

	text := decode(a.decoder, token)
	token.Offset = a.decoded
	a.decoded += utf8.RuneCountInString(text)
	if a.parts != nil {
		a.parts.split(token, text, &a.stops)
	} else {
		token.Text, token.Stop = a.stops.pass(text, token.Finish != "")
		token.Content = token.Text
	}
	if token.Stop != "" {
		token.Finish = Stopped
	}
}

// decode returns the text that a token adds to an answer.
func decode(decoder *tokenizer.Stream, token *Token) (text string) {
	if token.ID != NoToken && token.Finish != Stopped {
		text = decoder.Push(token.ID)
	}
	if token.Finish != "" {
		text += decoder.Flush()
	}
	return text
}

// newAnswer returns the answer with an index to a prepared request.
func (m *Model) newAnswer(r *Request, index int, rules *reply.Rules, ids *callIDs) answer {
	a := answer{index: index, stops: stopper{stops: r.Stop}}
	if m.tokenizer == nil {
		return a
	}
	a.decoder = m.tokenizer.NewStream(r.Tokens)
	a.decoder.Show(r.ShowSpecial)
	if !r.templated {
		return a
	}
	a.parts = &parts{parser: m.format().NewParser(rules), ids: ids}
	if markers := m.format().Markers(); len(markers) > 0 {
		a.parts.marked = m.tokenizer.NewStream(r.Tokens)
		a.parts.marked.Show(append(markers, r.ShowSpecial...))
	}
	if r.scoresContent() {
		a.parts.scored = &contentTokens{tokenizer: m.tokenizer}
	}
	return a
}

// newEnding returns when the answers to a prepared request end. One that follows a grammar always ends with it.
func (m *Model) newEnding(r *Request, constrained bool) ending {
	e := ending{limit: cmp.Or(r.MaxTokens, math.MaxInt), endTokens: slices.Clone(r.StopTokens)}
	if m.shift == nil || r.Beams > 1 {
		e.limit = min(e.limit, m.context.tokens-len(r.Tokens))
	}
	if constrained || !r.IgnoreEOS {
		e.endTokens = append(e.endTokens, m.generation.endTokens...)
		if len(r.promptTools) > 0 {
			e.endTokens = append(e.endTokens, m.format().EndTokens()...)
		}
	}
	for _, stop := range r.Stop { // The text of a special token never reaches the stopper.
		ids, _ := m.tokenizer.EncodeBare(stop) // It fails only for invalid UTF-8.
		for _, id := range ids {
			if m.tokenizer.IsSpecial(id) && string(m.tokenizer.Piece(id)) == stop {
				e.endTokens = append(e.endTokens, id)
			}
		}
	}
	return e
}
