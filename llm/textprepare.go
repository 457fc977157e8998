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

// encodedText is one text of a TextRequest as the model gets it. Its TypeIDs are nil if all are 0.
type encodedText struct {
	tokenizer.Input
	skipped int // leading tokens that are left out of the pooling
}

// PrepareTexts checks a request and encodes its texts, so that Embed or Rerank on this model need not.
// It also returns the number of their tokens.
func (m *Model) PrepareTexts(ctx context.Context, r TextRequest) (_ TextRequest, tokens int, err error) {
	if err := cmp.Or(m.checkTextRequest(&r), checkScope(r.owner())); err != nil {
		return TextRequest{}, 0, err
	}
	if len(r.Texts)+len(r.Tokens) > 0 {
		own := r // Encoding megabytes takes seconds, and may outlive a cancelled call.
		own.Texts, own.Tokens = slices.Clone(r.Texts), slices.Clone(r.Tokens)
		for i, ids := range own.Tokens {
			own.Tokens[i] = slices.Clone(ids)
		}
		r.prepared, err = interrupt.Do(ctx, func() ([]encodedText, error) { return m.encodeTexts(ctx, &own) })
	} else if r.preparedBy == nil {
		err = m.checkPrepared(r.prepared)
	}
	if err != nil {
		return TextRequest{}, 0, err
	}
	r.preparedBy = m
	r.Texts, r.Tokens, r.Query, r.Prompt, r.PromptName = nil, nil, "", "", ""
	for _, text := range r.prepared {
		tokens += len(text.IDs)
	}
	return r, tokens, nil
}

func (m *Model) checkTextRequest(r *TextRequest) error {
	switch reranks := m.Task() == Reranking; {
	case m.Task() == Generation:
		return m.require(Embedding)
	case r.preparedBy != nil && r.preparedBy != m:
		return refuse("model", "the request was prepared by another model")
	case len(r.Tokens) > 0 && (reranks || len(r.Texts) > 0):
		return refuse("input", "token ids stand in place of texts, and only for embedding")
	case len(r.Tokens) > 0 && r.Prompt+r.PromptName != "":
		return refuse("input", "token ids are used as they are, so they take no prompt")
	case len(r.Texts) > 0 && m.tokenizer == nil:
		return refuse("input", "the model takes only token ids: %v", m.noTokenizer)
	case reranks && len(r.Texts) > 0 && r.Query == "":
		return refuse("query", "the query is empty")
	case !reranks && r.Query != "":
		return refuse("query", "a query is only for reranking: to embed one, give it as a text")
	case reranks && (r.Dimensions != 0 || r.Normalize):
		return refuse("dimensions", "a reranker has no vectors to shorten or normalize")
	case r.Dimensions < 0 || r.Dimensions > m.weights.Dimensions:
		return refuse("dimensions", "dimensions is %d, but must be from 1 to the model's %d",
			r.Dimensions, m.weights.Dimensions)
	case r.MaxTokens < 0 || r.MaxTokens > m.context.tokens:
		return refuse("max_tokens", "max_tokens is %d, but must be from 1 to the %d that %s holds",
			r.MaxTokens, m.context.tokens, m.context.by)
	case r.MaxTotalTokens < 0:
		return refuse("input", "the limit on all tokens is %d, but cannot be negative", r.MaxTotalTokens)
	}
	return nil
}

// checkPrepared checks the texts that another replica has encoded.
func (m *Model) checkPrepared(texts []encodedText) error {
	for i, text := range texts {
		_, tooLong := m.fitTokens(text.IDs, m.context.tokens, false)
		if err := m.checkText(i, text.Input, m.context, tooLong); err != nil {
			return err
		}
	}
	return nil
}

// choosePrompt returns the text of a request's prompt.
func (m *Model) choosePrompt(r *TextRequest) (string, error) {
	pipeline := &m.weights.Pipeline
	switch {
	case r.Prompt != "" && r.PromptName != "":
		return "", refuse("instruction", "give a prompt or the name of one, not both")
	case r.Prompt != "" && !m.textEncoder.takesPrompt:
		return "", refuse("instruction", "the model's template has no place for an instruction")
	case r.Prompt != "":
		return r.Prompt, nil
	}
	names := []string{cmp.Or(r.PromptName, pipeline.DefaultPrompt)}
	if r.PromptName == "document" || r.PromptName == "passage" {
		names = append(names, "document", "passage", "corpus")
	}
	for _, name := range names {
		if prompt, found := pipeline.Prompts[name]; found {
			return prompt, nil
		}
	}
	if !slices.Contains([]string{"", "query", "document", "passage"}, r.PromptName) {
		return "", refuse("prompt_name", "the model has no prompt named %.64q; it has %q",
			r.PromptName, slices.Sorted(maps.Keys(pipeline.Prompts)))
	}
	return "", nil
}

