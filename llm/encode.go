package llm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

// encode returns the tokens of a request's messages, text or tokens, and the chat if they come from its
// template. It stops at a text of more than limit.
func (m *Model) encode(r *Request, limit int) ([]int32, *tokenizer.Chat, error) {
	switch forms := min(len(r.Messages), 1) + min(len(r.Text), 1) + min(len(r.Tokens), 1); {
	case forms > 1:
		return nil, nil, fmt.Errorf("a prompt is messages, text or tokens, but the request has %d of those", forms)
	case len(r.Tools) > 0 && forms > 0 && (len(r.Messages) == 0 || r.Raw):
		return nil, nil, refuse("tools", "tools need messages that go through a chat template")
	case r.Continue && len(r.Messages) > 0 && !endsWithAnswer(r.Messages):
		return nil, nil, refuse("continue_final_message",
			"only a last message from the assistant, without calls, can be continued")
	case forms == 0 || len(r.Tokens) > 0:
		return r.Tokens, nil, nil
	case m.tokenizer == nil:
		return nil, nil, fmt.Errorf("the model takes only token ids: %w", m.noTokenizer)
	}
	t := m.tokenizer.WithLimit(limit)
	if len(r.Messages) == 0 || r.Raw || !t.HasTemplate() {
		tokens, err := encodeText(t, r)
		return tokens, nil, err
	}
	chat := tokenizer.Chat{Messages: r.Messages, Tools: r.Tools, Variables: r.TemplateVariables, Continue: r.Continue}
	if err := applyThinking(t, r, &chat); err != nil {
		return nil, nil, err
	}
	chat, err := m.format().Adapt(chat, len(r.Schema) > 0)
	if err != nil {
		return nil, nil, err
	}
	tokens, err := t.EncodeChat(chat)
	if err == nil {
		err = t.CheckChat(chat)
	}
	if err != nil && len(chat.Messages) != len(r.Messages) && strings.HasPrefix(err.Error(), "messages[") {
		err = fmt.Errorf("%w (of the %d messages that the template is given)", err, len(chat.Messages))
	}
	return tokens, &chat, err
}

func endsWithAnswer(messages []Message) bool {
	last := messages[len(messages)-1]
	return last.Role == "assistant" && len(last.ToolCalls) == 0
}

// encodeText returns the tokens of a request's text, or of messages that go through no template.
func encodeText(t *tokenizer.Tokenizer, r *Request) ([]int32, error) {
	switch {
	case r.Text != "" && r.NoBOS:
		return t.EncodeBare(r.Text)
	case r.Text != "":
		return t.Encode(r.Text)
	case r.Raw:
		return encodeRaw(t, r.Messages)
	}
	if err := t.CheckChat(tokenizer.Chat{Messages: r.Messages, Tools: r.Tools}); err != nil {
		return nil, fmt.Errorf("%w: give a template with --chat-template, or send the prompt as raw text", err)
	}
	return t.EncodePlain(r.Messages[0].Content)
}

// encodeRaw returns the tokens of the messages' contents, a line apart.
func encodeRaw(t *tokenizer.Tokenizer, messages []Message) ([]int32, error) {
	if i := slices.IndexFunc(messages, func(m Message) bool { return len(m.ToolCalls) > 0 }); i >= 0 {
		return nil, fmt.Errorf("messages[%d].tool_calls: a raw prompt has no place for calls", i)
	}
	lines := make([]string, len(messages))
	for i, message := range messages {
		lines[i] = message.Content
	}
	return t.Encode(strings.Join(lines, "\n"))
}
