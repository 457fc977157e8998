package reply

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/quire/quire/llm/internal/schema"
	"github.com/quire/quire/llm/tokenizer"
)

// The wording in this file was chosen by trial with SmolLM2-135M-Instruct, and small changes move that model's
// rates a lot. TestAgentsOnTheDefaultModel in package llm measures them.

// describeTools moves a chat's tools into its system message.
func (f *Format) describeTools(chat tokenizer.Chat, tools []*tool) tokenizer.Chat {
	var text strings.Builder
	text.WriteString("You can call these tools:\n")
	for _, t := range tools {
		fmt.Fprintf(&text, "- %s: %s", t.Name, t.Description)
		if len(t.Parameters) > 0 {
			fmt.Fprintf(&text, " Parameters: %s", respaced(string(t.Parameters)))
		}
		if f.calls == &plainSyntax {
			text.WriteString("\n" + plainSyntax.write(t.Name, t.blankArguments()))
		}
		text.WriteString("\n")
	}
	if f.calls != nil {
		text.WriteString("\nTo call a tool, reply with: " + f.calls.example())
	}
	var shown []tokenizer.Message
	if f.calls == &plainSyntax {
		text.WriteString("\nThe first three questions are examples, with other tools.")
		shown = examples
	}

	count := leadingSystem(chat.Messages)
	system := slices.Clone(chat.Messages[:count])
	if count == 0 {
		system = []tokenizer.Message{{Role: "system"}}
	}
	last := &system[len(system)-1]
	last.Content = paragraphs(last.Content, text.String())
	chat.Messages = slices.Concat(system, shown, chat.Messages[count:])
	chat.Tools, chat.Examples = nil, len(shown)
	return chat
}

// blankArguments returns the tool's required arguments, with placeholders for their values.
func (t *tool) blankArguments() string {
	var parameters struct{ Required []string }
	_ = json.Unmarshal(t.Parameters, &parameters) // Then none is required.
	types := schema.ReadArgumentTypes(t.Parameters)
	members := make([]string, len(parameters.Required))
	for i, name := range parameters.Required {
		members[i] = quote(name) + ": ..."
		if types.Of(name).Has("string") {
			members[i] = quote(name) + `: "..."`
		}
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// examples show a model that was never trained on tools when to call one, and when to answer.
var examples = slices.Concat(
	plainTurns([]tokenizer.Message{
		{Role: "user", Content: "Good morning!"},
		{Role: "assistant", Content: "Good morning! How can I help?"},
	}, newHints(nil, false)),
	exampleOfCall("What is the height of Mount Fuji?", "find_height", `{"mountain": "Mount Fuji"}`,
		"3776 m", "It is 3776 m high."),
	exampleOfCall("What is 6 times 7?", "calculate", `{"expression": "6 * 7"}`, "42", `{"product": 42}`),
)

func exampleOfCall(question, name, arguments, result, answer string) []tokenizer.Message {
	return plainTurns([]tokenizer.Message{
		{Role: "user", Content: question},
		{Role: "assistant", ToolCalls: []tokenizer.ToolCall{{Name: name, Arguments: arguments}}},
		{Role: "tool", Content: result},
		{Role: "assistant", Content: answer},
	}, newHints([]*tool{{Name: name}}, strings.HasPrefix(answer, "{")))
}

// maxToolsPerWord is the most tools whose names may have a word for it to tell them apart.
const maxToolsPerWord = 4

// maxHintedName is the longest name, in bytes, that hints repeat. It is OpenAI's limit.
const maxHintedName = 64

// hints writes the sentence that follows each question and each result, for a model without a format of its
// own. A sentence depends only on what comes before it. Nil hints are empty.
type hints struct {
	tools     []*tool
	byWord    map[string][]int // the tools whose name has a word
	wantsJSON bool

	called   map[string]bool // since the last question
	uncalled int             // the tools from this index on have all been called
}

func newHints(tools []*tool, wantsJSON bool) *hints {
	tools = slices.DeleteFunc(slices.Clone(tools), func(t *tool) bool { return len(t.Name) > maxHintedName })
	h := &hints{tools: tools, byWord: map[string][]int{}, wantsJSON: wantsJSON, called: map[string]bool{}}
	h.uncalled = len(tools)
	for i, t := range tools {
		for word := range longWords(t.Name) {
			h.byWord[word] = append(h.byWord[word], i)
		}
	}
	return h
}

// longWords returns the set of a text's words that are longer than "get", in lower case. A capital letter after
// a small one begins a word.
func longWords(text string) map[string]bool {
	const shortest = 4
	words := map[string]bool{}
	var word []rune
	last := ' '
	for _, c := range text + " " {
		if !unicode.IsLetter(c) || unicode.IsUpper(c) && unicode.IsLower(last) {
			if len(word) >= shortest {
				words[string(word)] = true
			}
			word = word[:0]
		}
		if unicode.IsLetter(c) {
			word = append(word, unicode.ToLower(c))
		}
		last = c
	}
	return words
}

// afterQuestion names the tool whose name shares the most words with a question, if any does.
func (h *hints) afterQuestion(question string) string {
	if h == nil {
		return ""
	}
	h.called, h.uncalled = map[string]bool{}, len(h.tools)
	shared := map[int]int{}
	for word := range longWords(question) {
		if len(h.byWord[word]) <= maxToolsPerWord {
			for _, i := range h.byWord[word] {
				shared[i]++
			}
		}
	}
	name, most := "a tool", 0
	for _, i := range slices.Sorted(maps.Keys(shared)) {
		if shared[i] > most {
			name, most = h.tools[i].Name, shared[i]
		}
	}
	return "(You may call " + name + " first.)"
}

func (h *hints) noteCall(name string) {
	if h != nil {
		h.called[name] = true
	}
}

// afterResult names the last tool that has not been called, which keeps a small model from repeating its call.
func (h *hints) afterResult() string {
	if h == nil {
		return ""
	}
	for h.uncalled > 0 && h.called[h.tools[h.uncalled-1].Name] {
		h.uncalled--
	}
	hint := "Now answer"
	if h.wantsJSON {
		hint += " in JSON"
	}
	hint += ", or call another tool"
	if h.uncalled > 0 {
		hint += ", such as " + h.tools[h.uncalled-1].Name
	}
	return hint + "."
}
