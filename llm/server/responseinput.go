package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// inputReader reads the conversation of a request to /v1/responses, part of which may come from the store.
type inputReader struct {
	server   *Server
	ctx      context.Context
	scope    scope
	recalled int // bytes that came from the store

	found      map[string]*response // by id, so that another node is asked once
	foundBytes int64
	err        error // of a search
}

// readInput sets a response's input, and returns the whole conversation.
func (s *Server) readInput(x *exchange, b *body, r *response) ([]block, error) {
	reader := inputReader{server: s, ctx: x.ctx, scope: r.scope}
	history, input := reader.read(b, r.previous)
	if reader.err == nil && b.err() == nil && reader.recalled > 0 {
		if err := s.enlargeBody(x, reader.recalled); err != nil {
			return nil, err
		}
		history, input = reader.read(b, r.previous) // A request that waits must not keep evicted blocks in memory.
	}
	if reader.err != nil {
		return nil, reader.err
	}
	if len(history)+len(input) == 0 {
		b.missing("input")
	}
	var instructions []block
	if b.has("instructions") && b.anyText("instructions") != "" {
		instructions = []block{{role: "system", text: b.text("instructions")}}
	}
	r.input = input
	return slices.Concat(instructions, history, input), b.err()
}

func (r *inputReader) read(b *body, previous string) (history, input []block) {
	r.found, r.foundBytes = map[string]*response{}, 0
	defer clear(r.found)
	history = r.history(b, previous)
	var text string
	if b.is("input", &text) {
		return history, []block{{role: "user", text: text}}
	}
	for item := range b.objects("input") {
		input = append(input, r.readItem(item))
	}
	return history, input
}

// find returns a stored response of the request's own tenant, salt and user, or nil.
func (r *inputReader) find(id string) *response {
	stored, known := r.found[id]
	if known || r.err != nil {
		return stored
	}
	stored, r.err = r.server.findResponse(r.ctx, recall{Tenant: r.scope.tenant, Salt: r.scope.salt, ID: id})
	if stored != nil && stored.scope.user != r.scope.user {
		stored = nil
	}
	r.found[id] = stored
	r.foundBytes += storedBytes
	if stored != nil {
		r.foundBytes += stored.size()
	}
	if r.server.inCluster() && r.foundBytes > responseStoreBytes { // One server's store is no larger.
		r.err = &statusError{http.StatusRequestEntityTooLarge, tooLarge,
			fmt.Sprintf("the request refers to more than %d bytes of stored responses", responseStoreBytes)}
	}
	return stored
}

// history returns the inputs and outputs of a response and of all before it.
func (r *inputReader) history(b *body, id string) (blocks []block) {
	for id != "" {
		stored := r.find(id)
		if stored == nil {
			b.failWith("previous_response_not_found", "previous_response_id",
				"names a conversation that is not stored, or no longer whole, for this key, user and salt")
			return nil
		}
		for _, out := range slices.Backward(stored.blocks) {
			blocks = append(blocks, out.block)
		}
		for _, in := range slices.Backward(stored.input) {
			blocks = append(blocks, in)
		}
		id = stored.previous
	}
	slices.Reverse(blocks)
	r.recalled += bytesOf(blocks...)
	return blocks
}

func (r *inputReader) readItem(item *body) block {
	kind := "message"
	if !item.has("role") && item.has("id") {
		kind = "item_reference"
	}
	item.read("type", &kind, "a string")
	item.refuse(unsupportedInItem)
	switch kind {
	case "message":
		return readMessageItem(item)
	case "function_call":
		return block{
			kind: callBlock, role: assistant, callID: item.text("call_id"), name: item.text("name"),
			text: readArguments(item, "arguments"),
		}
	case "function_call_output":
		if !item.has("output") {
			item.missing("output")
		}
		return block{
			kind: resultBlock, role: "tool", callID: item.text("call_id"), text: readText(item, "output", "input_text"),
		}
	case "reasoning":
		return r.readReasoningItem(item)
	case "item_reference":
		stored, found := r.findItem(item.text("id"))
		if !found {
			item.fail("id", "names no item of an output that is stored for this key, user and salt")
		}
		return stored
	}
	item.failWith(unsupportedValue, "type",
		"is %.40q, but must be message, function_call, function_call_output, reasoning or item_reference", kind)
	return block{}
}

func readMessageItem(item *body) block {
	role := item.text("role")
	item.only("role", "system", "developer", "user", assistant)
	if !item.has("content") {
		item.missing("content")
	}
	return block{role: role, text: readText(item, "content", "input_text", "output_text", "text")}
}

// readReasoningItem takes the thinking from wherever the client has kept it.
func (r *inputReader) readReasoningItem(item *body) block {
	text := readText(item, "content", "reasoning_text")
	summary := readText(item, "summary", "summary_text")
	if text+summary == "" {
		text = readPacked(item, "encrypted_content")
	}
	var id string
	item.read("id", &id, "a string")
	if text == "" {
		stored, _ := r.findItem(id)
		text = stored.text
	}
	return block{kind: reasoningBlock, role: assistant, text: cmp.Or(text, summary)}
}

var itemPrefixes = map[blockKind]string{textBlock: "msg_", reasoningBlock: "rs_", callBlock: "fc_"}

// itemID returns the id of a block of the output, which says where to find it.
func (r *response) itemID(b *outputBlock) string {
	return itemPrefixes[b.kind] + strings.TrimPrefix(r.id, responsePrefix) + "_" + strconv.Itoa(b.index)
}

func (r *inputReader) findItem(id string) (_ block, found bool) {
	_, rest, _ := strings.Cut(id, "_")
	key, number, _ := strings.Cut(rest, "_")
	index, _ := strconv.Atoi(number) // A wrong id fails the comparison below.
	if key == "" {
		return block{}, false
	}
	stored := r.find(responsePrefix + key)
	if stored == nil || index < 0 || index >= len(stored.blocks) || stored.itemID(stored.blocks[index]) != id {
		return block{}, false
	}
	r.recalled += bytesOf(stored.blocks[index].block)
	return stored.blocks[index].block, true
}
