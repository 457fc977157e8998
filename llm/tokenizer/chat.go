package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// firstGuard starts Unicode's last private-use plane, from which guards are taken.
const firstGuard = 0x100000

// Message is one turn of a chat.
type Message struct {
	Role, Content string

	Name       string     // of the speaker, or of the tool that answers
	Reasoning  string     // what the assistant thought before Content
	ToolCallID string     // the call that a tool's message answers
	ToolCalls  []ToolCall // the calls that an assistant's message makes
}

// ToolCall is a call that the assistant made in an earlier turn.
type ToolCall struct {
	ID, Name  string
	Arguments string // a JSON object; empty means none
}

// Chat is what a chat template is given.
type Chat struct {
	Messages []Message
	Tools    []json.RawMessage // JSON objects, as in OpenAI's API
	// Variables are further values for the template, such as enable_thinking. They
	// cannot replace the messages, the tools, a named token or a function.
	Variables map[string]json.RawMessage
}

// ChatError reports a fault in a [Chat], as opposed to one in the template.
type ChatError struct {
	Field string // "messages", "tools" or "chat_template_kwargs", as vLLM's API spells them
	Err   error
}

func (e *ChatError) Error() string { return e.Err.Error() }
func (e *ChatError) Unwrap() error { return e.Err }

// WithTemplate returns a tokenizer like t whose chat template is source, or the
// reason that it does not compile. Errors name origin, such as the source's file.
func (t *Tokenizer) WithTemplate(origin, source string) (*Tokenizer, error) {
	changed := *t
	changed.template = newTemplate(origin, strings.TrimPrefix(source, "\uFEFF"))
	if _, err := changed.template.compile(); err != nil {
		return nil, err
	}
	return &changed, nil
}

// HasTemplate reports whether the model comes with a chat template, even a faulty one.
func (t *Tokenizer) HasTemplate() bool { return t.template != nil }

// EncodeChat returns the ids of messages in the model's chat template, ending
// with the prompt for the assistant's turn. The template alone places BOS.
//
// The text of a special token inside a message stays plain text, so that a
// message cannot end its turn and speak for another role.
func (t *Tokenizer) EncodeChat(chat Chat) ([]int32, error) {
	messages := chat.Messages
	if t.template == nil {
		return nil, errors.New("the model has no chat template")
	}
	if len(messages) == 0 {
		return nil, errors.New("the chat has no messages")
	}
	guard, err := unusedCharacter(messages)
	if err != nil {
		return nil, err
	}
	guarded := make([]Message, len(messages))
	for i, m := range messages {
		if guarded[i].Role, err = t.guardSpecials(m.Role, guard); err != nil {
			return nil, fmt.Errorf("messages[%d].role: %w", i, err)
		}
		if guarded[i].Content, err = t.guardSpecials(m.Content, guard); err != nil {
			return nil, fmt.Errorf("messages[%d].content: %w", i, err)
		}
	}
	text, err := t.template.render(guarded, t.named)
	if err != nil {
		return nil, err
	}
	return t.encode(text, guard), nil
}

// guardSpecials puts guard after the first character of each special token in text.
//
// A template trims, cuts and joins its messages, so their places in its output
// are not known. The guard travels with the text instead. It keeps the token from
// being found, and is removed before words are cut, so that the text round it
// merges as usual.
func (t *Tokenizer) guardSpecials(text, guard string) (string, error) {
	if err := checkUTF8(text); err != nil {
		return "", err
	}
	var out strings.Builder
	for i, r := range text {
		out.WriteRune(r)
		if token, _ := t.specials.longest(text[i:]); token != nil {
			out.WriteString(guard)
		}
	}
	return out.String(), t.checkNormalized(out.String(), guard)
}

// checkNormalized refuses text from which the normalizer would make a special
// token, as Lowercase does from "<EOS>".
func (t *Tokenizer) checkNormalized(text, guard string) (err error) {
	t.normalAdded.split(t.normalize(whole(text)), guard, func(id int32) {
		if t.vocab.special[id] {
			err = fmt.Errorf("normalizing would turn part of it into the special token %q", t.vocab.tokens[id])
		}
	}, func(span) {})
	return err
}

// unusedCharacter picks a private-use character that no message holds.
func unusedCharacter(messages []Message) (string, error) {
	used := make(map[rune]bool)
	for _, m := range messages {
		for _, r := range m.Role + m.Content {
			if r >= firstGuard {
				used[r] = true
			}
		}
	}
	for r := rune(utf8.MaxRune); r >= firstGuard; r-- {
		if !used[r] {
			return string(r), nil
		}
	}
	return "", errors.New("the chat holds every character of Unicode's last private-use plane")
}
