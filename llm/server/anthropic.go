package server

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/quire/quire/llm"
)

const anthropicRoute = "/v1/messages"

// flattenAnthropic gives the inner fields of Anthropic's API the names under which all routes read them.
func flattenAnthropic(b *body) {
	b.flatten("output_config")
	b.flatten("metadata")
}

func (s *modelServer) createMessage(x *exchange, b *body) error {
	flattenAnthropic(b)
	g := s.readOptions(x, b, 0, 0)
	b.refuse(unsupportedInChatAnswer, unsupportedInBlocks)
	chat := readAnthropicChat(b, g.options)
	b.only("thinking.display", "summarized", "omitted")
	m := &anthropicMessage{
		exchange: x, generation: g, id: "msg_" + rand.Text(), context: s.model.Context,
		omitsThinking: oneOf(`"omitted"`).contain(b, "thinking.display"),
	}
	if err := s.prepareChat(b, g, chat.request); err != nil {
		return renamed(err, "messages")
	}
	g.breakpoints = s.findBreakpoints(chat, g.prompts[0].request.Tokens)
	if err := s.generateBlocks(x, g, &m.output, m); err != nil {
		return renamed(err, "messages")
	}
	if g.streams {
		return m.ended()
	}
	return x.answer(m.describe(m.describeStop()))
}

func (s *modelServer) countTokens(x *exchange, b *body) error {
	flattenAnthropic(b)
	options := readScope(x, b)
	readConstraint(b, &options)
	chat := readAnthropicChat(b, options)
	if b.err() != nil {
		return b.err()
	}
	request, err := encodeWhole(s.model).run(chat.request)
	if err != nil {
		return renamed(err, "messages")
	}
	return x.answer(object{{"input_tokens", len(request.Tokens)}})
}

// anthropicMessage is a reply of /v1/messages, and the listener that streams it.
type anthropicMessage struct {
	output
	exchange      *exchange
	generation    *generation
	id            string
	context       int
	omitsThinking bool
}

func (m *anthropicMessage) describe(stop object) object {
	return append(object{
		{"id", m.id}, {"type", "message"}, {"role", assistant}, {"model", m.generation.name},
		{"content", listOf(len(m.blocks), func(i int) any { return m.describeBlock(m.blocks[i], true) })},
		{"usage", m.describeUsage()},
	}, stop...)
}

func (m *anthropicMessage) describeStop() object {
	reason, sequence := "end_turn", ""
	switch {
	case m.finish == calledTools:
		reason = "tool_use"
	case m.stop != "":
		reason, sequence = "stop_sequence", m.stop
	case m.finish != string(llm.Length):
	case m.usage.Total >= m.context && m.usage.Completion < m.generation.options.MaxTokens:
		reason = "model_context_window_exceeded"
	default:
		reason = "max_tokens"
	}
	return object{{"stop_reason", reason}, {"stop_sequence", textOrNull(sequence)}}
}

// describeUsage splits the prompt into what was read from the cache, what was then pinned, and the rest.
func (m *anthropicMessage) describeUsage() object {
	read := m.usage.Details.Cached
	pinned, pinnedLong := read, read
	for _, point := range m.generation.breakpoints {
		pinned = max(pinned, point.tokens)
		if point.lifetime == longLifetime {
			pinnedLong = max(pinnedLong, point.tokens)
		}
	}
	return object{
		{"input_tokens", m.usage.Prompt - pinned}, {"output_tokens", m.usage.Completion},
		{"cache_read_input_tokens", read}, {"cache_creation_input_tokens", pinned - read},
		{"cache_creation", object{
			{"ephemeral_1h_input_tokens", pinnedLong - read}, {"ephemeral_5m_input_tokens", pinned - pinnedLong},
		}},
		{"output_tokens_details", object{{"thinking_tokens", m.reasoningTokens}}},
	}
}

