package cluster

import (
	"cmp"
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/quire/quire/llm"
)

// Stream keeps the request, its seed and the tokens so far. If the node that computes them fails, another
// goes on from there.
func (r *route) Stream(ctx context.Context, request llm.Request) iter.Seq2[llm.Token, error] {
	return func(yield func(llm.Token, error) bool) {
		s := &stream{
			request: request, yield: yield, started: time.Now(),
			unfinished: max(request.Samples, 1), firstToken: map[int]time.Duration{},
		}
		if err := s.run(ctx, r); err != nil && !s.abandoned {
			yield(llm.Token{}, err)
		}
	}
}

// stream is a request's answers, over all the nodes that compute them.
type stream struct {
	request    llm.Request
	yield      func(llm.Token, error) bool
	placement  *placement
	unfinished int  // answers
	abandoned  bool // by the reader

	started    time.Time
	first      *llm.Usage            // of the first token
	firstToken map[int]time.Duration // by sample
}

func (s *stream) run(ctx context.Context, r *route) (err error) {
	request := &s.request
	if request.Seed == nil {
		request.Seed = new(rand.Uint64())
	}
	// The answers end where they would on this node, also on one with a longer context.
	answer := min(cmp.Or(request.MaxTokens, math.MaxInt), max(r.card.Context-len(request.Tokens), 1))
	if !r.card.ContextShift {
		request.MaxTokens = answer
	}

	p, err := r.place(ctx, call{Method: streamMethod, Request: request})
	if err != nil {
		return err
	}
	s.placement, p.token = p, s.take
	p.needs = limits{Context: min(len(request.Tokens)+answer, r.card.Context), Sequences: s.unfinished}
	p.job.Answer = s.unfinished * answer
	_, err = p.run(ctx)
	return err
}

// take passes a token on, and reports whether more are wanted.
func (s *stream) take(token llm.Token) (more bool) {
	s.request.Note(token)
	if token.Finish != "" {
		s.unfinished--
	}
	s.adjust(token.Sample, &token.Usage)
	s.abandoned = !s.yield(token, nil)
	return !s.abandoned && s.unfinished > 0
}

// adjust makes a token's usage that of the whole stream. A node knows only of its own part.
func (s *stream) adjust(sample int, u *llm.Usage) {
	before := s.placement.given.Sub(s.started)
	if s.first == nil {
		s.first = &llm.Usage{CachedTokens: u.CachedTokens, Queued: before + u.Queued}
	}
	elapsed := before + u.FirstToken + u.Generation
	if _, begun := s.firstToken[sample]; !begun {
		s.firstToken[sample] = elapsed
	}
	u.CachedTokens, u.Queued = s.first.CachedTokens, s.first.Queued
	u.FirstToken, u.Generation = s.firstToken[sample], elapsed-s.firstToken[sample]
}
