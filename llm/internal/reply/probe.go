package reply

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/jinja"
	"github.com/quire/quire/llm/tokenizer"
)

// traits say what a chat template takes. They are found by having it render made-up chats: searching its
// source would not do, since several families put other formats inside the same tags.
type traits struct {
	hangs bool // A probe has run out of time, so no other is tried.

	noSystem       bool // It has no such role.
	oneSystem      bool // It has room for one leading system or developer message.
	noLateSystem   bool // It takes none after another role's message.
	knowsDeveloper bool
	keepsReasoning bool // of a last message

	listsTools   bool // and its calls can be read
	writesCalls  bool // in a format that can be read
	shortIDs     bool // It wants ids of nine letters and digits.
	oneCall      bool // in a message
	losesSystem  bool // It leaves the system message out when a result comes last.
	noTextBeside bool // It refuses calls beside both content and reasoning.
}

const (
	probeName      = "probe"
	probeArguments = `{"alpha": true, "beta": [true, 7]}`
	probeQuestion  = "Sound it out."
)

var (
	probeTools = []json.RawMessage{json.RawMessage(`{"type": "function", "function": {
		"name": "probe", "description": "Probes.", "parameters": {"type": "object", "properties": {
			"alpha": {"type": "boolean", "description": "One."},
			"beta": {"type": "array", "description": "Two."}}, "required": ["alpha", "beta"]}}}`)}
	question = tokenizer.Message{Role: "user", Content: probeQuestion}
)

// render returns the text of a chat, or "" if the template refuses it or drops a part of it.
func (f *Format) render(chat tokenizer.Chat) string {
	if f.template.hangs {
		return ""
	}
	ids, err := f.tokenizer.EncodeChat(chat)
	f.template.hangs = errors.Is(err, jinja.ErrTimeout)
	if err != nil || f.tokenizer.CheckChat(chat) != nil {
		return ""
	}
	return f.tokenizer.Excerpt(ids)
}

func (f *Format) probe() {
	f.probeRoles()
	afterThinking := f.probeReasoning()
	rendering, calls := f.probeCalls()
	if f.tokenizer.TemplateMentions(harmonyChannel) && f.tokenizer.TemplateMentions(harmonyMessage) &&
		(calls == 0 || strings.Contains(rendering, "to=functions."+probeName)) {
		f.layout, f.calls = harmony{}, nil
		return
	}
	if s := f.findSyntax(rendering, calls); s != nil {
		f.calls = s
		f.template.shortIDs = f.template.shortIDs || s.id == mistralID
	} else {
		f.template.listsTools, f.template.writesCalls = false, false
	}
	f.layout = &tagged{tags: f.findTags(afterThinking), calls: f.calls}
}

func (f *Format) probeRoles() {
	takes := func(roles ...string) bool {
		var chat tokenizer.Chat
		for _, role := range roles {
			chat.Messages = append(chat.Messages, tokenizer.Message{Role: role, Content: "Be brief."})
		}
		chat.Messages = append(chat.Messages, question)
		return f.render(chat) != ""
	}
	t := &f.template
	t.noSystem = takes() && !takes("system")
	t.knowsDeveloper = takes("developer")
	t.oneSystem = !takes("system", "system") || t.knowsDeveloper && !takes("system", "developer")
	takesLate := func(role string) bool { return takes("user", "assistant", role) }
	t.noLateSystem = takes("user", "assistant") && (!takesLate("system") || t.knowsDeveloper && !takesLate("developer"))
}

// probeReasoning returns what the template writes between a last message's reasoning and its content.
func (f *Format) probeReasoning() string {
	const reasoning, content = "Pondering", "Replying"
	chat := tokenizer.Chat{
		Messages: []tokenizer.Message{question, {Role: "assistant", Reasoning: reasoning, Content: content}},
		Continue: true,
	}
	_, between, found := strings.Cut(f.render(chat), reasoning)
	f.template.keepsReasoning = found
	return strings.TrimSuffix(between, content)
}

