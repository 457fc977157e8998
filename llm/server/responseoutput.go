package server

import (
	"slices"

	"github.com/quire/quire/llm"
)

var noElements = listOf(0, nil)

func (r *response) status() string {
	switch {
	case r.completed == 0:
		return "in_progress"
	case r.finish == string(llm.Length):
		return "incomplete"
	}
	return "completed"
}

// describe returns a response that has either ended or not yet begun.
func (r *response) describe() object {
	var completed, incomplete, used any
	switch r.status() {
	case "completed":
		completed = r.completed
	case "incomplete":
		incomplete = object{{"reason", "max_output_tokens"}}
	}
	if r.completed != 0 {
		used = object{
			{"input_tokens", r.usage.Prompt}, {"output_tokens", r.usage.Completion}, {"total_tokens", r.usage.Total},
			{"input_tokens_details", object{{"cached_tokens", r.usage.Details.Cached}, {"cache_write_tokens", 0}}},
			{"output_tokens_details", object{{"reasoning_tokens", r.reasoningTokens}}},
		}
	}
	return slices.Concat(object{
		{"id", r.id}, {"object", "response"}, {"created_at", r.created}, {"completed_at", completed},
		{"status", r.status()}, {"error", nil}, {"incomplete_details", incomplete}, {"store", r.stored},
		{"output", listOf(len(r.blocks), func(i int) any { return r.describeItem(r.blocks[i], true) })},
		{"usage", used},
	}, r.settings)
}

// describeItem returns a block of the output, which has either ended or has no text yet.
func (r *response) describeItem(b *outputBlock, ended bool) object {
	status, content := "in_progress", noElements
	if ended {
		status, content = "completed", listOf(1, func(int) any { return r.describePart(b) })
	}
	if b.cutOff {
		status = "incomplete"
	}
	item := object{{"id", r.itemID(b)}, {"status", status}}
	switch b.kind {
	case callBlock:
		return append(item, object{
			{"type", "function_call"}, {"call_id", b.callID}, {"name", b.name}, {"arguments", textOf(b.text)},
		}...)
	case reasoningBlock:
		if r.packsReasoning && ended {
			item = append(item, member{"encrypted_content", textOf(packReasoning(b.text))})
		}
		return append(item, object{{"type", "reasoning"}, {"summary", noElements}, {"content", content}}...)
	}
	return append(item, object{{"type", "message"}, {"role", assistant}, {"content", content}}...)
}

// describePart returns the one part of a text or of reasoning.
func (r *response) describePart(b *outputBlock) object {
	if b.kind == reasoningBlock {
		return object{{"type", "reasoning_text"}, {"text", textOf(b.text)}}
	}
	return object{
		{"type", "output_text"}, {"text", textOf(b.text)}, {"annotations", noElements},
		{"logprobs", chatLogProbs(r.vocabulary, b.scored)},
	}
}

// responseEvents is the listener that streams a response.
type responseEvents struct {
	exchange *exchange
	response *response
	sent     int
}

// textEvents has the start of the names of the events about a block's text.
var textEvents = map[blockKind]string{
	textBlock:      "response.output_text",
	reasoningBlock: "response.reasoning_text",
	callBlock:      "response.function_call_arguments",
}

func (e *responseEvents) send(name string, members ...member) error {
	e.sent++
	return e.exchange.sendEvent(name, append(object{{"sequence_number", e.sent - 1}}, members...)...)
}

func (e *responseEvents) sendResponse(name string) error {
	return e.send(name, member{"response", e.response.describe()})
}

func (e *responseEvents) sendItem(name string, b *outputBlock, ended bool) error {
	return e.send(name, member{"output_index", b.index}, member{"item", e.response.describeItem(b, ended)})
}

// sendAbout sends an event about what is in a block.
func (e *responseEvents) sendAbout(name string, b *outputBlock, members ...member) error {
	place := object{{"item_id", e.response.itemID(b)}, {"output_index", b.index}}
	if b.kind != callBlock {
		place = append(place, member{"content_index", 0})
	}
	return e.send(name, append(place, members...)...)
}

func (e *responseEvents) sendPart(name string, b *outputBlock) error {
	if b.kind == callBlock {
		return nil
	}
	return e.sendAbout(name, b, member{"part", e.response.describePart(b)})
}

func (e *responseEvents) sendText(suffix string, b *outputBlock, text member, scored []scoredToken) error {
	members := object{text}
	if b.kind == textBlock {
		members = append(members, member{"logprobs", chatLogProbs(e.response.vocabulary, scored)})
	}
	return e.sendAbout(textEvents[b.kind]+suffix, b, members...)
}

func (e *responseEvents) began() error {
	e.exchange.errorEvent = e.describeError
	if err := e.sendResponse("response.created"); err != nil {
		return err
	}
	return e.sendResponse("response.in_progress")
}

// describeError has the fields of the event, and also the error itself, which is what makes OpenAI's clients fail.
func (e *responseEvents) describeError(_ int, f failure) object {
	return object{
		{"error", f.Error}, {"type", "error"}, {"sequence_number", e.sent},
		{"code", f.Error.Code}, {"message", f.Error.Message}, {"param", f.Error.Param},
	}
}

func (e *responseEvents) opened(b *outputBlock) error {
	if err := e.sendItem("response.output_item.added", b, false); err != nil {
		return err
	}
	return e.sendPart("response.content_part.added", b)
}

func (e *responseEvents) grew(b *outputBlock, delta string, scored []scoredToken) error {
	return e.sendText(".delta", b, member{"delta", textOf(delta)}, scored)
}

func (e *responseEvents) closed(b *outputBlock) error {
	whole := member{"text", textOf(b.text)}
	if b.kind == callBlock {
		whole.name = "arguments"
	}
	if err := e.sendText(".done", b, whole, b.scored); err != nil {
		return err
	}
	if err := e.sendPart("response.content_part.done", b); err != nil {
		return err
	}
	return e.sendItem("response.output_item.done", b, true)
}

func (e *responseEvents) ended() error { return e.sendResponse("response." + e.response.status()) }
