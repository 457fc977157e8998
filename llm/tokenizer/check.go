package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// maxOwnRoles bounds the non-standard roles in a chat, since checking each one takes extra renderings.
const maxOwnRoles = 8

var standardRoles = []string{"system", "user", "assistant", "tool"}

// chatTokens open a turn in the formats of known models. GPT-2's <|endoftext|> and the like are not among them.
var chatTokens = []string{
	"<|im_start|>", "<|im_user|>", "<|start_header_id|>", "<|header_start|>", "<start_of_turn>", "<|turn>", "[INST]",
	"<|user|>", "<|assistant|>", "<|User|>", "<｜User｜>", "<|start_of_role|>", "<|START_OF_TURN_TOKEN|>",
	"<|channel|>", "<|prompter|>", "<|user_start|>", "[|user|]", "<|role_sep|>",
}

// CheckChat returns an error if the model would not see all of a chat, even though
// [Tokenizer.EncodeChat] may encode it: if the template does not know a role, or drops a tool, a
// call or a message. The template may drop reasoning, names, ids and the text beside calls.
//
// Without a template, only a lone user message can stand as plain text, and only if the
// vocabulary has no tokens for chats.
func (t *Tokenizer) CheckChat(chat Chat) error {
	if t.template == nil {
		return t.checkLonePrompt(chat)
	}
	o := newOutline(chat)
	text, err := o.render(t, "", "")
	if errors.Is(err, jinja.ErrTimeout) {
		return templateError(t.template.choose(chat).origin, err)
	}
	rendered := err == nil // if not, the template looks into the contents, and the outline tells nothing
	if err := t.checkRoles(o, text, rendered); err != nil || !rendered {
		return err
	}
	return o.checkParts(text)
}

func (t *Tokenizer) checkLonePrompt(chat Chat) error {
	const missing = "the model has no chat template"
	for _, token := range chatTokens {
		if t.vocab.byText[token] != nil {
			return fmt.Errorf("%s, although its vocabulary has the chat token %s", missing, token)
		}
	}
	switch {
	case len(chat.Tools) > 0:
		return &ChatError{toolsField, errors.New(missing + " to pass tools on")}
	case len(chat.Messages) != 1 || chat.Messages[0].Role != "user" || len(chat.Messages[0].ToolCalls) > 0:
		return errors.New(missing + ", so it takes only a single message from the user")
	}
	return nil
}

func (t *Tokenizer) checkRoles(o *outline, text string, rendered bool) error {
	known := slices.Clone(standardRoles)
	for i, m := range o.chat.Messages {
		if slices.Contains(known, m.Role) {
			continue
		}
		if len(known) == len(standardRoles)+maxOwnRoles {
			return inMessages("the chat has more than %d roles beyond the standard ones", maxOwnRoles)
		}
		compiled, err := t.template.choose(o.chat).compile()
		if err != nil {
			return err
		}
		if m.Role == "" || rendered && !o.handlesRole(t, m.Role, text) || !rendered && !compiled.Names(m.Role) {
			return inMessages("messages[%d].role: %.40q is not %s or a role that the chat template knows",
				i, m.Role, strings.Join(standardRoles, ", "))
		}
		known = append(known, m.Role)
	}
	return nil
}

func (o *outline) checkParts(text string) error {
	const noPlace = "the chat template has no place for"
	switch p, missing := o.firstMissing(text); {
	case !missing:
		return nil
	case p.message == none:
		return &ChatError{toolsField, fmt.Errorf("tools[%d]: %s this tool", p.index, noPlace)}
	case p.index == none:
		role := o.chat.Messages[p.message].Role
		return inMessages("messages[%d]: %s this %.40s message", p.message, noPlace, role)
	default:
		return inMessages("messages[%d].tool_calls[%d]: %s this call", p.message, p.index, noPlace)
	}
}

func inMessages(format string, args ...any) error {
	return &ChatError{messagesField, fmt.Errorf(format, args...)}
}
