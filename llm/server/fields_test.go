package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/server"
)

// route is a path, and the fields of a request that it takes.
type route struct{ path, base string }

const (
	somePrompt   = `"prompt": "the page the page"`
	someMessages = `"messages": [{"role": "user", "content": "the page"}]`
)

var (
	textRoute    = route{"/v1/completions", somePrompt + `, "seed": 1, "ignore_eos": true`}
	chatRoute    = route{"/v1/chat/completions", someMessages + `, "seed": 1, "ignore_eos": true`}
	answerRoutes = []route{textRoute, chatRoute}
	textRoutes   = []route{
		textRoute, {"/tokenize", somePrompt}, {"/cache/explain", somePrompt}, {"/cache/pin", somePrompt},
	}
	chatRoutes = []route{
		chatRoute, {"/tokenize", someMessages}, {"/cache/explain", someMessages}, {"/cache/pin", someMessages},
	}
)

// with returns a body. Its fields replace those of the base that have the same name.
func (r route) with(fields string) string {
	return "{" + strings.Trim(r.base+", "+fields, ", ") + "}"
}

// launchShort starts a server whose answers have at most 24 tokens.
func launchShort(t *testing.T, config llm.Config) *site {
	config.Model = tiny
	return launch(t, config, server.Options{MaxTokens: 24})
}

// outcome returns the choices or the tokens of a request that must succeed.
func (s *site) outcome(r route, fields string) string {
	s.t.Helper()
	got := get[struct{ Choices, Tokens json.RawMessage }](s, r.path, r.with(fields))
	return string(got.Choices) + string(got.Tokens)
}

func (s *site) assertRefuses(r route, fields, param string) {
	s.t.Helper()
	a := s.call(r.path, r.with(fields))
	var got struct{ Error struct{ Param string } }
	require.NoError(s.t, json.Unmarshal([]byte(a.text), &got))
	assert.Equal(s.t, [2]any{http.StatusBadRequest, param}, [2]any{a.status, got.Error.Param},
		"%s %.200s", r.path, fields)
}

func TestUnsupportedFieldsMustBeNeutral(t *testing.T) {
	s := launchShort(t, llm.Config{})
	check := func(routes []route, rows [][3]string) { // a field, a neutral value, and another
		for _, r := range routes {
			var neutral []string
			for _, row := range rows {
				neutral = append(neutral, fmt.Sprintf("%q: %s", row[0], row[1]))
				s.assertRefuses(r, fmt.Sprintf("%q: %s", row[0], row[2]), row[0])
			}
			get[struct{}](s, r.path, r.with(strings.Join(neutral, ", ")))
		}
	}
	check(answerRoutes, [][3]string{
		{"adaptive_target", `-1`, `0`}, {"dry_multiplier", `0.0`, `0.8`}, {"dynatemp_range", `0`, `0.5`},
		{"min_keep", `1`, `2`}, {"mirostat", `0`, `2`}, {"tfs_z", `1`, `0.9`}, {"top_n_sigma", `-1`, `1`},
		{"typ_p", `1`, `0.9`}, {"typical_p", `1.0`, `"1"`}, {"use_beam_search", `false`, `true`},
		{"watermarking", `false`, `true`}, {"xtc_probability", `0`, `0.5`},
		{"allowed_token_ids", `null`, `[5]`}, {"bad_words", `[ ]`, `["a"]`},
		{"logits_processors", `[]`, `["a"]`},
		{"structural_tag", `null`, `"a"`},
		{"min_tokens", `0`, `1`}, {"n_indent", `0`, `4`},
		{"repetition_detection", `{}`, `{"max_pattern_size": 3}`},
		{"t_max_predict_ms", `-1`, `500`},
		{"include_stop_str_in_output", `false`, `true`}, {"logprob_token_ids", `[]`, `[5]`},
		{"preserved_tokens", `[]`, `["a"]`}, {"prompt_logprobs", `null`, `0`}, {"response_fields", `[]`, `["a"]`},
		{"return_prompt_text", `false`, `true`}, {"return_tokens", `false`, `true`},
		{"return_weight_versions", `false`, `true`}, {"skip_special_tokens", `true`, `false`},
		{"verbose", `false`, `true`}, {"ec_transfer_params", `{}`, `{"a": 1}`},
		{"kv_transfer_params", `{}`, `{"a": 1}`}, {"vllm_xargs", `{}`, `{"a": 1}`},
	})
	check([]route{chatRoute}, [][3]string{
		{"audio", `null`, `{}`}, {"echo", `false`, `true`}, {"include_reasoning", `true`, `false`},
		{"modalities", `["text"]`, `["audio"]`}, {"moderation", `null`, `{}`}, {"reasoning_format", `"auto"`, `"none"`},
	})
	inPrompt := [][3]string{
		{"functions", `[]`, `[{}]`}, {"lora", `[{"id": 0, "scale": 0}]`, `[{"id": 0, "scale": 0.5}]`},
		{"prompt_embeds", `null`, `"AA=="`},
		{"suffix", `""`, `"a"`}, {"truncate_prompt_tokens", `null`, `-1`},
		{"image_data", `[]`, `[{"data": "AA==", "id": 1}]`}, {"system_prompt", `""`, `{"prompt": "a"}`},
	}
	check(textRoutes, inPrompt)
	check(chatRoutes, inPrompt)
	check(textRoutes, [][3]string{
		{"parse_special", `true`, `false`}, {"tools", `[]`, `[{}]`}, {"reasoning_budget_tokens", `-1`, `0`},
		{"thinking_budget_tokens", `-1`, `9`}, {"thinking_token_budget", `-1`, `9`},
	})
	check(chatRoutes, [][3]string{
		{"add_special", `false`, `true`},
		{"add_special_tokens", `false`, `true`}, {"chat_template", `null`, `"a"`},
		{"documents", `[]`, `[{}]`},
		{"function_call", `"auto"`, `{"name": "f"}`},
		{"web_search_options", `null`, `{}`},
	})
	check([]route{{"/tokenize", somePrompt}}, [][3]string{{"with_pieces", `false`, `true`}})
}

