package server

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm"
)

const (
	maxPrompts  = 128
	maxLogProbs = 1024
)

type textChoice struct {
	choiceHead
	Text     string        `json:"text"`
	LogProbs *textLogProbs `json:"logprobs"`
}

func (s *Server) complete(x *exchange, b *body) error {
	echo, least := b.flag("echo"), 1
	if echo {
		least = 0
	}
	g := s.readOptions(b, 16, least)
	g.echo, g.options.LogProbs = echo, b.count("logprobs", &g.options.TopLogProbs, 0, maxLogProbs)
	readProbs(b, &g.options, "logprobs", maxLogProbs)
	var err error
	if g.prompts, err = s.readPrompts(b); err != nil {
		return err
	}
	return s.respond(x, g, form{"cmpl-", "text_completion", "text_completion", func(p piece, _ bool) any {
		c := textChoice{choiceHead: g.head(p), Text: p.Content}
		if g.options.LogProbs {
			c.LogProbs = s.listLogProbs(p)
		}
		return c
	}})
}

// readRequests reads a prompt that is text, token ids, or a list of either.
func readRequests(b *body) (requests []llm.Request) {
	b.refuse(unsupportedInPrompt, unsupportedInText)
	framed := true
	b.read(b.nameOf("add_special_tokens", "add_special"), &framed, "true or false")
	s := measure(b.fields["prompt"])
	if n := s.structures - 1; n > maxPrompts {
		b.fail("prompt", "has %d prompts, but at most %d are allowed", n, maxPrompts)
		return nil
	}
	// The shape picks the type, so that a long list is decoded only once.
	texts, lists := make([]string, 1), make([]tokenIDs, 1)
	switch {
	case s.structures == 1 && b.is("prompt", &lists[0]), s.depth == 2 && b.is("prompt", &lists):
		texts = nil
	case s.depth == 0 && b.is("prompt", &texts[0]), s.depth == 1 && s.commas < maxPrompts && b.is("prompt", &texts):
		lists = nil
	default:
		b.fail("prompt", "must be a string, a list of token ids, or a list of either")
	}
	for _, text := range texts {
		requests = append(requests, llm.Request{Text: text, NoBOS: !framed})
	}
	for _, tokens := range lists {
		requests = append(requests, llm.Request{Tokens: tokens})
	}
	return requests
}

func (s *Server) readPrompts(b *body) (prompts []prompt, err error) {
	requests := readRequests(b)
	if b.err() != nil {
		return nil, b.err()
	}
	for i, request := range requests {
		tokens, err := s.encode(request)
		if err != nil {
			return nil, inList(err, i, len(requests))
		}
		prompts = append(prompts, prompt{tokens, request.Text})
	}
	return prompts, nil
}

// echoOf returns a prompt as the first piece of its choices, with log-probabilities if they are wanted.
func (r *run) echoOf(ctx context.Context, p prompt) (echo piece, err error) {
	echo.tokens, echo.echoed = make([]llm.Token, len(p.tokens)), len(p.tokens)
	if r.options.LogProbs {
		request := r.options
		request.Tokens = p.tokens[:1]
		scored, err := r.model.Score(ctx, request, p.tokens[1:])
		if err != nil {
			return piece{}, err
		}
		copy(echo.tokens[1:], scored)
	}
	for i, id := range p.tokens {
		echo.tokens[i].ID = id
	}
	vocabulary := r.model.Tokenizer()
	if vocabulary == nil {
		return echo, nil
	}

	// A BOS that the tokenizer has added is no part of the text.
	shown := p.tokens
	if p.text != "" && !strings.HasPrefix(p.text, string(vocabulary.Piece(p.tokens[0]))) {
		shown = shown[1:]
	}
	var decoded strings.Builder
	stream, offset := spelling(vocabulary, shown), 0
	for i, id := range p.tokens {
		text := stream.Push(id)
		decoded.WriteString(text)
		echo.tokens[i].Offset, offset = offset, offset+utf8.RuneCountInString(text)
	}
	if echo.Content = p.text; p.text == "" {
		echo.Content = decoded.String() + stream.Flush()
	}
	return echo, nil
}
