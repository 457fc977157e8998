package llm

import (
	"slices"
	"time"
	"unicode/utf8"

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

	var text string
	if token.ID != NoToken && token.Finish != Stopped {
		text = a.decoder.Push(token.ID)
	}
	if token.Finish != "" {
		text += a.decoder.Flush()
	}
	token.Offset = a.decoded
	a.decoded += utf8.RuneCountInString(text)
	var stopped bool
	token.Text, stopped = a.stops.pass(text, token.Finish != "")
	if stopped {
		token.Finish = Stopped
	}
}
