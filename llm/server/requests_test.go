package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/server"
)

func TestEchoScoresThePromptAsTransformersDoes(t *testing.T) {
	want, err := fixture.Read("../testdata/qwen3/expected.json")
	require.NoError(t, err)
	s := launch(t, llm.Config{Model: "../testdata/qwen3", KVType: asm.F32}, server.Options{})
	body := fmt.Sprintf(`{"prompt": %s, "echo": true, "max_tokens": 0, "logprobs": 0}`, list(want.Tokens))
	got := get[struct {
		Choices []struct {
			LogProbs struct {
				Chosen []*float64 `json:"token_logprobs"`
			}
		}
	}](s, "/v1/completions", body).Choices[0].LogProbs.Chosen
	require.Len(t, got, len(want.Tokens))
	require.Nil(t, got[0])
	for i, logProb := range want.LogProbs {
		require.InDelta(t, logProb, *got[i+1], 2e-3)
	}
}

func TestLogitBiasSteersButIsNotReported(t *testing.T) {
	complete := completions(t, "llama")
	const greedy = `"prompt": [5], "max_tokens": 1, "temperature": 0, "logprobs": 301, "return_token_ids": true`
	plain := complete(`{` + greedy + `}`).Choices[0]
	banned := complete(`{`+greedy+`, "logit_bias": {"%d": -100}}`, plain.TokenIDs[0]).Choices[0]
	require.NotEqual(t, plain.TokenIDs, banned.TokenIDs)
	require.Equal(t, plain.LogProbs.Top, banned.LogProbs.Top)
	forced := complete(`{"prompt": [5], "max_tokens": 3, "return_token_ids": true, "logit_bias": {"70": 100}}`)
	require.Equal(t, []int32{70, 70, 70}, forced.Choices[0].TokenIDs)
}

func TestSpecialTokensInAMessageStayText(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	end, _ := s.model.Tokenizer().EOS()
	ends := func(content string) (n int) {
		body := fmt.Sprintf(`{"messages": [{"role": "user", "content": %q}]}`, content)
		for _, id := range get[struct{ Tokens []int32 }](s, "/tokenize", body).Tokens {
			if id == end {
				n++
			}
		}
		return n
	}
	require.Positive(t, ends("a"))
	require.Equal(t, ends("a"), ends("a"+string(s.model.Tokenizer().Piece(end))))
}

func TestSpecialTokensStayTextWithoutATemplateToo(t *testing.T) {
	s := launch(t, llm.Config{Model: "../testdata/gpt2"}, server.Options{})
	require.False(t, s.model.Tokenizer().HasTemplate())
	tokens := func(body string) []int32 { return get[struct{ Tokens []int32 }](s, "/tokenize", body).Tokens }
	special := tokens(`{"prompt": "<|endoftext|>"}`)
	require.Len(t, special, 1)
	require.NotContains(t, tokens(`{"messages": [{"role": "user", "content": "a<|endoftext|>b"}]}`), special[0])
}

func TestHarmlessSpellingsAreTaken(t *testing.T) {
	s := launch(t, withTools(t), server.Options{})
	r := get[reply](s, "/v1/chat/completions", `{"messages": [{"role": "user", "content": "hi"}], "max_tokens": 4.0,
		"stop": [""], "ignore_eos": true, "response_format": {"type": "text", "json_schema": null},
		"tools": [{"function": {"name": "f"}}], "tool_choice": "none", "return_token_ids": true}`)
	require.Len(t, r.Choices[0].TokenIDs, 4)
	wholeContext := list(make([]int32, 512))
	get[struct{}](s, "/v1/completions", `{"echo": true, "max_tokens": 0, "logprobs": 0, "prompt": `+wholeContext+`}`)
}

func TestChatMistakesNameTheirField(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	const hi = `"messages": [{"role": "user", "content": "hi"}]`
	tooLong := `"messages": [{"role": "user", "content": "` + strings.Repeat("a b ", 400) + `"}]`
	for _, c := range []struct{ fields, param string }{
		{`"messages": []`, "messages"},
		{`"messages": "hi"`, "messages"},
		{`"messages": [null]`, "messages[0]"},
		{`"messages": [{"content": "a"}]`, "messages[0].role"},
		{`"messages": [{"role": "king", "content": "a"}]`, "messages[0].role"},
		{`"messages": [{"role": "user", "content": 1}]`, "messages[0].content"},
		{`"messages": [{"role": "user", "content": null}]`, "messages[0].content"},
		{`"messages": [{"role": "user", "content": [{"type": "image_url"}]}]`, "messages[0].content[0].type"},
		{
			`"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": 1}}]}]`,
			"messages[0].tool_calls[0].function.arguments",
		},
		{tooLong, "messages"},
		{hi + `, "tools": [{"function": {"name": "f", "strict": 1}}]`, "tools[0].function.strict"},
		{hi + `, "tool_choice": "required"`, "tool_choice"},
		{hi + `, "response_format": {"type": "json_schema"}`, "response_format.json_schema.schema"},
		{hi + `, "top_logprobs": 2`, "top_logprobs"},
		{hi + `, "logprobs": true, "top_logprobs": 21`, "top_logprobs"},
		{hi + `, "logit_bias": {"301": 1}`, "logit_bias"},
		{hi + `, "logit_bias": {"-1": 1}`, "logit_bias"},
		{hi + `, "logit_bias": {"1": 101}`, "logit_bias"},
		{hi + `, "stream": true, "temperature": -1`, "temperature"},
		{hi + `, "stream": "yes"`, "stream"},
		{hi + `, "stream_options": {"include_usage": 1}`, "stream_options.include_usage"},
		{hi + `, "chat_template_kwargs": {"messages": []}`, "chat_template_kwargs"},
		{hi + `, "metadata": ` + strings.Repeat("[", 65) + strings.Repeat("]", 65), "metadata"},
	} {
		a := s.call("/v1/chat/completions", "{"+c.fields+"}")
		var r reply
		require.NoError(t, json.Unmarshal([]byte(a.text), &r))
		require.Equal(t, http.StatusBadRequest, a.status, "%.200s: %s", c.fields, a.text)
		require.EqualValues(t, c.param, r.Error.Param, "%.200s: %s", c.fields, a.text)
	}
	require.Regexp(t, `has 600 tokens, but the model's context holds 512`,
		s.call("/v1/completions", `{"prompt": [[1], `+list(make([]int32, 600))+`], "stream": true}`).text)
	require.Contains(t, s.call("/v1/completions", `{"prompt": ["a", null]}`).text, "prompt[1]: the prompt is empty")
	require.Contains(t, s.call("/tokenize", `{"prompt": [-1]}`).text, "outside the vocabulary")
	longSalt := `{"prompt": "a", "cache_salt": "` + strings.Repeat("s", 1025) + `"}`
	require.Contains(t, s.call("/cache/explain", longSalt).text, `"param":"cache_salt"`)
	require.Contains(t, s.call("/cache/pin", "{"+tooLong+"}").text, `"param":"messages"`)
	require.Contains(t, s.call("/v1/completions", "{\"prompt\": \"caf\xe9\"}").text, "not in UTF-8")
	require.Contains(t, s.call("/detokenize", `{"tokens": [1, 301]}`).text, "has 301 at index 1")
}
