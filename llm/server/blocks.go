package server

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/quire/quire/llm"
)

type blockKind int

const (
	textBlock blockKind = iota
	reasoningBlock
	callBlock
	resultBlock
)

const assistant = "assistant"

// block is a part of a message: an item of /v1/responses, or a content block of /v1/messages.
type block struct {
	kind         blockKind
	role         string
	text         string // of a call, its arguments
	callID, name string
	joins        bool // it is a further part of the block before it, if that is a text of the same role
}

// bytesOf estimates the memory of blocks.
func bytesOf(blocks ...block) (bytes int) {
	for _, b := range blocks {
		bytes += blockBytes + len(b.text) + len(b.callID) + len(b.name)
	}
	return bytes
}

// continues reports whether a block is in the same message as the one before it.
func (b *block) continues(before *block) bool {
	return b.role == before.role && (b.role == assistant || b.joins)
}

// messagesOf returns the messages that a chat completion would have for the same conversation.
func messagesOf(blocks []block) (messages []llm.Message) {
	for len(blocks) > 0 {
		n := 1
		for n < len(blocks) && blocks[n].continues(&blocks[n-1]) {
			n++
		}
		messages = append(messages, messageOf(blocks[:n]))
		blocks = blocks[n:]
	}
	return messages
}

func messageOf(blocks []block) llm.Message {
	m := llm.Message{Role: blocks[0].role}
	var content, reasoning []string
	for i, b := range blocks {
		switch b.kind {
		case textBlock:
			if i > 0 && blocks[i-1].kind == textBlock {
				content = append(content, "\n")
			}
			content = append(content, b.text)
		case reasoningBlock:
			reasoning = append(reasoning, b.text)
		case callBlock:
			m.ToolCalls = append(m.ToolCalls, llm.ToolCall{ID: b.callID, Name: b.name, Arguments: b.text})
		case resultBlock:
			m.ToolCallID = b.callID
			content = append(content, b.text)
		}
	}
	m.Content, m.Reasoning = strings.Join(content, ""), strings.Join(reasoning, "")
	return m
}

// packedPrefix starts the opaque strings in which clients hand thinking back. They are encoded, not encrypted.
const packedPrefix = "quire:"

func packReasoning(reasoning string) string {
	return packedPrefix + base64.StdEncoding.EncodeToString([]byte(reasoning))
}

// readPacked reads a field that packReasoning has written, if it is present.
func readPacked(b *body, field string) string {
	var packed string
	b.read(field, &packed, "a string")
	encoded, ours := strings.CutPrefix(packed, packedPrefix)
	reasoning, err := base64.StdEncoding.DecodeString(encoded)
	if packed != "" && (!ours || err != nil || !utf8.Valid(reasoning)) {
		b.fail(field, "holds thinking that this server did not write, and cannot read")
	}
	return string(reasoning)
}
