package server

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm"
)

const (
	maxPrompts  = 128
	maxLogProbs = 1024
)

type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   usage    `json:"usage"`
}

type choice struct {
	Index    int        `json:"index"`
	Text     string     `json:"text"`
	LogProbs *logProbs  `json:"logprobs"`
	Finish   llm.Finish `json:"finish_reason"`
	TokenIDs []int32    `json:"token_ids,omitempty"`
}

type logProbs struct {
	Tokens  []string             `json:"tokens"`
	Chosen  []float64            `json:"token_logprobs"`
	Top     []map[string]float64 `json:"top_logprobs"`
	Offsets []int                `json:"text_offset"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// add counts the answers to one prompt, and that prompt once.
func (u *usage) add(answers []llm.Result) {
	u.Prompt, u.Details.Cached = u.Prompt+answers[0].Usage.PromptTokens, u.Details.Cached+answers[0].Usage.CachedTokens
	for _, answer := range answers {
		u.Completion += answer.Usage.GeneratedTokens
	}
	u.Total = u.Prompt + u.Completion
}

func complete(model *llm.Model, r *http.Request) (any, error) {
	b, err := readBody(r)
	if err != nil {
		return nil, err
	}
	reply := completion{ID: "cmpl-" + rand.Text(), Object: "text_completion", Created: time.Now().Unix(), Model: model.Name()}
	b.read("model", &reply.Model, "a string")
	options := readOptions(b, model)
	if options.LogProbs = b.read("logprobs", &options.TopLogProbs, integer); options.TopLogProbs < 0 || options.TopLogProbs > maxLogProbs {
		b.fail("logprobs", "logprobs is %d, but must be 0 to %d", options.TopLogProbs, maxLogProbs)
	}
	var withIDs bool
	b.read("return_token_ids", &withIDs, boolean)
	requests := readPrompts(b, options)
	if b.err != nil {
		return nil, b.err
	}

	results := make([][]llm.Result, len(requests))
	group, ctx := errgroup.WithContext(r.Context())
	group.SetLimit(model.Config().MaxQueue) // A list of prompts must not fill the queue by itself.
	for i, request := range requests {
		group.Go(func() (err error) {
			results[i], err = model.GenerateAll(ctx, request)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, answers := range results {
		reply.Usage.add(answers)
	}
	for i, result := range slices.Concat(results...) {
		c := choice{Index: i, Text: result.Text, Finish: result.Finish}
		if options.LogProbs {
			c.LogProbs = listLogProbs(model, result.Tokens)
		}
		for j := 0; withIDs && j < len(result.Tokens); j++ {
			c.TokenIDs = append(c.TokenIDs, result.Tokens[j].ID)
		}
		reply.Choices = append(reply.Choices, c)
	}
	return reply, nil
}

// tokenIDs is a list of ids that refuses a null, which would otherwise read as 0.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if slices.Contains(text, 'n') {
		return fmt.Errorf("%.20s is not a list of numbers", text)
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}

// readPrompts returns a request for each prompt: text, token ids, or a list of either.
func readPrompts(b *body, options llm.Request) (requests []llm.Request) {
	texts, lists := make([]string, 1), make([]tokenIDs, 1)
	switch {
	case b.is("prompt", &lists[0]), b.is("prompt", &lists):
		texts = nil
	case b.is("prompt", &texts[0]), b.is("prompt", &texts):
		lists = nil
	default:
		b.fail("prompt", "prompt must be a string, a list of token ids, or a list of either")
		return nil
	}
	if n := len(texts) + len(lists); n > maxPrompts {
		b.fail("prompt", "there are %d prompts, but at most %d are allowed", n, maxPrompts)
		return nil
	}
	for _, options.Text = range texts {
		requests = append(requests, options)
	}
	for _, options.Tokens = range lists {
		requests = append(requests, options)
	}
	return requests
}

func listLogProbs(model *llm.Model, tokens []llm.Token) *logProbs {
	var list logProbs
	for _, token := range tokens {
		name := tokenName(model, token.ID)
		top := map[string]float64{name: token.LogProb}
		for _, candidate := range token.Top {
			other := tokenName(model, candidate.ID)
			if _, taken := top[other]; taken && candidate.ID != token.ID { // Two tokens can have one text.
				other = idName(candidate.ID)
			}
			top[other] = candidate.LogProb
		}
		list.Tokens, list.Chosen = append(list.Tokens, name), append(list.Chosen, token.LogProb)
		list.Top, list.Offsets = append(list.Top, top), append(list.Offsets, token.Offset)
	}
	return &list
}

// tokenName returns a token's text, its bytes as OpenAI spells part of a
// character, or failing both its id as vLLM does.
func tokenName(model *llm.Model, id int32) string {
	var piece []byte
	if vocabulary := model.Tokenizer(); vocabulary != nil {
		piece = vocabulary.Piece(id)
	}
	if len(piece) == 0 {
		return idName(id)
	} else if utf8.Valid(piece) {
		return string(piece)
	}
	name := "bytes:"
	for _, b := range piece {
		name += fmt.Sprintf(`\x%02x`, b)
	}
	return name
}

func idName(id int32) string { return fmt.Sprintf("token_id:%d", id) }
