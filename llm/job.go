package llm

import (
	"context"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/llm/tokenizer"
)

// job is a request in the engine, which owns all of it but the outbox.
type job struct {
	ctx       context.Context
	salt      string
	limit     int // of the answer's tokens
	shift     *shift
	endTokens []int32
	choice    choice
	decoder   *tokenizer.Stream // nil without a tokenizer
	decoded   int               // characters
	stops     stopper
	outbox    outbox

	prompt, answer []int32
	tokens         []int32          // the context: both, less what was shifted out
	sequence       *actors.Sequence // while it runs
	computed       int              // tokens that the sequence holds
	admitted       bool             // ever
	started        time.Time
	usage          Usage
}

func (j *job) pending() int { return len(j.tokens) - j.computed }

// accept appends a sampled token and fills in its text, finish and usage.
func (j *job) accept(token *Token) {
	j.tokens, j.answer = append(j.tokens, token.ID), append(j.answer, token.ID)
	if j.usage.GeneratedTokens++; j.usage.GeneratedTokens == 1 {
		j.usage.FirstToken = time.Since(j.started)
	} else {
		j.usage.Generation = time.Since(j.started) - j.usage.FirstToken
	}
	token.Usage = j.usage

	if slices.Contains(j.endTokens, token.ID) {
		token.Finish = Stopped
	} else if len(j.answer) == j.limit {
		token.Finish = Length
	}
	if j.decoder == nil {
		return
	}
	var text string
	if token.Finish != Stopped {
		text = j.decoder.Push(token.ID)
	}
	if token.Finish != "" {
		text += j.decoder.Flush()
	}
	token.Offset, j.decoded = j.decoded, j.decoded+utf8.RuneCountInString(text)
	var stopped bool
	if token.Text, stopped = j.stops.pass(text, token.Finish != ""); stopped {
		token.Finish = Stopped
	}
}

// outbox carries tokens to a request's reader. It has no bound of its own, so
// that the engine never waits; the answer's length bounds it.
type outbox struct {
	mu     sync.Mutex
	tokens []Token
	err    error
	ready  chan struct{}
}

func (o *outbox) put(token Token, err error) {
	o.mu.Lock()
	if o.err = err; err == nil {
		o.tokens = append(o.tokens, token)
	}
	o.mu.Unlock()
	signal(o.ready)
}

func (o *outbox) take(ctx context.Context) (Token, error) {
	for ctx.Err() == nil {
		o.mu.Lock()
		tokens, err := o.tokens, o.err
		o.tokens = tokens[min(len(tokens), 1):]
		o.mu.Unlock()
		if len(tokens) > 0 {
			return tokens[0], nil
		} else if err != nil {
			return Token{}, err
		}
		select {
		case <-o.ready:
		case <-ctx.Done():
		}
	}
	return Token{}, ctx.Err()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
