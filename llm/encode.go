package llm

import (
	"fmt"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

func (m *Model) encode(r *Request) ([]int32, error) {
	switch forms := min(len(r.Messages), 1) + min(len(r.Text), 1) + min(len(r.Tokens), 1); {
	case forms > 1:
		return nil, fmt.Errorf("a prompt is messages, text or tokens, but the request has %d of those", forms)
	case forms == 0 || len(r.Tokens) > 0:
		return r.Tokens, nil
	case m.tokenizer == nil:
		return nil, fmt.Errorf("the model takes only token ids: %w", m.noTokenizer)
	case r.Text != "" && r.NoBOS:
		return m.tokenizer.EncodeBare(r.Text)
	case r.Text != "":
		return m.tokenizer.Encode(r.Text)
	case m.tokenizer.HasTemplate() && !r.Raw:
		return m.tokenizer.EncodeChat(tokenizer.Chat{Messages: r.Messages, Tools: r.Tools, Variables: r.TemplateVariables})
	}
	lines := make([]string, len(r.Messages))
	for i, message := range r.Messages {
		lines[i] = message.Content
	}
	if r.Raw {
		return m.tokenizer.Encode(strings.Join(lines, "\n"))
	}
	return m.tokenizer.EncodePlain(strings.Join(lines, "\n"))
}
