package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/server"
)

func chatAbout(text string, seed int) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "any", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
		Seed: openai.Int(int64(seed)), MaxCompletionTokens: openai.Int(40),
	}
}

func (s *site) chat(params openai.ChatCompletionNewParams, options ...option.RequestOption) *openai.ChatCompletion {
	s.t.Helper()
	whole, err := s.Chat.Completions.New(s.t.Context(), params, options...)
	require.NoError(s.t, err)
	return whole
}

func (s *site) streamChat(params openai.ChatCompletionNewParams, options ...option.RequestOption) (joined openai.ChatCompletionAccumulator, chunks []openai.ChatCompletionChunk) {
	s.t.Helper()
	stream := s.Chat.Completions.NewStreaming(s.t.Context(), params, options...)
	for stream.Next() {
		require.True(s.t, joined.AddChunk(stream.Current()))
		chunks = append(chunks, stream.Current())
	}
	require.NoError(s.t, stream.Err())
	return joined, chunks
}

// The tiny model babbles bytes, so its answers are full of characters that span tokens.
func TestStreamedChatJoinsToTheWhole(t *testing.T) {
	s, stopped, split := launch(t, llm.Config{Model: tiny}, server.Options{}), 0, 0
	for seed := range 30 {
		params := chatAbout("the page", seed)
		params.N, params.Logprobs, params.TopLogprobs = openai.Int(2), openai.Bool(true), openai.Int(3)
		if text := []rune(s.chat(params).Choices[0].Message.Content); seed%2 == 0 && len(text) > 12 {
			params.Stop.OfStringArray = []string{string(text[8:12]), string(text[2:4]) + "never"}
		}
		whole := s.chat(params)
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		joined, chunks := s.streamChat(params)

		require.Empty(t, chunks[len(chunks)-1].Choices)
		require.JSONEq(t, whole.Usage.RawJSON(), chunks[len(chunks)-1].Usage.RawJSON())
		require.Equal(t, whole.Usage.PromptTokens-1, whole.Usage.PromptTokensDetails.CachedTokens)
		for i, want := range whole.Choices {
			got := joined.Choices[i]
			require.Equal(t, [3]string{"assistant", want.Message.Content, want.FinishReason}, [3]string{string(got.Message.Role), got.Message.Content, got.FinishReason})
			require.Len(t, got.Logprobs.Content, len(want.Logprobs.Content))
			for j, token := range want.Logprobs.Content {
				require.Equal(t, token.RawJSON(), got.Logprobs.Content[j].RawJSON())
				require.Len(t, token.TopLogprobs, 3)
			}
			for _, r := range want.Message.Content {
				if r >= utf8.RuneSelf && r != utf8.RuneError {
					split++
				}
			}
		}
		if params.Stop.OfStringArray != nil && whole.Choices[0].FinishReason == "stop" {
			require.NotContains(t, whole.Choices[0].Message.Content, params.Stop.OfStringArray[0])
			stopped++
		}
	}
	require.Positive(t, stopped)
	require.Positive(t, split)

	_, chunks := s.streamChat(chatAbout("the page", 1))
	last := chunks[len(chunks)-1]
	require.Len(t, last.Choices, 1, "unasked, the usage rides on the last choice")
	require.Positive(t, last.Usage.PromptTokensDetails.CachedTokens)
}

func TestStreamedCompletionsJoinToTheWhole(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	params := openai.CompletionNewParams{Model: "any", Seed: openai.Int(1), N: openai.Int(2), Echo: openai.Bool(true), Logprobs: openai.Int(1)}
	params.Prompt.OfArrayOfStrings = []string{"the pagé", "a"}
	whole, err := s.Completions.New(t.Context(), params)
	require.NoError(t, err)

	texts, offsets := make([]string, 4), make([][]int64, 4)
	stream := s.Completions.NewStreaming(t.Context(), params)
	for stream.Next() {
		c := stream.Current().Choices[0]
		texts[c.Index], offsets[c.Index] = texts[c.Index]+c.Text, append(offsets[c.Index], c.Logprobs.TextOffset...)
	}
	require.NoError(t, stream.Err())
	for i, c := range whole.Choices {
		require.True(t, strings.HasPrefix(c.Text, params.Prompt.OfArrayOfStrings[i/2]))
		require.Equal(t, c.Text, texts[i])
		require.Equal(t, c.Logprobs.TextOffset, offsets[i])
		require.IsNonDecreasing(t, offsets[i])
	}
	require.Contains(t, offsets[0], int64(8), "the answer starts after the prompt's 8 characters")
}

