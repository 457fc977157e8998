package llm

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quire/quire/llm/tokenizer"
)

// noBudget is the budget of thinking that may go on for good.
const noBudget = math.MaxInt

// effortBudgets has the tokens of thinking for each effort, for templates that take no effort.
var effortBudgets = map[string]int{
	"": noBudget, "none": 0, "minimal": 256, "low": 1024, "medium": 4096,
	"high": noBudget, "xhigh": noBudget, "max": noBudget,
}

// verbosityHints has the sentence for each verbosity, for templates that take none.
var verbosityHints = map[string]string{
	"": "", "low": "Keep your answers short.", "medium": "", "high": "Answer thoroughly and in detail.",
}

// thinkingSwitches are the variables by which chat templates turn thinking on and off.
var thinkingSwitches = []string{"enable_thinking", "thinking"}

func checkThinking(r *Request) error {
	_, knownEffort := effortBudgets[r.ReasoningEffort]
	_, knownVerbosity := verbosityHints[r.Verbosity]
	switch {
	case !knownEffort:
		return refuse("reasoning_effort",
			"reasoning_effort is %.20q, but must be none, minimal, low, medium, high, xhigh or max", r.ReasoningEffort)
	case !knownVerbosity:
		return refuse("verbosity", "verbosity is %.20q, but must be low, medium or high", r.Verbosity)
	case r.ThinkingBudget < 0:
		return refuse("thinking_budget", "the budget for thinking is %d, but cannot be negative", r.ThinkingBudget)
	case r.Think != nil && *r.Think && r.ReasoningEffort == "none":
		return refuse("reasoning_effort", "reasoning_effort is none, but thinking is turned on")
	}
	return nil
}

// wantsThinking returns whether a request wants thinking, and whether it says so at all.
func (r *Request) wantsThinking() (thinks, stated bool) {
	if r.Think != nil {
		return *r.Think, true
	}
	return r.ReasoningEffort != "none", r.ReasoningEffort != ""
}

// thinkingBudget returns how many tokens the answers to a chat may think for.
func (m *Model) thinkingBudget(r *Request) int {
	switch thinks, _ := r.wantsThinking(); {
	case !thinks:
		return 0
	case r.ThinkingBudget > 0:
		return r.ThinkingBudget
	case m.tokenizer.TemplateMentions("reasoning_effort"):
		return noBudget
	}
	return effortBudgets[r.ReasoningEffort]
}

// applyThinking passes a request's settings for thinking and verbosity on to its chat.
func applyThinking(t *tokenizer.Tokenizer, r *Request, chat *tokenizer.Chat) error {
	variables := map[string]string{} // as JSON
	thinks, stated := r.wantsThinking()
	if stated {
		for _, name := range thinkingSwitches {
			variables[name] = strconv.FormatBool(thinks)
		}
	}
	if r.ReasoningEffort != "" && (thinks || !t.TemplateMentions(thinkingSwitches[0])) {
		variables["reasoning_effort"] = strconv.Quote(r.ReasoningEffort)
	}
	if r.Verbosity != "" {
		variables["verbosity"] = strconv.Quote(r.Verbosity)
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if err := setVariable(t, chat, name, variables[name]); err != nil {
			return err
		}
	}
	if hint := verbosityHints[r.Verbosity]; hint != "" && !t.TemplateMentions("verbosity") {
		chat.Messages = addToSystem(chat.Messages, hint)
	}
	return nil
}

// setVariable gives a variable to a chat, if its template has a use for that.
func setVariable(t *tokenizer.Tokenizer, chat *tokenizer.Chat, name, value string) error {
	if !t.TemplateMentions(name) {
		return nil
	}
	if given, ok := chat.Variables[name]; ok && strings.TrimSpace(string(given)) != value {
		return refuse("chat_template_kwargs", "chat_template_kwargs.%s disagrees with the request's %s", name, value)
	}
	variables := map[string]json.RawMessage{name: json.RawMessage(value)}
	maps.Copy(variables, chat.Variables)
	chat.Variables = variables
	return nil
}

// addToSystem returns messages whose system message ends with a paragraph.
func addToSystem(messages []Message, paragraph string) []Message {
	if messages[0].Role != "system" {
		return slices.Concat([]Message{{Role: "system", Content: paragraph}}, messages)
	}
	messages = slices.Clone(messages)
	messages[0].Content += "\n\n" + paragraph
	return messages
}