func TestDefaultsAndIdleSettingsChangeNothing(t *testing.T) {
	s := launchShort(t, llm.Config{})
	const sampling = `"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, `
	for _, r := range answerRoutes {
		want := s.outcome(r, sampling)
		for _, fields := range []string{
			`"samplers": ["penalties", "dry", "temperature", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc"]`,
			`"samplers": "edsktypmx"`, `"samplers": "tkpme"`,
			`"repeat_penalty": 1, "repeat_last_n": 64, "n_probs": 0, "logit_bias": [], "lora": [], "grammar": ""`,
			`"dry_multiplier": 0, "dry_base": 2, "dry_allowed_length": 3, "dry_sequence_breakers": [":"]`,
			`"dry_multiplier": 0.8, "dry_penalty_last_n": 0, "xtc_probability": 0.5, "xtc_threshold": 1`,
			`"mirostat": 0, "mirostat_tau": 4, "mirostat_eta": 0.2, "dynatemp_exponent": 2, "length_penalty": 2`,
			`"skip_special_tokens": true, "spaces_between_special_tokens": false`,
			`"n_keep": 9, "n_discard": 9, "post_sampling_probs": true, "return_tokens_as_token_ids": true`,
			`"cache_prompt": true, "id_slot": -1, "timings_per_token": true, "return_progress": true, "store": true`,
		} {
			assert.Equal(t, want, s.outcome(r, sampling+fields), fields)
		}
	}
}