func TestEchoScoresThePromptAsTransformersDoes(t *testing.T) {
	want, err := fixture.Read("../testdata/qwen3/expected.json")
	require.NoError(t, err)
	s := launch(t, llm.Config{Model: "../testdata/qwen3", KVType: asm.F32}, server.Options{})
	got := get[struct {
		Choices []struct {
			LogProbs struct {
				Chosen []*float64 `json:"token_logprobs"`
			}
		}
	}](s, "/v1/completions", fmt.Sprintf(`{"prompt": %s, "echo": true, "max_tokens": 0, "logprobs": 0}`, list(want.Tokens))).Choices[0].LogProbs.Chosen
	require.Len(t, got, len(want.Tokens))
	require.Nil(t, got[0])
	for i, logProb := range want.LogProbs {
		require.InDelta(t, logProb, *got[i+1], 2e-3)
	}
}

func TestLogitBiasSteersButIsNotReported(t *testing.T) {
	complete := completions(t, "llama")
	plain := complete(`{"prompt": [5], "max_tokens": 1, "temperature": 0, "logprobs": 301, "return_token_ids": true}`).Choices[0]
	banned := complete(`{"prompt": [5], "max_tokens": 1, "temperature": 0, "logprobs": 301, "return_token_ids": true, "logit_bias": {"%d": -100}}`, plain.TokenIDs[0]).Choices[0]
	require.NotEqual(t, plain.TokenIDs, banned.TokenIDs)
	require.Equal(t, plain.LogProbs.Top, banned.LogProbs.Top)
	require.Equal(t, []int32{70, 70, 70}, complete(`{"prompt": [5], "max_tokens": 3, "return_token_ids": true, "logit_bias": {"70": 100}}`).Choices[0].TokenIDs)
}

func TestOperatorsSetDefaults(t *testing.T) {
	config := llm.Config{Model: tiny, ChatTemplate: `{{ greeting }}{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}`}
	s := launch(t, config, server.Options{Name: "ours", MaxTokens: 5, Sampling: &llm.Sampling{}})
	models, err := s.Models.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, "ours", models.Data[0].ID)
	model, err := s.Models.Get(t.Context(), "ours")
	require.NoError(t, err)
	require.Equal(t, "ours", model.ID)

	first, second := s.chat(chatAbout("a", 1), option.WithJSONSet("ignore_eos", true)), s.chat(chatAbout("a", 2), option.WithJSONSet("ignore_eos", true))
	require.Equal(t, first.Choices[0].Message.Content, second.Choices[0].Message.Content, "the default is greedy")
	require.EqualValues(t, 5, first.Usage.CompletionTokens)

	tokens := get[struct{ Tokens json.RawMessage }](s, "/tokenize", `{"chat_template_kwargs": {"greeting": "hi"}, "messages": [
		{"role": "developer", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "b"}, {"type": "text", "text": "c"}]}]}`).Tokens
	require.Equal(t, "hi[system:a][user:b\nc]", get[struct{ Prompt string }](s, "/detokenize", fmt.Sprintf(`{"tokens": %s}`, tokens)).Prompt)

	_, err = server.New(s.model, server.Options{Sampling: &llm.Sampling{TopP: 2}})
	require.ErrorContains(t, err, "top_p is 2")
}

