package llm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm/internal/reply"
	"github.com/quire/quire/llm/tokenizer"
	"github.com/quire/quire/messages"
)

// Limits that keep one request from slowing all the others.
const (
	maxStops     = 64
	maxStopBytes = 1024
	maxSaltBytes = 1024 // The prefix index keeps it, outside the budget.
)

// Message is one turn of a conversation.
type Message = tokenizer.Message

// Request asks for an answer, or several. Exactly one of the first three fields is set.
type Request struct {
	// Messages go through the model's chat template; a base model takes one from the
	// user as plain text. With Raw their contents are continued as text, a line
	// apart, and only then does the text of a special token become that token.
	Messages []Message
	Text     string  // is continued as it is, after the BOS token if the model has one
	Tokens   []int32 // are used as they are

	// Tools and TemplateVariables go to the chat template with Messages. Each is JSON.
	Tools             []json.RawMessage
	TemplateVariables map[string]json.RawMessage
	// Continue goes on from the text of the last message, which must be the assistant's, and starts no new turn.
	// The answer holds only the new text, and a constraint applies to that.
	Continue bool

	// ToolChoice says whether the answer may or must call tools. AllowedTools, unless empty, names the only
	// ones that it may call, and OneCall allows at most one call. None of them changes the prompt.
	ToolChoice   ToolChoice
	AllowedTools []string
	OneCall      bool

	// At most one of these four constrains the content. A chat's thinking stays free, and
	// its answer may call tools instead. The model does not see them, so say in the prompt what you want.
	Schema  json.RawMessage // a JSON Schema
	Regex   string          // must match the whole content
	Choices []string        // the content is one of these
	Grammar string          // in llama.cpp's GBNF

	// Think turns a chat's thinking on or off. With nil the chat template decides.
	Think *bool
	// ReasoningEffort is "none", "minimal", "low", "medium", "high", "xhigh" or "max". It goes to a
	// template that takes it, and otherwise sets a default for ThinkingBudget.
	ReasoningEffort string
	// ThinkingBudget is the number of tokens after which thinking is made to end; 0 means no limit.
	ThinkingBudget int
	// Verbosity is "low", "medium" or "high". It goes to a template that takes it, and otherwise
	// all but "medium" add a sentence to the system message.
	Verbosity string

	Raw       bool
	NoBOS     bool      // before Text
	MaxTokens int       // 0 means as many as the context has room for, or no end with ContextShift
	Sampling  *Sampling // nil means Model.Sampling
	Seed      *uint64   // nil means a random one
	Stop      []string  // end the answer where its content has one, and are left out of it
	// StopTokens end the answer as the end-of-sequence token does.
	StopTokens []int32
	// IgnoreEOS goes on past that token, or under a grammar for as long as the grammar allows.
	IgnoreEOS bool
	// LogitBias is added to the logits of some tokens, before all else. Each is −100 to 100, or −∞ for a ban.
	LogitBias map[int32]float64
	// AdjustLogits may change the logits for the token after the answer so far; −∞ bans a token. It is called
	// once for each token, after the bias and the penalties and before a constraint. It holds up the whole
	// batch, may run for several samples at once, and must not keep its arguments or change the answer.
	AdjustLogits func(sample int, answer []int32, logits []float32) `cbor:"-"`
	// ShowSpecial lists special tokens whose text is part of the answer. That of others is left out.
	ShowSpecial []int32

	// Samples is the number of answers; 0 means 1. They share the prompt's blocks.
	Samples int
	// Beams, from 2 up, is the width of a beam search that replaces sampling. It answers
	// with the best Samples beams. It takes no temperature, stop strings, constraint or AdjustLogits,
	// and ends with the context even under ContextShift.
	Beams int

	// LogProbs asks for each token's log-probability, in the model's own
	// distribution before any sampling setting.
	LogProbs bool
	// TopLogProbs is how many of the likeliest tokens to report beside each token. It implies LogProbs.
	TopLogProbs int

	// Tenant names a customer of a shared model. Tenants share no cached tokens, and get equal
	// shares of the engine. Purge, DumpOf and BlockMapOf take this name.
	Tenant string
	// User names one of the tenant's end users. Of a chat, only the leading system messages and the
	// tools are shared with others; of any other prompt, nothing. Users get equal shares of their tenant's.
	User string
	// CacheKey, in a request without a User, keeps the same tokens apart as a User would. Unlike a User it
	// may stand for many people, so CoarseReuse holds within it.
	CacheKey string
	// Salt keeps requests apart: only those with equal salts share cached tokens.
	Salt string
	// CoarseReuse lets a hit end only at a multiple of 32 tokens, after a whole message, or where an
	// earlier prompt or answer ended, so that no guess of one token at another's prompt is confirmed.
	// What belongs to a User is still reused to the token.
	CoarseReuse bool
	// Priority orders a tenant's own requests. Lower goes first.
	Priority int
	// MaxUnread pauses a stream while that many tokens wait for its reader. With 0 they queue without limit.
	MaxUnread int

	// Label names its sequences in dumps; those of further samples and beams get "/2" and so on.
	Label string

	// Resume has, by sample, what an earlier run of this request with the same Seed has answered. The answers go
	// on from there, and only the further tokens are returned. Where the bits are the same, so are those tokens.
	Resume []Progress
	// Source, if set, is asked for the prompt's blocks before they are computed. See Replica.
	Source messages.Source `cbor:"-"`

	// What Prepare has found out about Tokens.
	templated        bool              // they are a chat's
	promptTools      []json.RawMessage // of that chat
	sharedTokens     int               // leading ones that are not the user's own
	generationPrompt int               // last ones, which open the assistant's turn
	start            reply.Start
	dropped          int // by a context shift
}

