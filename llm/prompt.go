package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/quire/quire/internal/interrupt"
	"github.com/quire/quire/llm/tokenizer"
)

// Encode returns a request's prompt as tokens, however many they are.
func (m *Model) Encode(ctx context.Context, request Request) ([]int32, error) {
	prepared, err := m.prepare(ctx, request, math.MaxInt)
	return prepared.Tokens, err
}

// Prepare returns the request with its prompt as Tokens, so that it can be checked, explained and
// run at the cost of one encoding. Unlike Encode it keeps what User and CoarseReuse need to know of
// a chat, and refuses a prompt that cannot fit without encoding all of it, or under ContextShift cuts it.
func (m *Model) Prepare(ctx context.Context, request Request) (Request, error) {
	if m.shift == nil {
		return m.prepare(ctx, request, m.longest.tokens)
	}
	r, err := m.prepare(ctx, request, math.MaxInt)
	if kept, dropped := m.shift.fit(r.Tokens); dropped > 0 {
		r.Tokens, r.dropped, r.sharedTokens = kept, r.dropped+dropped, min(r.sharedTokens, m.shift.keep)
	}
	return r, err
}

func (m *Model) prepare(ctx context.Context, r Request, limit int) (Request, error) {
	// Encoding megabytes takes seconds, and may outlive a cancelled call.
	r.Messages, r.Tokens = slices.Clone(r.Messages), slices.Clone(r.Tokens)
	r.Tools, r.TemplateVariables = slices.Clone(r.Tools), maps.Clone(r.TemplateVariables)
	prepared, err := interrupt.Do(ctx, func() (Request, error) { return m.tokenize(r, limit) })

	bad, inChat := errors.AsType[*tokenizer.ChatError](err)
	_, refused := errors.AsType[*RequestError](err)
	switch {
	case ctx.Err() != nil:
		return Request{}, ctx.Err()
	case refused:
		return Request{}, err
	case errors.Is(err, tokenizer.ErrTooLong):
		return Request{}, m.tooLong(fmt.Sprint("more than ", limit))
	case inChat && bad.Field != "messages":
		return Request{}, refuse(bad.Field, "%v", err)
	case err != nil:
		return Request{}, refuse("prompt", "%v", err)
	}
	return prepared, m.checkTokens("prompt", prepared.Tokens)
}

// tokenize replaces a request's prompt with at most limit tokens.
func (m *Model) tokenize(r Request, limit int) (Request, error) {
	if err := checkThinking(&r); err != nil {
		return Request{}, err
	}
	tokens, chat, err := m.encode(&r, limit)
	if err != nil {
		return Request{}, err
	}
	if len(r.Tokens) == 0 {
		r.templated, r.promptTools = chat != nil, r.Tools
		r.sharedTokens, r.generationPrompt, r.dropped = 0, 0, 0
	}
	if chat != nil {
		m.studyChat(&r, *chat, tokens)
	}
	r.Tokens, r.Text, r.Messages, r.Tools, r.TemplateVariables = tokens, "", nil, nil, nil
	return r, nil
}

// studyChat notes in a request what its tokens alone will not tell.
func (m *Model) studyChat(r *Request, chat tokenizer.Chat, tokens []int32) {
	if chat.Continue {
		r.start = m.format().StartWithin(chat.Messages[len(chat.Messages)-1], tokens)
	} else {
		r.start = m.format().Start(tokens)
	}
	if r.User+r.CacheKey != "" || m.engine.checkpoints {
		r.sharedTokens = m.tokenizer.SharedPrefix(chat, tokens)
	}
	if m.engine.checkpoints {
		r.generationPrompt = m.tokenizer.GenerationPrompt(chat, tokens)
	}
}

// prompt is a request's prompt as the model gets it.
type prompt struct {
	tokens  []int32
	dropped int // by a context shift
	scope   scope
}

// prompt prepares a request, and returns its prompt.
func (m *Model) prompt(ctx context.Context, request *Request) (prompt, error) {
	if err := cmp.Or(m.require(Generation), checkScope(request)); err != nil {
		return prompt{}, err
	}
	r, err := m.Prepare(ctx, *request)
	if err != nil {
		return prompt{}, err
	}
	switch {
	case len(r.Tokens) == 0:
		return prompt{}, refuse("prompt", "the prompt is empty")
	case len(r.Tokens) >= m.longest.tokens:
		return prompt{}, m.tooLong(fmt.Sprint(len(r.Tokens)))
	}
	*request = r
	return prompt{r.Tokens, r.dropped, m.scopeOf(&r, r.Tokens)}, nil
}

// tooLong refuses a prompt with a count of tokens that leaves no room for an answer.
func (m *Model) tooLong(count string) error {
	if m.context == m.longest {
		return refuseLength("the prompt has %s tokens, but %s holds %d, the answer included",
			count, m.context.by, m.context.tokens)
	}
	return refuseLength(
		"the prompt has %s tokens, but must be shorter than the %d that %s holds: eviction starts only after it",
		count, m.longest.tokens, m.longest.by)
}

func (m *Model) checkTokens(what string, tokens []int32) error {
	for i, token := range tokens {
		if token < 0 || int(token) >= m.weights.Vocabulary {
			return refuse("prompt", "token %d of the %s is %d, outside the vocabulary of %d",
				i, what, token, m.weights.Vocabulary)
		}
	}
	return nil
}
