package llm

import (
	"cmp"
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Finish says why an answer ended.
type Finish string

// The reasons, as the OpenAI API spells them.
const (
	Stopped Finish = "stop"   // at an end-of-sequence token or a stop string
	Length  Finish = "length" // at MaxTokens or the end of the context
)

// Token is one generated token.
type Token struct {
	ID int32
	// Text is what became certain with this token, always valid UTF-8. It is
	// empty within a character, or within what may become a stop string.
	Text    string
	Offset  int         // characters decoded before this token, held back or not
	LogProb float64     // if asked for
	Top     []Candidate // if asked for, the likeliest first

	Finish Finish // set on the last token
	Usage  Usage  // so far
}

// Candidate is a token that the model considered.
type Candidate struct {
	ID      int32
	LogProb float64
}

// Usage is what a request took.
type Usage struct {
	PromptTokens    int
	CachedTokens    int // of the prompt, reused instead of computed
	GeneratedTokens int
	DroppedTokens   int           // by context shifts; those of the prompt are not in PromptTokens
	FirstToken      time.Duration // from the request to its first token
	Generation      time.Duration // from then on
}

// Result is a whole answer.
type Result struct {
	Text   string
	Tokens []Token // with the end-of-sequence token, if there was one
	Finish Finish
	Usage  Usage
}

// Generate returns a whole answer.
func (m *Model) Generate(ctx context.Context, request Request) (Result, error) {
	var result Result
	var text strings.Builder
	for token, err := range m.Stream(ctx, request) {
		if err != nil {
			return Result{}, err
		}
		text.WriteString(token.Text)
		result.Tokens, result.Finish, result.Usage = append(result.Tokens, token), token.Finish, token.Usage
	}
	result.Text = text.String()
	return result, nil
}

// Stream yields an answer's tokens as they come, up to one whose Finish is set
// or an error. Leaving the loop cancels the request, as the context does. A slow
// reader holds up nobody: its tokens queue.
func (m *Model) Stream(ctx context.Context, request Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		j, err := m.newJob(ctx, request)
		if err == nil {
			err = m.engine.submit(j)
		}
		for err == nil {
			var token Token
			if token, err = j.outbox.take(ctx); err == nil && (!yield(token, nil) || token.Finish != "") {
				return
			}
		}
		yield(Token{}, err)
	}
}

func (m *Model) newJob(ctx context.Context, r Request) (*job, error) {
	if r.Sampling == nil {
		r.Sampling = &m.generation.sampling
	}
	if err := m.check(&r); err != nil {
		return nil, err
	}
	prompt, dropped, err := m.prompt(ctx, &r)
	if err != nil {
		return nil, err
	}
	j := &job{
		ctx: ctx, prompt: prompt, tokens: slices.Clone(prompt), salt: r.Salt, shift: m.shift, limit: cmp.Or(r.MaxTokens, math.MaxInt), started: time.Now(),
		usage:  Usage{PromptTokens: len(prompt), DroppedTokens: dropped},
		choice: choice{Sampling: *r.Sampling, seed: rand.Uint64(), logProbs: r.LogProbs || r.TopLogProbs > 0, top: r.TopLogProbs},
		stops:  stopper{stops: slices.Clone(r.Stop)},
		outbox: outbox{ready: make(chan struct{}, 1)},
	}
	if m.shift == nil {
		j.limit = min(j.limit, m.context-len(prompt))
	}
	if r.Seed != nil {
		j.choice.seed = *r.Seed
	}
	if !r.IgnoreEOS {
		j.endTokens = m.generation.endTokens
	}
	if m.tokenizer != nil {
		j.decoder = m.tokenizer.NewStream(prompt)
	}
	return j, nil
}