// RequestError reports a fault in a request.
type RequestError struct {
	Field  string // as the OpenAI API spells it, such as "top_p"
	Reason string // a whole sentence
	Code   string // ContextLengthExceeded, or empty
}

// ContextLengthExceeded is the Code of a RequestError for a prompt that is too long.
const ContextLengthExceeded = "context_length_exceeded"

func (e *RequestError) Error() string { return e.Reason }

func refuse(field, format string, args ...any) error {
	return &RequestError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

func refuseLength(format string, args ...any) error {
	return &RequestError{Field: "prompt", Reason: fmt.Sprintf(format, args...), Code: ContextLengthExceeded}
}

func checkScope(r *Request) error {
	switch {
	case len(r.Salt) > maxSaltBytes:
		return refuse("cache_salt", "the salt has %d bytes, but at most %d are allowed", len(r.Salt), maxSaltBytes)
	case len(r.Tenant) > maxSaltBytes:
		return refuse("tenant", "the tenant has %d bytes, but at most %d are allowed", len(r.Tenant), maxSaltBytes)
	case strings.HasPrefix(r.Salt, tenantSalt("")):
		return refuse("cache_salt", "the salt begins as those of tenants do")
	}
	return nil
}

func (m *Model) check(r *Request) error {
	switch {
	case r.MaxTokens < 0:
		return refuse("max_tokens", "max_tokens is %d, but cannot be negative", r.MaxTokens)
	case len(r.Stop) > maxStops:
		return refuse("stop", "there are %d stop strings, but at most %d are allowed", len(r.Stop), maxStops)
	case len(r.StopTokens) > maxStops:
		return refuse("stop_token_ids", "there are %d stop tokens, but at most %d are allowed",
			len(r.StopTokens), maxStops)
	case len(r.Stop) > 0 && m.tokenizer == nil:
		return refuse("stop", "stop strings need a tokenizer: %v", m.noTokenizer)
	}
	for i, stop := range r.Stop {
		if stop == "" || len(stop) > maxStopBytes || !utf8.ValidString(stop) {
			return refuse("stop", "stop string %d must be 1 to %d bytes of valid UTF-8", i, maxStopBytes)
		}
	}
	for _, id := range r.StopTokens {
		if id < 0 || int(id) >= m.weights.Vocabulary {
			return refuse("stop_token_ids", "stop token %d is outside the vocabulary of %d", id, m.weights.Vocabulary)
		}
	}
	return cmp.Or(m.checkBias(r), r.Sampling.check(), m.checkTop(r), m.checkWidth(r), m.checkResume(r))
}

func (m *Model) checkTop(r *Request) error {
	if r.TopLogProbs < 0 || r.TopLogProbs > m.weights.Vocabulary {
		return refuse("logprobs", "logprobs is %d, but must be 0 to the vocabulary's %d",
			r.TopLogProbs, m.weights.Vocabulary)
	}
	return nil
}

func (m *Model) checkWidth(r *Request) error {
	switch most := m.config.MaxSequences; {
	case r.Samples < 0 || r.Samples > most:
		return refuse("n", "n is %d, but must be from 1 to the limit of %d sequences", r.Samples, most)
	case r.Beams < 0 || r.Beams > most:
		return refuse("beams", "beams is %d, but must be from 1 to the limit of %d sequences", r.Beams, most)
	case r.Beams <= 1:
		return nil
	case r.Samples > r.Beams:
		return refuse("n", "n is %d, but there are only %d beams", r.Samples, r.Beams)
	case r.Sampling.Temperature > 0:
		return refuse("temperature", "temperature is %v, but beam search does not sample", r.Sampling.Temperature)
	case len(r.Stop) > 0:
		return refuse("stop", "beam search takes no stop strings")
	case r.AdjustLogits != nil || r.ThinkingBudget > 0:
		return refuse("beams", "beam search takes no AdjustLogits and no budget for thinking")
	}
	return nil
}
