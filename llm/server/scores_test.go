package server_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/eviction"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

// score sends prompts as lm-evaluation-harness does. It returns their logprobs, and the tokens that were computed.
func (s *site) score(fields string, prompts [][]int32, headers ...string) (logProbs []string, computed int) {
	s.t.Helper()
	lists, err := json.Marshal(prompts)
	require.NoError(s.t, err)
	before := s.model.Counters().ComputedTokens
	body := `{"temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234, "echo": true, ` + fields +
		`"prompt": ` + string(lists) + `}`
	type choice struct{ LogProbs json.RawMessage }
	for _, c := range get[struct{ Choices []choice }](s, "/v1/completions", body, headers...).Choices {
		logProbs = append(logProbs, string(c.LogProbs))
	}
	return logProbs, int(s.model.Counters().ComputedTokens - before)
}

// continuations returns prompts of one context of 90 tokens, each with 5 of its own.
func continuations() (prompts [][]int32) {
	for i := range 4 {
		prompts = append(prompts, slices.Concat(counting(10, 90), counting(200+10*i, 5)))
	}
	return prompts
}

func TestSharingAContextChangesNoScore(t *testing.T) {
	sparse := eviction.Prefill{Method: eviction.XAttention, Threshold: 0.1, Block: 2, Stride: 1}
	prompts := append(continuations(), counting(10, 90), counting(10, 40), counting(10, 1), continuations()[0])
	for _, config := range []llm.Config{
		{Model: tiny}, {Model: "../testdata/qwen3-window"}, {Model: "../testdata/qwen3.5"},
		{Model: tiny, BlockSize: 8, SparsePrefill: sparse},
	} {
		s := launch(t, config, server.Options{})
		var fields string
		if config.SparsePrefill.Method != "" { // An answer would depend on what the cache has.
			fields = `"max_tokens": 0, `
		}
		var alone, inTurn []string
		for i := range prompts {
			get[any](s, "/cache/clear", "{}")
			scores, _ := s.score(fields, prompts[i:i+1])
			alone = append(alone, scores...)
		}
		get[any](s, "/cache/clear", "{}")
		together, _ := s.score(fields, prompts)
		for i := range prompts {
			scores, _ := s.score(fields+`"user": "u", `, prompts[i:i+1])
			inTurn = append(inTurn, scores...)
		}
		require.Equal(t, alone, together, config.Model)
		require.Equal(t, alone, inTurn, config.Model)
	}
}

func TestAContextIsScoredOnce(t *testing.T) {
	s, prompts := launch(t, llm.Config{Model: tiny}, threeTenants), continuations()
	_, computed := s.score("", prompts, as("a")...)
	require.Equal(t, 95+3*6, computed, "each further prompt needs the logits of the context's last token")

	work := func(fields string, prompt []int32, key string) int {
		_, computed := s.score(fields, [][]int32{prompt}, as(key)...)
		return computed
	}
	for _, scope := range []string{`"user": "u", `, `"cache_salt": "s", `} {
		require.Equal(t, 95, work(scope, prompts[0], "a"))
		require.Equal(t, 6, work(scope, prompts[1], "a"))
	}
	require.Equal(t, 95, work("", prompts[0], "b"))
	require.Equal(t, 95-64+1, work("", prompts[1], "b"))
	get[any](s, "/cache/clear", "{}", as("b")...)
	require.Equal(t, 95, work("", prompts[2], "b"))
	require.Equal(t, 6, work(`"user": "u", `, prompts[2], "a"))
}

func TestScoringConfirmsNoGuessOfOneToken(t *testing.T) {
	s, prompts := launch(t, llm.Config{Model: tiny}, server.Options{}), continuations()
	for _, right := range []int{1, 32, 33, 64, 88, 89, 90} {
		guess := func(token int32) [2]int {
			get[any](s, "/cache/clear", "{}")
			s.score("", prompts)
			prompt := slices.Concat(prompts[0][:right], []int32{token, 5, 5})
			explained := get[struct{ Tokens int }](s, "/cache/explain", "{"+promptOf(prompt)+"}")
			_, computed := s.score("", [][]int32{prompt})
			return [2]int{explained.Tokens, computed}
		}
		require.Equal(t, guess(9), guess(prompts[0][right]), "at token %d", right)
	}
}

func TestTokenizerInfoNamesTheEndToken(t *testing.T) {
	s := launch(t, llm.Config{Model: tiny, ChatTemplate: "{{ messages[0].content }}"}, server.Options{})
	info := get[map[string]any](s, "/tokenizer_info", "")
	require.Equal(t, "{{ messages[0].content }}", info["chat_template"])
	require.Equal(t, "<|im_end|>", info["eos_token"])
	require.Contains(t, info, "bos_token")
}
