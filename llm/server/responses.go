package server

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/quire/quire/llm"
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

	created, completed int64
	stored             bool
	packsReasoning     bool
	bytes              int // of all but the output
}

func (s *Server) createResponse(x *exchange, b *body) error {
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

	events := &responseEvents{server: s, exchange: x, response: r}
	if err := s.generateBlocks(x, g, &r.output, events); err != nil {
		return renamed(err, "input")
	}
	r.completed = time.Now().Unix()
	r.stored = r.stored && s.responses.takes(r.size())
	if r.stored {
		s.responses.put(owner{r.scope.tenant, r.scope.user}, r.id, r, r.size())
	}
	if g.streams {
		return events.ended()
	}
	return x.answer(s.describeResponse(r))
}

// readResponse starts a response with the fields that no other route has.
func (s *Server) readResponse(b *body, g *generation) *response {
	r := &response{
		id: responsePrefix + rand.Text(), scope: scopeOf(&g.options), created: time.Now().Unix(),
		stored: !b.has("store") || b.flag("store"),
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
	if s.model.Config().ContextShift {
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
	bytes := r.bytes
	for _, b := range r.blocks {
		bytes += bytesOf(b.block) + b.grown.Cap() - len(b.text)
		for _, token := range b.scored {
			bytes += scoredTokenBytes + alternativeBytes*len(token.top)
		}
	}
	return int64(bytes)
}

var errNoResponse = &statusError{http.StatusNotFound, "response_not_found", "there is no stored response with that id"}

// storedResponse returns the response that a path names. Such a request names no user, so the id is its proof.
func (s *Server) storedResponse(x *exchange) (*response, error) {
	r, found := s.responses.get(x.caller.tenant, x.request.PathValue("id"))
	if !found || r.scope.salt != x.request.Header.Get(saltHeader) {
		return nil, errNoResponse
	}
	return r, nil
}

func (s *Server) showResponse(x *exchange) error {
	if stream := x.request.URL.Query().Get("stream"); stream != "" && stream != "false" {
		const reason = "a stored response cannot be streamed"
		return &llm.RequestError{Field: "stream", Reason: reason, Code: unsupportedValue}
	}
	r, err := s.storedResponse(x)
	if err != nil {
		return err
	}
	if err := s.hold(x, r.scope.user, requestBytes+2*r.size()); err != nil {
		return err
	}
	r, err = s.storedResponse(x) // A request that waits must not keep an evicted response in memory.
	if err != nil {
		return err
	}
	return x.answer(s.describeResponse(r))
}

func (s *Server) deleteResponse(x *exchange) error {
	r, err := s.storedResponse(x)
	if err != nil {
		return err
	}
	s.responses.remove(x.caller.tenant, r.id)
	return x.answer(object{{"id", r.id}, {"object", "response"}, {"deleted", true}})
}
