package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/quire/quire/internal/serving"
	"github.com/quire/quire/llm"
)

// Limits of a request to embed or rerank.
const (
	maxTexts      = 2048 // as at OpenAI
	maxTextTokens = 1 << 20
	// maxRepeatedBytes limits the query and the instruction, counted once for each text, as they may be encoded
	// that often.
	maxRepeatedBytes = maxBodyBytes
)

// These estimate what such a request takes of the Go heap, in bytes, beside its outputs.
const (
	textBytes      = 256
	textTokenBytes = 10      // its id and its type
	sequenceBytes  = 4 << 10 // of a text that is in the engine
)

// textsRequest is a parsed request to embed or rerank.
type textsRequest struct {
	llm.TextRequest
	model served
	name  string // of the model, as the reply gives it
	// keptBytes is what the route keeps of the request for its reply.
	keptBytes int
}

// readTexts reads the fields that both routes share. The caller reads the texts, which are in field.
func (s *Server) readTexts(x *exchange, b *body, task llm.Task, field string) (*textsRequest, error) {
	model, err := s.modelFor(x, task, nameIn(b))
	if err != nil {
		return nil, err
	}
	whose := readScope(x, b)
	r := &textsRequest{model: model, name: s.readModelName(b, model.Name)}
	r.TextRequest = llm.TextRequest{
		Tenant: whose.Tenant, User: whose.User, CacheKey: whose.CacheKey, Salt: whose.Salt,
		CoarseReuse: whose.CoarseReuse, Priority: whose.Priority, MaxTotalTokens: maxTextTokens,
	}
	b.spelled["input"] = field
	if !b.has(field) {
		b.missing(field)
	}
	b.read("instruction", &r.Prompt, "a string")
	b.read(b.nameOf("prompt_name", "input_type"), &r.PromptName, "a string")
	readTruncation(b, r)
	b.refuse(unsupportedInTexts)
	return r, nil
}

// readTruncation reads the flag of TEI, Jina and Voyage, and vLLM's length, in which -1 is the model's.
func readTruncation(b *body, r *textsRequest) {
	const lengthField = "truncate_prompt_tokens"
	flag := b.nameOf("truncate", "truncation")
	r.Truncate = b.flag(flag)
	if !b.has(lengthField) {
		return
	}
	if b.has(flag) && !r.Truncate {
		b.fail(lengthField, "asks for truncation, but %s is false", flag)
	}
	r.Truncate = true
	if !oneOf(`-1`).contain(b, lengthField) {
		b.count(lengthField, &r.MaxTokens, 1, r.model.Context)
	}
}

// checkCount refuses a list of texts that is empty or too long.
func checkCount(b *body, field string, texts int) {
	if texts == 0 || texts > maxTexts {
		b.fail(field, "has %d texts, but must have 1 to %d", texts, maxTexts)
	}
}

// countRepeats counts what is encoded with each text as a part of the body. Otherwise a body of kilobytes could
// become megabytes of tokens, and wait for memory while it holds those.
func (s *Server) countRepeats(x *exchange, texts, bytesEach int) error {
	const templateBytes = 64 // for what the model adds to each text
	repeated := texts * bytesEach
	switch {
	case repeated > maxRepeatedBytes:
		return &statusError{http.StatusRequestEntityTooLarge, tooLarge, fmt.Sprintf(
			"the query and the instruction, once for each text, are larger than %d bytes", maxRepeatedBytes)}
	case x.bodyBytes > smallBody && repeated <= x.bodyBytes/2: // Its lease has room for that much.
		return nil
	}
	return s.enlargeBody(x, min(repeated+texts*templateBytes, maxBodyBytes-x.bodyBytes))
}

// textsBytes estimates the memory of texts in the engine, and of their outputs.
func textsBytes(model serving.Card, texts, tokens int) int {
	running := min(texts, model.MaxSequences)
	return texts*(textBytes+4*model.Dimensions) + tokens*textTokenBytes + running*sequenceBytes
}

// compute encodes a request's texts, takes its memory, and has run call the model.
func (s *Server) compute(x *exchange, r *textsRequest, run func(llm.TextRequest) (llm.TextUsage, error)) error {
	texts := r.Len()
	if err := s.countRepeats(x, texts, len(r.Query)+len(r.Prompt)); err != nil {
		return err
	}
	// As for a prompt, encoding ignores cancellation, and counts against the budget until it ends.
	prepared, tokens, err := r.model.PrepareTexts(context.Background(), r.TextRequest)
	if err != nil {
		return err
	}
	r.TextRequest = prepared
	bytes := requestBytes + r.keptBytes + textsBytes(r.model.Card, texts, tokens)
	if err := s.hold(x, r.User, int64(bytes)); err != nil {
		return err
	}
	var forget func()
	r.Label, forget = s.newLabel(r.Tenant, r.Salt)
	defer forget()

	usage, err := run(r.TextRequest)
	x.logAttrs = []slog.Attr{
		slog.String("label", r.Label), slog.Duration("queued", rounded(usage.Queued)), slog.Int("texts", texts),
		slog.Int("prompt_tokens", tokens), slog.Int("cached_tokens", usage.CachedTokens),
		slog.Int("truncated_texts", usage.TruncatedTexts),
	}
	if err != nil {
		return err
	}
	counts := s.metrics.tokensOf(r.Tenant)
	counts.prompt.Add(int64(usage.Tokens))
	counts.cached.Add(int64(usage.CachedTokens))
	s.metrics.queue.Observe(usage.Queued.Seconds())
	s.metrics.texts.WithLabelValues(string(r.model.Task)).Add(float64(texts))
	return nil
}

func describeTextUsage(u llm.TextUsage) object {
	return object{
		{"prompt_tokens", u.Tokens}, {"total_tokens", u.Tokens},
		{"prompt_tokens_details", object{{"cached_tokens", u.CachedTokens}}},
		{"truncated_texts", u.TruncatedTexts},
	}
}