func TestSpecialTokensInAMessageStayText(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	end, _ := s.model.Tokenizer().EOS()
	ends := func(content string) (n int) {
		for _, id := range get[struct{ Tokens []int32 }](s, "/tokenize", fmt.Sprintf(`{"messages": [{"role": "user", "content": %q}]}`, content)).Tokens {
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
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	r := get[reply](s, "/v1/chat/completions", `{"messages": [{"role": "user", "content": "hi"}], "max_tokens": 4.0, "stop": [""], "ignore_eos": true,
		"response_format": {"type": "text", "json_schema": null}, "tools": [{"function": {"name": "f"}}], "tool_choice": "none", "return_token_ids": true}`)
	require.Len(t, r.Choices[0].TokenIDs, 4)
	get[struct{}](s, "/v1/completions", `{"echo": true, "max_tokens": 0, "logprobs": 0, "prompt": `+list(make([]int32, 512))+`}`)
}

func TestChatMistakesNameTheirField(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny}, server.Options{})
	const hi = `"messages": [{"role": "user", "content": "hi"}]`
	for fields, field := range map[string]string{
		`"messages": []`:                                                     "messages",
		`"messages": "hi"`:                                                   "messages",
		`"messages": [null]`:                                                 "messages[0]",
		`"messages": [{"content": "a"}]`:                                     "messages[0].role",
		`"messages": [{"role": "king", "content": "a"}]`:                     "messages[0].role",
		`"messages": [{"role": "user", "content": 1}]`:                       "messages[0].content",
		`"messages": [{"role": "user", "content": null}]`:                    "messages[0].content",
		`"messages": [{"role": "user", "content": [{"type": "image_url"}]}]`: "messages[0].content[0].type",
		`"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]}]`: "messages[0].tool_calls[0].function.arguments",
		`"messages": [{"role": "user", "content": "` + strings.Repeat("a b ", 400) + `"}]`:                   "messages",
		hi + `, "tools": [{"type": "function", "function": {"name": "f"}}]`:                                  "tools",
		hi + `, "tools": [{"function": {"name": "f", "strict": true}}]`:                                      "tools[0].function.strict",
		hi + `, "tool_choice": "required"`:                                                                   "tool_choice",
		hi + `, "response_format": {"type": "json_schema"}`:                                                  "response_format",
		hi + `, "top_logprobs": 2`:                                                                           "top_logprobs",
		hi + `, "logprobs": true, "top_logprobs": 21`:                                                        "top_logprobs",
		hi + `, "logit_bias": {"301": 1}`:                                                                    "logit_bias",
		hi + `, "logit_bias": {"-1": 1}`:                                                                     "logit_bias",
		hi + `, "logit_bias": {"1": 101}`:                                                                    "logit_bias",
		hi + `, "stream": true, "temperature": -1`:                                                           "temperature",
		hi + `, "stream": "yes"`:                                                                             "stream",
		hi + `, "stream_options": {"include_usage": 1}`:                                                      "stream_options.include_usage",
		hi + `, "chat_template_kwargs": {"messages": []}`:                                                    "chat_template_kwargs",
		hi + `, "metadata": ` + strings.Repeat("[", 65) + strings.Repeat("]", 65):                            "metadata",
	} {
		a := s.call("/v1/chat/completions", "{"+fields+"}")
		var r reply
		require.NoError(t, json.Unmarshal([]byte(a.text), &r))
		require.Equal(t, [2]any{http.StatusBadRequest, field}, [2]any{a.status, r.Error.Param}, "%.200s: %s", fields, a.text)
	}
	require.Regexp(t, `has 600 tokens, but the model's context holds 512`, s.call("/v1/completions", `{"prompt": [[1], `+list(make([]int32, 600))+`], "stream": true}`).text)
	require.Contains(t, s.call("/v1/completions", `{"prompt": ["a", null]}`).text, "prompt[1]: the prompt is empty")
	require.Contains(t, s.call("/tokenize", `{"prompt": [-1]}`).text, "outside the vocabulary")
	require.Contains(t, s.call("/cache/explain", `{"prompt": "a", "cache_salt": "`+strings.Repeat("s", 1025)+`"}`).text, `"param":"cache_salt"`)
	require.Contains(t, s.call("/cache/pin", `{"messages": [{"role": "user", "content": "`+strings.Repeat("a b ", 400)+`"}]}`).text, `"param":"messages"`)
	require.Contains(t, s.call("/v1/completions", "{\"prompt\": \"caf\xe9\"}").text, "not in UTF-8")
	require.Contains(t, s.call("/detokenize", `{"tokens": [1, 301]}`).text, "has 301 at index 1")
}