// describeBlock returns a block that has either ended or has no text yet.
func (m *anthropicMessage) describeBlock(b *outputBlock, ended bool) object {
	switch b.kind {
	case reasoningBlock:
		shown, signature := b.text, ""
		if m.omitsThinking {
			shown = ""
		}
		if ended {
			signature = m.signature(b)
		}
		return object{{"type", "thinking"}, {"thinking", textOf(shown)}, {"signature", textOf(signature)}}
	case callBlock:
		input := json.RawMessage(b.text)
		if !strings.HasPrefix(strings.TrimSpace(b.text), "{") || !json.Valid(input) { // Only an object can stand here.
			input = json.RawMessage(`{}`)
		}
		return object{{"type", "tool_use"}, {"id", b.callID}, {"name", b.name}, {"input", input}}
	}
	return object{{"type", "text"}, {"text", textOf(b.text)}}
}

// signature carries the thinking that is not shown. It is never empty, or clients would drop the block.
func (m *anthropicMessage) signature(b *outputBlock) string {
	if m.omitsThinking {
		return packReasoning(b.text)
	}
	return packReasoning("")
}

func (m *anthropicMessage) began() error {
	start := m.describe(object{{"stop_reason", nil}, {"stop_sequence", nil}})
	return m.exchange.sendEvent("message_start", member{"message", start})
}

func (m *anthropicMessage) opened(b *outputBlock) error {
	return m.exchange.sendEvent("content_block_start",
		member{"index", b.index}, member{"content_block", m.describeBlock(b, false)})
}

func (m *anthropicMessage) sendDelta(b *outputBlock, kind, field, delta string) error {
	return m.exchange.sendEvent("content_block_delta",
		member{"index", b.index}, member{"delta", object{{"type", kind}, {field, textOf(delta)}}})
}

func (m *anthropicMessage) grew(b *outputBlock, delta string, _ []scoredToken) error {
	switch {
	case b.kind == textBlock:
		return m.sendDelta(b, "text_delta", "text", delta)
	case b.kind == callBlock:
		return m.sendDelta(b, "input_json_delta", "partial_json", delta)
	case m.omitsThinking:
		return nil
	}
	return m.sendDelta(b, "thinking_delta", "thinking", delta)
}

func (m *anthropicMessage) closed(b *outputBlock) error {
	if b.kind == reasoningBlock {
		if err := m.sendDelta(b, "signature_delta", "signature", m.signature(b)); err != nil {
			return err
		}
	}
	return m.exchange.sendEvent("content_block_stop", member{"index", b.index})
}

func (m *anthropicMessage) ended() error {
	err := m.exchange.sendEvent("message_delta", member{"delta", m.describeStop()}, member{"usage", m.describeUsage()})
	if err != nil {
		return err
	}
	return m.exchange.sendEvent("message_stop")
}

var anthropicErrorTypes = map[int]string{
	http.StatusUnauthorized:        "authentication_error",
	http.StatusForbidden:           "permission_error",
	http.StatusNotFound:            "not_found_error",
	http.StatusRequestTimeout:      "timeout_error",
	http.StatusTooManyRequests:     "rate_limit_error",
	http.StatusInternalServerError: "api_error",
	http.StatusServiceUnavailable:  "overloaded_error",
}

// speakAnthropic gives an exchange's errors Anthropic's shape, with the code and param of the other routes.
func (x *exchange) speakAnthropic() {
	id := x.Header().Get(requestIDHeader)
	x.Header().Set("Request-Id", id)
	x.errorEvent = func(status int, f failure) object {
		e := f.Error
		e.Type = "invalid_request_error"
		if kind, ok := anthropicErrorTypes[status]; ok {
			e.Type = kind
		}
		if e.Code == llm.ContextLengthExceeded { // Clients go by these words, as Anthropic's errors have no code.
			e.Message = "prompt is too long: " + e.Message
		} else if e.Param != nil && !strings.HasPrefix(e.Message, *e.Param) {
			e.Message = *e.Param + ": " + e.Message
		}
		described := object{{"message", e.Message}, {"type", e.Type}, {"param", e.Param}, {"code", e.Code}}
		if e.Param != nil && *e.Param == "thread" { // On this code the tool runner sends whole conversations instead.
			described = append(described, member{"details", object{{"error_code", "thread_unsupported_request"}}})
		}
		return object{{"error", described}, {"type", "error"}, {"request_id", id}}
	}
}
