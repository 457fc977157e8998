package llm_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

// openThinker opens a tiny model whose template ends the prompt for an answer with some Jinja.
func openThinker(t *testing.T, opening string) *llm.Model {
	return open(t, llm.Config{
		Model: copyOf(t, "llama", "config.json", map[string]any{"max_position_embeddings": 2048}),
		ChatTemplate: "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}" +
			"<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n" + opening + "{% endif %}",
	})
}

const switchedThinking = "{{ '<think>\\n\\n</think>\\n\\n' if enable_thinking is false else '<think>\\n' }}"

func TestThinkingIsFreeAndTheAnswerConstrained(t *testing.T) {
	for opening, written := range map[string]string{
		switchedThinking: "Not {JSON} 😀</think>\n\nfree text",
		"":               "<think>Not {JSON} 😀</think>\n\nfree text",
	} {
		m := openThinker(t, opening)
		r := llm.Request{Messages: hello, Schema: json.RawMessage(order), AdjustLogits: prefers(t, m, written)}
		result := generate(t, m, r)
		assert.Equal(t, "Not {JSON} 😀", result.Reasoning)
		requireFollows(t, order, result.Content)
	}
}

func TestThinkingEndsAtItsBudget(t *testing.T) {
	m := openThinker(t, switchedThinking)
	endless := prefers(t, m, strings.Repeat("é", 1000)) // Each takes two tokens.
	for _, c := range []struct {
		request    llm.Request
		characters int
	}{
		{llm.Request{ThinkingBudget: 6}, 3},
		{llm.Request{ThinkingBudget: 7}, 4},
		{llm.Request{ReasoningEffort: "minimal"}, 128},
		{llm.Request{ReasoningEffort: "none"}, 0},
		{llm.Request{Think: new(false)}, 0},
	} {
		r := c.request
		r.Messages, r.Choices, r.AdjustLogits = hello, []string{"done"}, endless
		result := generate(t, m, r)
		assert.Equal(t, strings.Repeat("é", c.characters), result.Reasoning)
		assert.Equal(t, "done", result.Content)
	}

	always := openThinker(t, "<think>\n")
	result := generate(t, always, llm.Request{Messages: hello, Think: new(false), MaxTokens: 20, IgnoreEOS: true})
	assert.Empty(t, result.Reasoning)
	assert.NotEmpty(t, result.Content)
}

func TestEffortAndVerbosityReachThePrompt(t *testing.T) {
	prompt := func(m *llm.Model, r llm.Request) string {
		r.Messages = hello
		tokens, err := m.Encode(t.Context(), r)
		require.NoError(t, err)
		return m.Tokenizer().Excerpt(tokens)
	}
	m := openThinker(t, "{{ reasoning_effort }} {{ verbosity }}")
	assert.Regexp(t, "^<.im_start.>user.*\n.*\n.*\nlow high$",
		prompt(m, llm.Request{ReasoningEffort: "low", Verbosity: "high"}))

	m = openThinker(t, switchedThinking)
	assert.Regexp(t, "</think>\n\n$", prompt(m, llm.Request{ReasoningEffort: "none"}))
	assert.Regexp(t, "<think>\n$", prompt(m, llm.Request{ReasoningEffort: "high"}))
	assert.Contains(t, prompt(m, llm.Request{Verbosity: "low"}), "system\nKeep your answers short.")
	assert.Equal(t, prompt(m, llm.Request{}), prompt(m, llm.Request{Verbosity: "medium"}))
	off := map[string]json.RawMessage{"enable_thinking": json.RawMessage("false")}
	_, err := m.Encode(t.Context(), llm.Request{Messages: hello, Think: new(true), TemplateVariables: off})
	assert.ErrorContains(t, err, "enable_thinking disagrees")
}

func TestStopStringsApplyToTheContent(t *testing.T) {
	m := openThinker(t, switchedThinking)
	for _, c := range []struct{ written, stop, reasoning, content, text string }{
		{"Try A. Or B.</think>B wins. More", ".", "Try A. Or B.", "B wins", "Try A. Or B.</think>B wins"},
		{"a\nb</think>\n\nc\nd", "\n", "a\nb", "c", "a\nb</think>\n\nc"},
		{"a</think>b<th<tin", "<ti", "a", "b<th", "a</think>b<th"},
		{"a</think>日本語", "本語", "a", "日", "a</think>日"},
		{"a</think>Yes.<|im_start|>more", "<|im_start|>", "a", "Yes.", "a</think>Yes."},
		{"a</think>half a sto", "stop", "a", "half a sto", "a</think>half a sto"},
	} {
		r := llm.Request{Messages: hello, Stop: []string{c.stop}, AdjustLogits: prefers(t, m, c.written)}
		r.LogProbs = true
		result := generate(t, m, r)
		assert.Equal(t, []string{c.reasoning, c.content, c.text},
			[]string{result.Reasoning, result.Content, result.Text})
		assert.Equal(t, llm.Stopped, result.Finish)
		var scored strings.Builder
		for _, token := range result.Tokens {
			for _, part := range token.ContentTokens {
				if part.Part == "" {
					part.Part = string(m.Tokenizer().Piece(part.ID))
				}
				scored.WriteString(part.Part)
			}
		}
		assert.Equal(t, c.content, scored.String())
	}
}
