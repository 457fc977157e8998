package client

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func TestOperatorsSetDefaults(t *testing.T) {
	const template = `{{ greeting }}{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}`
	config := llm.Config{Model: tiny, ChatTemplate: template}
	s := launch(t, config, server.Options{Name: "ours", MaxTokens: 5, Sampling: &llm.Sampling{}})
	models, err := s.Models.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, "ours", models.Data[0].ID)
	model, err := s.Models.Get(t.Context(), "ours")
	require.NoError(t, err)
	require.Equal(t, "ours", model.ID)

	endless := option.WithJSONSet("ignore_eos", true)
	first := s.chat(chatAbout("a", 1), endless)
	second := s.chat(chatAbout("a", 2), endless)
	require.Equal(t, first.Choices[0].Message.Content, second.Choices[0].Message.Content, "the default is greedy")
	require.EqualValues(t, 5, first.Usage.CompletionTokens)

	tokens := post[struct{ Tokens json.RawMessage }](s, "/tokenize", `{"chat_template_kwargs": {"greeting": "hi"},
		"messages": [{"role": "developer", "content": "a"},
		{"role": "user", "content": [{"type": "text", "text": "b"}, {"type": "text", "text": "c"}]}]}`).Tokens
	prompt := post[struct{ Prompt string }](s, "/detokenize", fmt.Sprintf(`{"tokens": %s}`, tokens)).Prompt
	require.Equal(t, "hi[system:a][user:b\nc]", prompt)

	_, err = server.New(s.model, server.Options{Sampling: &llm.Sampling{TopP: 2}})
	require.ErrorContains(t, err, "top_p is 2")
}