func TestOtherNamesAreHonoured(t *testing.T) {
	s := launchShort(t, llm.Config{})
	// The base must have another outcome, or the test would pass with the name ignored.
	same := func(r route, base, other, own string) {
		t.Helper()
		r.base += base
		assert.Equal(t, s.outcome(r, own), s.outcome(r, other), other)
		assert.NotEqual(t, s.outcome(r, ""), s.outcome(r, other), other)
	}
	letter, err := s.model.Tokenizer().EncodeBare("Q")
	require.NoError(t, err)
	require.Len(t, letter, 1)
	for _, r := range answerRoutes {
		same(r, "", `"n_predict": 3`, `"max_tokens": 3`)
		same(r, "", `"n_predict": 3.0, "max_completion_tokens": 3`, `"max_tokens": 3`)
		same(r, "", `"n_cmpl": 2, "best_of": 2`, `"n": 2`)
		same(r, "", `"repeat_penalty": 0.2`, `"repetition_penalty": 0.2`)
		same(r, "", `"repeat_penalty": 0.2, "repeat_last_n": -1`, `"repetition_penalty": 0.2`)
		same(r, "", `"repeat_penalty": 0.2, "repeat_last_n": 512`, `"repetition_penalty": 0.2`)
		same(r, `, "repetition_penalty": 0.2`, `"repeat_last_n": 0`, `"repetition_penalty": 1`)
		same(r, `, "repetition_penalty": 0.2`, `"samplers": "t", "repeat_last_n": 9`, `"repetition_penalty": 1`)
		same(r, `, "top_k": 2, "temperature": 0.1`, `"samplers": []`, `"temperature": 1, "top_k": 0`)
		same(r, `, "top_k": 2, "temperature": 0.1`, `"samplers": ["Top-K"]`, `"temperature": 1`)
		same(r, `, "top_k": 1, "top_p": 0, "min_p": 1`, `"samplers": ["temp"]`, `"top_k": 0, "top_p": 1, "min_p": 0`)
		same(r, "", `"logit_bias": [[7, 60], [7, 60], [8, 90]]`, `"logit_bias": {"7": 100, "8": 90}`)
		same(r, "", `"logit_bias": [[7, 100], [7, false], [7, 100], [8, 50]]`, `"logit_bias": {"8": 50}`)
		same(r, "", `"logit_bias": [["Q", 100]]`, fmt.Sprintf(`"logit_bias": {"%d": 100}`, letter[0]))
		same(r, "", `"logit_bias": {"Q": 100, "7": false}`, fmt.Sprintf(`"logit_bias": {"%d": 100}`, letter[0]))
	}
	same(textRoute, "", `"n_predict": -1`, `"max_tokens": 24`)
	same(textRoute, `, "echo": true`, `"max_tokens": -1`, `"max_tokens": 24`)
	same(textRoute, "", `"n_probs": 2`, `"logprobs": 2`)
	same(chatRoute, "", `"n_probs": 2`, `"logprobs": true, "top_logprobs": 2`)
}

func TestTokenizeTakesTheFormOfLlamaServer(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tiny)))
	const addsBOS = `{"type": "TemplateProcessing", "special_tokens": {"<|endoftext|>": {"ids": [0]}},
		"single": [{"SpecialToken": {"id": "<|endoftext|>"}}, {"Sequence": {"id": "A"}}]}`
	require.NoError(t, fixture.Edit(dir, "tokenizer.json", map[string]any{"post_processor": json.RawMessage(addsBOS)}))
	s := launch(t, llm.Config{Model: dir}, server.Options{})

	tokenize := route{path: "/tokenize"}
	framed := s.outcome(tokenize, `"prompt": "a"`)
	bare := s.outcome(tokenize, `"prompt": "a", "add_special_tokens": false`)
	require.NotEqual(t, framed, bare)
	assert.Equal(t, bare, s.outcome(tokenize, `"prompt": "a", "add_special": false`))
	assert.Equal(t, bare, s.outcome(tokenize, `"content": "a"`))
	assert.Equal(t, framed, s.outcome(tokenize, `"content": "a", "add_special": true`))
}