func (f *Format) findTags(afterThinking string) thinkingTags {
	t := f.tokenizer
	i := slices.IndexFunc(knownThinkingTags, func(tags thinkingTags) bool {
		return strings.Trim(afterThinking, space) == tags.closer
	})
	if i >= 0 {
		tags := knownThinkingTags[i]
		tags.before, tags.after, _ = strings.Cut(afterThinking, tags.closer)
		return tags
	}
	for _, known := range []func(thinkingTags) bool{
		func(tags thinkingTags) bool {
			return t.TemplateMentions(tags.opener) || t.TemplateMentions(tags.closer)
		},
		func(tags thinkingTags) bool { return hasToken(t, tags.closer) },
	} {
		if i := slices.IndexFunc(knownThinkingTags, known); i >= 0 {
			return knownThinkingTags[i]
		}
	}
	return thinkingTags{}
}

func hasToken(t *tokenizer.Tokenizer, marker string) bool {
	ids, _ := t.EncodeBare(marker) // It fails only for invalid UTF-8.
	return slices.ContainsFunc(ids, func(id int32) bool { return strings.Trim(string(t.Piece(id)), space) == marker })
}

// probeCalls returns what the template writes after a question that is answered with calls, and their count.
// That is 0 if it writes none.
func (f *Format) probeCalls() (rendering string, calls int) {
	t := &f.template
	var tools []json.RawMessage
	prompt := f.render(tokenizer.Chat{Messages: []tokenizer.Message{question}, Tools: probeTools})
	t.listsTools = prompt != ""
	if t.listsTools {
		tools = probeTools
	}
	messages := []tokenizer.Message{question}
	render := func(answer tokenizer.Message, ids ...string) string {
		answer.Role = "assistant"
		var results []tokenizer.Message
		for _, id := range ids {
			call := tokenizer.ToolCall{ID: id, Name: probeName, Arguments: probeArguments}
			answer.ToolCalls = append(answer.ToolCalls, call)
			results = append(results, tokenizer.Message{Role: "tool", ToolCallID: id, Content: "Done"})
		}
		chat := tokenizer.Chat{Messages: slices.Concat(messages, []tokenizer.Message{answer}, results), Tools: tools}
		return f.render(chat)
	}

	calls = 2
	rendering = render(tokenizer.Message{}, "call00001", "call00002")
	if rendering == "" {
		calls, t.oneCall = 1, true
		rendering = render(tokenizer.Message{}, "call00001")
	}
	if rendering == "" {
		t.listsTools = false
		return "", 0
	}
	t.writesCalls = true
	t.shortIDs = render(tokenizer.Message{}, "call_of_another_length") == ""
	t.noTextBeside = render(tokenizer.Message{Content: "a", Reasoning: "b"}, "call00001") == ""
	messages = []tokenizer.Message{{Role: "system", Content: "Be brief."}, question}
	t.losesSystem = render(tokenizer.Message{}, "call00001") == ""
	if answer, found := strings.CutPrefix(rendering, prompt); found && prompt != "" {
		return answer, calls
	}
	_, rendering, _ = strings.Cut(rendering, probeQuestion) // skips the instructions and their examples
	return rendering, calls
}

// findSyntax returns the syntax of a rendering with a count of calls, or nil.
func (f *Format) findSyntax(rendering string, calls int) *syntax {
	if calls == 0 {
		return nil
	}
	for _, s := range knownSyntaxes {
		start := len(rendering) - len(strings.TrimLeft(rendering, space))
		if !s.isBare() {
			start = strings.Index(rendering, s.openers()[0])
		}
		if start < 0 {
			continue
		}
		if learned, ok := s.learn(rendering[start:], calls); ok {
			return learned
		}
	}
	// A JSON object may have its members in another order.
	for _, s := range knownSyntaxes {
		if s.isObject && s.readsProbe(rendering) {
			s.single = calls == 1
			s.arguments.open = " {"
			return &s
		}
	}
	return nil
}

func (s *syntax) readsProbe(rendering string) bool {
	out := &output{}
	finder := finder{callRules: newCallRules(s, &Rules{Callable: probeTools}, true), sink: out}
	finder.finish(&input{span: span{text: rendering}, ended: true})
	return slices.ContainsFunc(out.calls.take(), func(c Call) bool {
		return c.Name == probeName && respaced(c.Arguments) == probeArguments
	})
}
