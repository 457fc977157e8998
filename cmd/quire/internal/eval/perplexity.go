// Package eval measures how well a model predicts text under its cache settings.
package eval

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quire/quire/llm"
)

// Options say which tokens of a text are scored.
type Options struct {
	Tokens int // how many are read; 0 means all
	// Prompt is how many tokens at the start of each passage are not scored. 0 means 1: the
	// first has nothing to be predicted from.
	Prompt int
}

// Result is a text's perplexity.
type Result struct {
	Perplexity float64 `json:"perplexity"`
	// Error is the perplexity's standard error, treating the tokens as independent.
	Error    float64 `json:"standard_error"`
	Scored   int     `json:"scored_tokens"`
	Passages int     `json:"passages"`
	Evicted  int64   `json:"evicted_tokens"`
	Sparse   int64   `json:"sparse_tokens"`
	Seconds  float64 `json:"seconds"`
	Config   string  `json:"config"`
}

// Perplexity scores a text in independent passages as long as the model's context. It skips a last
// passage that is no longer than the prompt.
func Perplexity(ctx context.Context, model *llm.Model, text string, options Options) (Result, error) {
	head, tokens, err := encode(model, text)
	if err != nil {
		return Result{}, err
	}
	if options.Tokens > 0 {
		tokens = tokens[:min(len(tokens), max(options.Tokens-len(head), 0))]
	}
	prompt := max(options.Prompt, len(head), 1)
	if n := min(len(head)+len(tokens), model.ContextLength()); n <= prompt {
		return Result{}, fmt.Errorf("a passage has %d tokens, which leaves none to score after a prompt of %d",
			n, prompt)
	}

	result := Result{Config: model.Config().String()}
	started := time.Now()
	var logProbs []float64
	for passage := range slices.Chunk(tokens, model.ContextLength()-len(head)) {
		passage = slices.Concat(head, passage)
		if len(passage) <= prompt {
			break
		}
		scores, err := model.Score(ctx, llm.Request{Tokens: passage[:prompt]}, passage[prompt:])
		if err != nil {
			return Result{}, err
		}
		for _, token := range scores {
			logProbs = append(logProbs, token.LogProb)
		}
		result.Passages++
	}
	mean, deviation := summarize(logProbs)
	result.Perplexity = math.Exp(-mean)
	result.Scored = len(logProbs)
	result.Seconds = time.Since(started).Seconds()
	result.Error = result.Perplexity * deviation / math.Sqrt(float64(len(logProbs)))
	stats, err := model.Stats(ctx)
	result.Evicted = model.Counters().EvictedTokens
	result.Sparse = stats.SparseTokens
	return result, err
}

// encode returns the tokens that the model wants before any text, such as BOS, and the text's own.
func encode(model *llm.Model, text string) (head, tokens []int32, err error) {
	if model.Tokenizer() == nil {
		return nil, nil, errors.New("the model has no tokenizer to read text with")
	}
	head, err = model.Tokenizer().Encode("")
	if err != nil {
		return nil, nil, err
	}
	tokens, err = model.Tokenizer().Encode(text)
	n := 0
	for n < min(len(head), len(tokens)) && head[n] == tokens[n] {
		n++
	}
	return head[:n], tokens[n:], err
}

func summarize(x []float64) (mean, deviation float64) {
	for _, v := range x {
		mean += v / float64(len(x))
	}
	for _, v := range x {
		deviation += (v - mean) * (v - mean) / float64(max(len(x)-1, 1))
	}
	return mean, math.Sqrt(deviation)
}
