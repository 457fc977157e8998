package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quire/quire/llm/internal/jinja"
)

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
	Arguments string // a JSON object; empty means none. Other text, as of a call that was cut off, is shown as it is.
}

// Chat is what a chat template is given.
type Chat struct {
	Messages []Message
	Tools    []json.RawMessage // JSON objects, as in OpenAI's API
	// Variables are further values for the template, such as enable_thinking. They
	// cannot replace the messages, the tools, a named token or a function.
	Variables map[string]json.RawMessage
	// Continue ends the prompt with the text of the last message, which must be the assistant's: with its
	// content, or else with its reasoning.
	Continue bool
	// FoldSystem puts a leading system message at the start of the user's first, for a template without that role.
	FoldSystem bool
	// Examples counts the messages after the leading system messages that are no user's own; see SharedPrefix.
	Examples int
}

// The parts of a chat, as vLLM's API spells them.
const (
	messagesField  = "messages"
	toolsField     = "tools"
	variablesField = "chat_template_kwargs"
)

// ChatError reports a fault in a [Chat], as opposed to one in the template.
type ChatError struct {
	Field string // "messages", "tools" or "chat_template_kwargs"
	Err   error
}

func (e *ChatError) Error() string { return e.Err.Error() }
func (e *ChatError) Unwrap() error { return e.Err }

// HasTemplate reports whether the model comes with a chat template, even a faulty one.
func (t *Tokenizer) HasTemplate() bool { return t.template != nil }

// Template returns the source of the chat template, or "" without one.
func (t *Tokenizer) Template() string {
	if t.template == nil {
		return ""
	}
	return t.template.source
}

// TemplateMentions reports whether the source of the chat template, or of that for tools, holds text.
func (t *Tokenizer) TemplateMentions(text string) bool {
	for found := t.template; found != nil; found = found.forTools {
		if strings.Contains(found.source, text) {
			return true
		}
	}
	return false
}

// WithTemplate returns a tokenizer like t whose chat template is source, or the
// reason that it does not compile. Errors name origin, such as the source's file.
func (t *Tokenizer) WithTemplate(origin, source string) (*Tokenizer, error) {
	changed := *t
	changed.template = t.newTemplate(origin, strings.TrimPrefix(source, "\uFEFF"))
	changed.origin.Template = source
	if _, err := changed.template.compile(); err != nil {
		return nil, err
	}
	return &changed, nil
}

// EncodeChat returns the ids of a chat in the model's template, ending with the prompt for the
// assistant's turn. BOS is added only if the template writes it.
//
// Only the template writes special tokens. Their text anywhere in the chat stays
// plain text, so that a message cannot end its turn and speak for another role.
//
// If the chat is at fault, the error is a [*ChatError].
func (t *Tokenizer) EncodeChat(chat Chat) ([]int32, error) {
	if t.template == nil {
		return nil, errors.New("the model has no chat template")
	}
	if _, err := t.template.choose(chat).compile(); err != nil {
		return nil, err
	}
	text, err := t.render(chat)
	if err != nil {
		return nil, t.blame(chat, err)
	}
	return t.encode(text, true)
}

// render returns a chat's text, with a [guard] in each special token that the template did not write.
func (t *Tokenizer) render(chat Chat) (string, error) {
	run := t.runTemplate
	if chat.Continue {
		run = t.runToContinue
	}
	text, err := run(chat, nil)
	if err != nil {
		return "", err
	}
	return t.guardSpecials(text.String, text.Marks)
}

// runTemplate returns a chat's text. If editTool is not nil, it may change each tool first.
func (t *Tokenizer) runTemplate(chat Chat, editTool func(index int, tool *jinja.Dict)) (jinja.Text, error) {
	chosen := t.template.choose(chat)
	return t.run(chosen, chat, converter{editTool: editTool, argumentForms: chosen.argumentForms})
}

func (t *Tokenizer) run(chosen *template, chat Chat, c converter) (jinja.Text, error) {
	compiled, err := chosen.compile()
	if err != nil {
		return jinja.Text{}, err
	}
	if chat.FoldSystem {
		chat.Messages = foldSystem(chat.Messages)
	}
	c.reasoningKeys = reasoningKeys(compiled)
	variables, err := t.templateVariables(chat, &c)
	if err != nil {
		return jinja.Text{}, err
	}
	input := jinja.Input{
		Variables: variables,
		Bytes:     c.size,
		Now:       time.Now(),
		Timeout:   chosen.baseTime + renderTimePerByte*time.Duration(c.size),
		FromJSON:  parseValue,
	}
	if err := t.moveCallsToContent(chosen, input); err != nil {
		return jinja.Text{}, err
	}
	text, err := compiled.Render(input)
	if refusal, is := errors.AsType[*jinja.Refusal](err); is {
		err = &ChatError{messagesField, fmt.Errorf("the chat template refuses the chat: %w", refusal)}
	}
	return text, err
}

func foldSystem(messages []Message) []Message {
	if len(messages) == 0 || messages[0].Role != "system" {
		return messages
	}
	first := Message{Role: "user", Content: messages[0].Content}
	rest := messages[1:]
	if len(rest) > 0 && rest[0].Role == "user" {
		first.Content += "\n\n" + rest[0].Content
		rest = rest[1:]
	}
	return append([]Message{first}, rest...)
}

// blame finds the cause of a failed rendering by removing the chat's parts one by one. If a plain
// greeting fails too, the template is at fault.
func (t *Tokenizer) blame(chat Chat, err error) error {
	if _, known := errors.AsType[*ChatError](err); known {
		return err
	}
	if errors.Is(err, jinja.ErrTimeout) { // more renderings would take as long again
		return templateError(t.template.choose(chat).origin, err)
	}
	renders := func(simpler Chat) bool {
		simpler.FoldSystem = chat.FoldSystem
		_, err := t.render(simpler)
		return err == nil
	}
	var field string
	switch {
	case len(chat.Variables) > 0 && renders(Chat{Messages: chat.Messages, Tools: chat.Tools}):
		field = variablesField
	case len(chat.Tools) > 0 && renders(Chat{Messages: chat.Messages}):
		field = toolsField
	case renders(Chat{Messages: []Message{{Role: "user", Content: "Hello"}}}):
		field = messagesField
	default:
		return templateError(t.template.choose(chat).origin, err)
	}
	return &ChatError{field, fmt.Errorf("the chat template cannot take these %s: %w", field, err)}
}