func TestFieldsThatConflictOrMisleadAreNamed(t *testing.T) {
	s := launchShort(t, llm.Config{ContextShift: true})
	for _, c := range [][2]string{
		{"n_predict", `"max_tokens": 2, "n_predict": 3`},
		{"n_predict", `"n_predict": -2`},
		{"n_predict", `"n_predict": 0`},
		{"max_completion_tokens", `"max_tokens": 2, "max_completion_tokens": 3`},
		{"n_cmpl", `"n": 1, "n_cmpl": 2`},
		{"repeat_penalty", `"repetition_penalty": 1.1, "repeat_penalty": 1.2`},
		{"repeat_penalty", `"repeat_penalty": 0`},
		{"repeat_last_n", `"repeat_last_n": -2`},
		{"samplers", `"samplers": "ptm", "temperature": 0.5, "min_p": 0.1, "top_p": 0.9`},
		{"samplers", `"samplers": ["min_p", "top_p"], "min_p": 0.1, "top_p": 0.9`},
		{"samplers", `"samplers": "tt", "temperature": 0.5`},
		{"samplers", `"samplers": ["infill"]`},
		{"samplers", `"samplers": 1`},
		{"logit_bias", `"logit_bias": [[5]]`},
		{"logit_bias", `"logit_bias": [[5.5, 1]]`},
		{"logit_bias", `"logit_bias": [[5, true]]`},
		{"logit_bias", `"logit_bias": [[5, [1]]]`},
		{"logit_bias", `"logit_bias": [[5, -101]]`},
		{"logit_bias", `"logit_bias": [["", 1]]`},
		{"logit_bias", `"logit_bias": {"99999999999999999999": 1}`},
		{"logit_bias", `"logit_bias": [["` + strings.Repeat("a", 64<<10+1) + `", 1]]`},
		{"post_sampling_probs", `"n_probs": 1, "post_sampling_probs": true`},
		{"return_tokens_as_token_ids", `"n_probs": 1, "return_tokens_as_token_ids": true`},
		{"n_keep", `"n_keep": 9`},
		{"n_discard", `"n_discard": 9`},
	} {
		for _, r := range answerRoutes {
			s.assertRefuses(r, c[1], c[0])
		}
	}
	s.assertRefuses(textRoute, `"logprobs": 1, "n_probs": 2`, "n_probs")
	s.assertRefuses(chatRoute, `"logprobs": false, "n_probs": 2`, "n_probs")
	s.assertRefuses(route{"/tokenize", somePrompt}, `"content": "b"`, "content")

	const assistant = `"messages": [{"role": "assistant", `
	for _, c := range [][2]string{
		{"messages[0].refusal", assistant + `"refusal": "No."}]`},
		{"messages[0].tools", assistant + `"tools": [{}]}]`},
		{"messages[0].task", assistant + `"task": "a"}]`},
		{"messages[0].reasoning", assistant + `"reasoning": "a", "reasoning_content": "b"}]`},
		{"tools[0].defer_loading", `"tools": [{"defer_loading": true, "function": {"name": "f"}}]`},
		{"tools[0].function.defer_loading", `"tools": [{"function": {"name": "f", "defer_loading": true}}]`},
	} {
		for _, r := range chatRoutes {
			s.assertRefuses(r, c[1], c[0])
		}
	}
}

func TestReasoningFieldsReachTheTemplate(t *testing.T) {
	s := launchShort(t, llm.Config{
		ChatTemplate: `{{ messages[0].reasoning_content }}/{{ enable_thinking }}/{{ reasoning_effort }}` +
			`|{{ messages[0].content }}`,
	})
	tokenize := route{"/tokenize", someMessages}
	for fields, want := range map[string]string{
		`"messages": [{"role": "assistant", "reasoning": "Hm."}]`: "Hm.//",
		`"reasoning_effort": "none"`:                              "/False/",
		`"reasoning_effort": "low"`:                               "/True/low",
		`"reasoning": {"effort": "high"}`:                         "/True/high",
		`"think": "low"`:                                          "/True/low",
		`"think": true`:                                           "/True/",
		`"think": false`:                                          "/False/",
		`"enable_thinking": false`:                                "/False/",
		`"thinking": {"type": "disabled"}`:                        "/False/",
		`"thinking_budget_tokens": 0`:                             "/False/",
		`"thinking_budget_tokens": -1`:                            "//",
	} {
		tokens := get[struct{ Tokens []int32 }](s, tokenize.path, tokenize.with(fields)).Tokens
		got, _, _ := strings.Cut(s.model.Tokenizer().Decode(tokens), "|")
		assert.Equal(t, want, got)
	}
	s.assertRefuses(tokenize, `"reasoning_effort": "some"`, "reasoning_effort")
	s.assertRefuses(tokenize, `"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": true}`,
		"chat_template_kwargs")
	s.assertRefuses(tokenize, `"reasoning": {"effort": "some"}`, "reasoning.effort")
	s.assertRefuses(tokenize, `"reasoning": {"exclude": true}`, "reasoning.exclude")
	s.assertRefuses(tokenize, `"think": false, "enable_thinking": true`, "think")
	s.assertRefuses(tokenize, `"think": false, "thinking": {"type": "enabled"}`, "thinking.type")
	s.assertRefuses(tokenize, `"thinking_token_budget": -2`, "thinking_token_budget")
	s.assertRefuses(tokenize, `"continue_final_message": true, "add_generation_prompt": true`, "add_generation_prompt")
}

func TestSeedsThatMeanRandom(t *testing.T) {
	s := launchShort(t, llm.Config{})
	for seed, random := range map[string]bool{
		"-1": true, "4294967295": true, "0": false, "-2": false, "4294967294": false, "18446744073709551615": false,
	} {
		fields := `"temperature": 100, "seed": ` + seed
		first := s.outcome(textRoute, fields)
		assert.Equal(t, random, first != s.outcome(textRoute, fields), seed)
	}
}
