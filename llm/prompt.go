package llm

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/quire/quire/internal/interrupt"
	"github.com/quire/quire/llm/tokenizer"
)

// Encode returns a request's prompt as tokens, however many they are.
func (m *Model) Encode(ctx context.Context, request Request) ([]int32, error) {
	// Encoding megabytes takes seconds, and may outlive a cancelled call.
	r := &request
	r.Messages, r.Tokens, r.Tools, r.TemplateVariables = slices.Clone(r.Messages), slices.Clone(r.Tokens), slices.Clone(r.Tools), maps.Clone(r.TemplateVariables)
	tokens, err := interrupt.Do(ctx, func() ([]int32, error) { return m.encode(r) })
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if bad, ok := errors.AsType[*tokenizer.ChatError](err); ok && bad.Field != "messages" {
		return nil, refuse(bad.Field, "%v", err)
	} else if err != nil {
		return nil, refuse("prompt", "%v", err)
	}
	return tokens, m.checkTokens("prompt", tokens)
}

// prompt returns the request's prompt as tokens that the model can take, and how
// many a context shift has dropped.
func (m *Model) prompt(ctx context.Context, r *Request) (tokens []int32, dropped int, err error) {
	if len(r.Salt) > maxSaltBytes {
		return nil, 0, refuse("cache_salt", "the salt has %d bytes, but at most %d are allowed", len(r.Salt), maxSaltBytes)
	}
	if tokens, err = m.Encode(ctx, *r); err != nil {
		return nil, 0, err
	}
	tokens, dropped = m.shift.fit(tokens)
	switch {
	case len(tokens) == 0:
		err = refuse("prompt", "the prompt is empty")
	case len(tokens) >= m.context.tokens && m.context == m.longest:
		err = refuse("prompt", "the prompt has %d tokens, but %s holds %d, the answer included", len(tokens), m.context.by, m.context.tokens)
	case len(tokens) >= m.longest.tokens:
		err = refuse("prompt", "the prompt has %d tokens, but must be shorter than the %d that %s holds: eviction starts only after it", len(tokens), m.longest.tokens, m.longest.by)
	}
	return tokens, dropped, err
}

func (m *Model) checkTokens(what string, tokens []int32) error {
	for i, token := range tokens {
		if token < 0 || int(token) >= m.weights.Vocabulary {
			return refuse("prompt", "token %d of the %s is %d, outside the vocabulary of %d", i, what, token, m.weights.Vocabulary)
		}
	}
	return nil
}