func (m *Model) encodeTexts(ctx context.Context, r *TextRequest) ([]encodedText, error) {
	prompt, err := m.choosePrompt(r)
	if err != nil {
		return nil, err
	}
	most := m.context
	if r.MaxTokens > 0 {
		most = limit{r.MaxTokens, "the request's limit"}
	}
	encode := func(i int) (tokenizer.Input, error) { return m.fitTokens(r.Tokens[i], most.tokens, r.Truncate) }
	skipped := 0
	if len(r.Texts) > 0 {
		if r.Truncate && !m.textEncoder.leavesRoom(prompt, r.Query, most.tokens) {
			reason := fmt.Sprintf("truncation would leave nothing of the texts, since the special tokens and any "+
				"prompt or query fill the %d tokens that %s holds", most.tokens, most.by)
			return nil, &RequestError{Field: "input", Reason: reason, Code: ContextLengthExceeded}
		}
		encodeText := m.textEncoder.forRequest(prompt, r.Query, most.tokens, r.Truncate)
		encode = func(i int) (tokenizer.Input, error) { return encodeText(r.Texts[i]) }
		if !m.weights.Pipeline.PoolsPrompt {
			skipped = m.textEncoder.promptLength(prompt, most.tokens)
		}
	}

	texts := make([]encodedText, len(r.Texts)+len(r.Tokens))
	left := cmp.Or(r.MaxTotalTokens, math.MaxInt)
	for i := 0; i < len(texts) && ctx.Err() == nil; i++ {
		input, err := encode(i)
		if m.weights.TokenTypes < 2 { // Its tokenizer may give types all the same.
			input.TypeIDs = nil
		}
		if err := m.checkText(i, input, most, err); err != nil {
			return nil, err
		}
		left -= len(input.IDs)
		if left < 0 {
			return nil, refuse("input", "the texts have more than %d tokens in all: send fewer", r.MaxTotalTokens)
		}
		texts[i] = encodedText{compacted(input), min(skipped, len(input.IDs)-1)}
	}
	return texts, ctx.Err()
}

// compacted returns an input that holds no spare memory.
func compacted(input tokenizer.Input) tokenizer.Input {
	input.IDs, input.TypeIDs = slices.Clone(input.IDs), slices.Clone(input.TypeIDs)
	if !slices.ContainsFunc(input.TypeIDs, func(kind int32) bool { return kind != 0 }) {
		input.TypeIDs = nil
	}
	return input
}

// fitTokens holds token ids to a limit. A cut keeps a special token at their end, which the model expects.
func (m *Model) fitTokens(ids []int32, limit int, truncate bool) (tokenizer.Input, error) {
	if len(ids) <= limit {
		return tokenizer.Input{IDs: ids}, nil
	} else if !truncate {
		return tokenizer.Input{}, tokenizer.ErrTooLong
	}
	if last := ids[len(ids)-1]; m.tokenizer != nil && m.tokenizer.IsSpecial(last) {
		ids[limit-1] = last
	}
	return tokenizer.Input{IDs: ids[:limit], Truncated: true}, nil
}

// checkText returns the error for one of a request's texts, given the result of encoding it.
func (m *Model) checkText(index int, input tokenizer.Input, most limit, err error) error {
	name := fmt.Sprint("text ", index)
	if m.Task() == Reranking {
		name += " with the query"
	}
	switch {
	case errors.Is(err, tokenizer.ErrTooLong):
		reason := fmt.Sprintf("%s has more than the %d tokens that %s holds: shorten it, or ask for truncation",
			name, most.tokens, most.by)
		return &RequestError{Field: "input", Reason: reason, Code: ContextLengthExceeded}
	case err != nil:
		return refuse("input", "%s: %v", name, err)
	case len(input.IDs) == 0:
		return refuse("input", "%s has no tokens", name)
	case len(input.TypeIDs) > 0 && int(slices.Max(input.TypeIDs)) >= m.weights.TokenTypes:
		return refuse("input", "the tokenizer gives %s a token type that the model lacks", name)
	}
	for i, id := range input.IDs {
		if id < 0 || int(id) >= m.weights.Vocabulary {
			return refuse("input", "token %d of %s is %d, outside the vocabulary of %d",
				i, name, id, m.weights.Vocabulary)
		}
	}
	return nil
}
