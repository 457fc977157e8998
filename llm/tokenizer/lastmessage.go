package tokenizer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
)

// generationSwitch is the variable that has a template open the assistant's turn.
const generationSwitch = "add_generation_prompt"

// runToContinue is runTemplate for a chat that ends within its last message. It appends a label to that
// message, and cuts the text there.
func (t *Tokenizer) runToContinue(chat Chat, editTool func(int, *jinja.Dict)) (jinja.Text, error) {
	last := len(chat.Messages) - 1
	if last < 0 || chat.Messages[last].Role != "assistant" || len(chat.Messages[last].ToolCalls) > 0 {
		return jinja.Text{}, inMessages("only a last message from the assistant, without calls, can be continued")
	}
	end := label(0)
	chat.Messages = slices.Clone(chat.Messages)
	if m := &chat.Messages[last]; m.Content == "" && m.Reasoning != "" {
		m.Reasoning += end
	} else {
		m.Content += end
	}
	text, err := t.runTemplate(chat, editTool)
	if err != nil {
		return jinja.Text{}, err
	}
	at := strings.LastIndex(text.String, end)
	if at < 0 {
		return jinja.Text{}, inMessages("messages[%d]: the chat template has no place for the text to continue", last)
	}
	text.String = text.String[:at]
	text.Marks = slices.DeleteFunc(slices.Clone(text.Marks), func(mark jinja.Range) bool { return mark.End > at })
	return text, nil
}

// GenerationPrompt returns how many of a chat's last ids open the assistant's turn, and so follow the end
// of the last message. The ids are those from [Tokenizer.EncodeChat]. In case of doubt it returns 0.
func (t *Tokenizer) GenerationPrompt(chat Chat, ids []int32) int {
	if t.template == nil || chat.Continue {
		return 0
	}
	whole, err := t.runTemplate(chat, nil)
	if err != nil {
		return 0
	}
	variables := map[string]json.RawMessage{}
	maps.Copy(variables, chat.Variables)
	variables[generationSwitch] = json.RawMessage("false")
	chat.Variables = variables
	messages, err := t.runTemplate(chat, nil)
	if err != nil {
		return 0
	}
	count := 0
	for left := len(whole.String) - len(commonText(whole.String, messages.String)); left > 0 && count < len(ids); {
		count++
		left -= len(t.Piece(ids[len(ids)-count]))
	}
	return count
}
