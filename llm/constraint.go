package llm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/grammar"
	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/internal/schema"
)

// maxConstraintBytes limits a grammar's source, and all choices together.
const maxConstraintBytes = schema.MaxBytes

// constraintField is what errors call a request's Schema, Regex, Choices or Grammar.
const constraintField = "response_format"

// contentBuilder builds the expression that an answer's content must match.
type contentBuilder = func(*grammar.Builder) (*grammar.Expr, error)

// contentOf returns the builder of a request's constraint, or nil if it has none.
func contentOf(r *Request) (contentBuilder, error) {
	size := len(r.Schema) + len(r.Regex) + len(r.Grammar)
	for i, choice := range r.Choices {
		if !utf8.ValidString(choice) {
			return nil, refuse(constraintField, "choice %d is not valid UTF-8", i)
		}
		size += len(choice) + 1
	}
	switch count := min(len(r.Schema), 1) + min(len(r.Regex), 1) + min(len(r.Choices), 1) + min(len(r.Grammar), 1); {
	case count == 0:
		return nil, nil
	case count > 1:
		return nil, refuse(constraintField,
			"a constraint is a schema, a regular expression, choices or a grammar, but the request has %d", count)
	case size > maxConstraintBytes:
		return nil, refuse(constraintField,
			"the constraint has %d bytes, but at most %d are allowed", size, maxConstraintBytes)
	}
	return func(b *grammar.Builder) (*grammar.Expr, error) {
		e, err := buildContent(b, r)
		if err != nil {
			return nil, refuse(constraintField, "%v", err)
		}
		return e, nil
	}, nil
}

func buildContent(b *grammar.Builder, r *Request) (*grammar.Expr, error) {
	switch {
	case len(r.Schema) > 0:
		return schema.Compile(b, r.Schema, schema.JSON)
	case r.Regex != "":
		return b.Regex(r.Regex, nil)
	case r.Grammar != "":
		return b.GBNF(r.Grammar)
	}
	choices := make([]*grammar.Expr, len(r.Choices))
	for i, choice := range r.Choices {
		choices[i] = b.Literal(choice)
	}
	return b.Choice(choices...), nil
}

// rulesOf returns what a prepared request asks of its answers.
func (m *Model) rulesOf(r *Request) (*reply.Rules, error) {
	content, err := contentOf(r)
	if err != nil {
		return nil, err
	}
	rules := &reply.Rules{Content: content}
	if r.templated {
		rules.Start = r.start
	}
	return rules, chooseTools(r, rules)
}

// grammarOf returns the grammar that holds a prepared request's answers to the rules, or nil if they need none.
func (m *Model) grammarOf(ctx context.Context, r *Request, rules *reply.Rules) (*grammar.Grammar, error) {
	build := rules.Content
	if r.templated && m.format().NeedsGrammar(rules) {
		build = func(b *grammar.Builder) (*grammar.Expr, error) { return m.format().Grammar(b, rules) }
	}
	switch {
	case build == nil:
		return nil, nil
	case m.tokenizer == nil:
		return nil, refuse(constraintField, "a constraint needs a tokenizer: %v", m.noTokenizer)
	case len(m.generation.endTokens) == 0:
		return nil, refuse(constraintField, "a constraint needs an end-of-sequence token, and the model names none")
	case r.Beams > 1:
		return nil, refuse("beams", "beam search cannot follow a constraint, on the content or on calls")
	}
	key := grammarKey(r, rules)
	if g := m.grammars.get(key); g != nil {
		return g, nil
	}
	g, err := grammar.Build(ctx, build)
	if err != nil && ctx.Err() == nil {
		if relaxed := rules.Relax(); relaxed { // A tool that is not strict causes no error.
			g, err = grammar.Build(ctx, build)
		}
	}
	if err != nil {
		return nil, grammarError(ctx, rules, err)
	}
	m.grammars.put(key, g)
	return g, nil
}

// grammarKey digests all that a grammar is built from. It has the request's scope too, so that the time
// of a request tells nothing of another tenant's or user's schemas.
func grammarKey(r *Request, rules *reply.Rules) (key [sha256.Size]byte) {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %v %q %q %q %q",
		[]string{r.Tenant, r.Salt, r.User, r.CacheKey, r.Regex, r.Grammar},
		[]any{r.templated, rules.Start, rules.MustCall, rules.OneCall},
		r.Schema, r.Choices, rules.Tools, rules.Callable)
	hash.Sum(key[:0])
	return key
}

// grammarError blames an error on the request's constraint or on its tools.
func grammarError(ctx context.Context, rules *reply.Rules, err error) error {
	if _, blamed := errors.AsType[*RequestError](err); blamed || ctx.Err() != nil {
		return err
	}
	ofWhole := errors.Is(err, grammar.ErrTooComplex) || errors.Is(err, grammar.ErrUnsatisfiable)
	if len(rules.Callable) == 0 || ofWhole && rules.Content != nil {
		return refuse(constraintField, "%v", err)
	}
	return refuse("tools", "%v", err)
}

// GrammarBytes compiles the grammar that a request's constraint or tools need, and estimates the memory that
// following it takes outside the cache. That is 0 for a free answer. A server can budget by it.
func (m *Model) GrammarBytes(ctx context.Context, request Request) (int, error) {
	r, err := m.Prepare(ctx, request)
	if err != nil {
		return 0, err
	}
	rules, err := m.rulesOf(&r)
	if err != nil {
		return 0, err
	}
	g, err := m.grammarOf(ctx, &r, rules)
	if g == nil {
		return 0, err
	}
	return g.Bytes() + g.CacheBytes(), nil
}

// newVocabulary arranges the model's tokens for masks.
func (m *Model) newVocabulary() *grammar.Vocabulary {
	tokens := make([]grammar.Token, m.weights.Vocabulary)
	for id := range int32(len(tokens)) {
		tokens[id] = grammar.Token{Text: string(m.tokenizer.Piece(id)), Special: m.tokenizer.IsSpecial(id)}
	}
	for _, id := range m.generation.endTokens {
		if int(id) < len(tokens) {
			tokens[id].Ends = true
		}
	}
	return grammar.NewVocabulary(tokens)
}
