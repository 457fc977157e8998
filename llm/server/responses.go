package server

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/tokenizer"
)

const (
	responseStoreBytes = 16 << 20
	responsePrefix     = "resp_"
)

// response is a request to /v1/responses with its output. Once it is stored, it is read-only.
type response struct {
	id, previous string
	scope        scope
	settings     object  // that the reply repeats
	input        []block // without those of earlier responses
	output
	vocabulary *tokenizer.Tokenizer // for logprobs
	// rendered is its JSON, if it has come from another server. Its other fields then only serve later turns.
	rendered []byte

	created, completed int64
	ended              time.Time
	stored             bool
	packsReasoning     bool
	bytes              int // of all but the output
}

func (s *modelServer) createResponse(x *exchange, b *body) error {
	b.flatten("text")
	g := s.readOptions(x, b, 0, 1)
	b.refuse(unsupportedInChatAnswer, unsupportedInBlocks, unsupportedInResponse)
	r := s.readResponse(b, g)
	chat := g.options
	chat.Tools = readFlatTools(b, "function", "parameters")
	readToolChoice(b, &chat)
	readTemplateOptions(b, &chat)
	conversation, err := s.readInput(x, b, r)
	if err != nil {
		return err
	}
	chat.Messages = messagesOf(conversation)
	if err := s.prepareChat(b, g, chat); err != nil {
		return renamed(err, "input")
	}
	r.bytes += bytesOf(r.input...)
	g.keptBytes = 2 * r.bytes // Encoding the settings copies them.

	events := &responseEvents{exchange: x, response: r}
	if err := s.generateBlocks(x, g, &r.output, events); err != nil {
		return renamed(err, "input")
	}
	r.ended = time.Now()
	r.completed = r.ended.Unix()
	r.stored = r.stored && s.responses.takes(r.size())
	if r.stored {
		s.responses.put(owner{r.scope.tenant, r.scope.user}, r.id, r, r.size())
	}
	if g.streams {
		return events.ended()
	}
	return x.answer(r.describe())
}

// readResponse starts a response with the fields that no other route has.
func (s *modelServer) readResponse(b *body, g *generation) *response {
	r := &response{
		id: responsePrefix + s.cluster.ID() + rand.Text(), scope: scopeOf(&g.options), created: time.Now().Unix(),
		stored: !b.has("store") || b.flag("store"), vocabulary: s.model.Tokenizer(),
	}
	b.read("previous_response_id", &r.previous, "a string")
	b.object("metadata")
	b.only("truncation", "auto", "disabled")
	var include []string
	b.read("include", &include, "a list of strings")
	r.packsReasoning = slices.Contains(include, "reasoning.encrypted_content")
	b.count("top_logprobs", &g.options.TopLogProbs, 0, maxTopLogProbs)
	g.options.LogProbs = g.options.TopLogProbs > 0 || slices.Contains(include, "message.output_text.logprobs")

	truncation := "disabled"
	if s.model.ContextShift {
		truncation = "auto"
	}
	r.settings = object{
		{"model", g.name}, {"temperature", g.options.Sampling.Temperature}, {"top_p", topPOf(g.options.Sampling)},
		{"top_logprobs", g.options.TopLogProbs}, {"truncation", truncation}, {"background", false},
	}
	r.bytes = responseBytes + len(g.name) + len(r.scope.salt)
	for _, setting := range repeatedSettings {
		value := setting.value
		if b.has(setting.name) {
			value = b.fields[setting.name]
			r.bytes += len(b.fields[setting.name])
		}
		r.settings = append(r.settings, member{setting.name, value})
	}
	return r
}

// repeatedSettings are the fields that a response repeats as they were sent, with their defaults.
var repeatedSettings = object{
	{"instructions", nil}, {"max_output_tokens", nil}, {"metadata", json.RawMessage(`{}`)},
	{"parallel_tool_calls", true}, {"previous_response_id", nil}, {"prompt_cache_key", nil}, {"reasoning", nil},
	{"safety_identifier", nil}, {"text", json.RawMessage(`{"format": {"type": "text"}}`)}, {"tool_choice", "auto"},
	{"tools", json.RawMessage(`[]`)}, {"user", nil},
}

func topPOf(sampling *llm.Sampling) float64 {
	if sampling.TopP == 0 { // off
		return 1
	}
	return sampling.TopP
}

// size estimates a response's memory.
func (r *response) size() int64 {
	bytes := r.bytes + len(r.rendered)
	for _, b := range r.blocks {
		bytes += bytesOf(b.block) + max(b.grown.Cap()-len(b.text), 0)
		for _, token := range b.scored {
			bytes += scoredTokenBytes + alternativeBytes*len(token.top)
		}
	}
	return int64(bytes)
}
