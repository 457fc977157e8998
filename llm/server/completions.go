package server

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm"
)

const (
	maxPrompts  = 128
	maxLogProbs = 1024
)

func (s *modelServer) complete(x *exchange, b *body) (err error) {
	echo := b.flag("echo")
	least := 1
	if echo {
		least = 0
	}
	g := s.readOptions(x, b, 16, least)
	g.echo = echo
	g.options.LogProbs = b.count("logprobs", &g.options.TopLogProbs, 0, maxLogProbs)
	readProbs(b, &g.options, "logprobs", maxLogProbs)
	encode := encoder(s.model.Prepare)
	if echo && s.model.ContextShift { // An echo is of the whole prompt.
		encode = encodeWhole(s.model)
	}
	g.prompts, err = readPrompts(b, g.options, encode)
	if err != nil {
		return err
	}
	return s.respond(x, g, form{"cmpl-", "text_completion", "text_completion", func(p piece, _ bool) object {
		var logProbs any
		if g.options.LogProbs {
			logProbs = s.listLogProbs(p)
		}
		return append(g.head(p), member{"text", p.echo.textWith(p.Content)}, member{"logprobs", logProbs})
	}})
}

// readRequests reads a prompt that is text, token ids, or a list of either. It returns a copy of like for each.
func readRequests(b *body, like llm.Request) (requests []llm.Request) {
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
		like.Text, like.NoBOS = text, !framed
		requests = append(requests, like)
	}
	for _, tokens := range lists {
		like.Tokens = tokens
		requests = append(requests, like)
	}
	return requests
}

func readPrompts(b *body, like llm.Request, encode encoder) (prompts []prompt, err error) {
	requests := readRequests(b, like)
	if b.err() != nil {
		return nil, b.err()
	}
	for i, request := range requests {
		encoded, err := encode.run(request)
		if err != nil {
			return nil, inList(err, i, len(requests))
		}
		prompts = append(prompts, prompt{encoded, request.Text})
	}
	return prompts, nil
}

// echo is a prompt that is repeated at the start of each of its choices. Its methods accept a nil receiver.
type echo struct {
	text   text
	runes  int
	tokens []scoredToken // with logprobs
}

// textWith returns the prompt's text followed by more.
func (e *echo) textWith(more string) text {
	return func(yield func(string) bool) {
		if e != nil {
			for part := range e.text {
				if !yield(part) {
					return
				}
			}
		}
		textOf(more)(yield)
	}
}

func (e *echo) scored() []scoredToken {
	if e == nil {
		return nil
	}
	return e.tokens
}

func (r *run) echoOf(ctx context.Context, p prompt) (*echo, error) {
	e := &echo{text: textOf(p.text), runes: utf8.RuneCountInString(p.text)}
	tokens := p.request.Tokens
	if r.options.LogProbs {
		scored, err := r.scorer.score(ctx, r.model, p.request)
		if err != nil {
			return nil, err
		}
		e.tokens = slices.Clone(scored) // The offsets are this echo's own.
	}
	vocabulary := r.model.Tokenizer()
	if vocabulary == nil {
		return e, nil
	}

	// A BOS that the tokenizer has added is no part of the text.
	shown := tokens
	if p.text != "" && !strings.HasPrefix(p.text, string(vocabulary.Piece(tokens[0]))) {
		shown = shown[1:]
	}
	decoded := decodeTokens(vocabulary, tokens, shown)
	i, offset := 0, 0
	for part := range decoded {
		if i < len(e.tokens) {
			e.tokens[i].offset = offset
		}
		i++
		offset += utf8.RuneCountInString(part)
	}
	if p.text == "" {
		e.text, e.runes = decoded, offset
	}
	return e, nil
}
