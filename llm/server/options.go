package server

import (
	"math"

	"github.com/quire/quire/llm"
)

const (
	number  = "a number"
	integer = "a whole number"
	boolean = "true or false"
)

// readOptions reads all that a request says but its prompt and log-probabilities.
func readOptions(b *body, model *llm.Model) llm.Request {
	r := llm.Request{MaxTokens: 16, Sampling: readSampling(b, model)}
	for _, field := range []string{"max_tokens", "max_completion_tokens"} {
		if b.read(field, &r.MaxTokens, integer) && r.MaxTokens < 1 {
			b.fail(field, "%s is %d, but must be at least 1", field, r.MaxTokens)
		}
	}
	if b.read("n", &r.Samples, integer) && r.Samples < 1 {
		b.fail("n", "n is %d, but must be at least 1", r.Samples)
	}
	b.only("best_of", float64(max(r.Samples, 1)))
	var signed int64
	if b.is("seed", &signed) {
		r.Seed = new(uint64(signed))
	} else {
		b.read("seed", &r.Seed, integer)
	}
	var stop string
	if !b.is("stop", &stop) {
		b.read("stop", &r.Stop, "a string or a list of strings")
	} else if stop != "" {
		r.Stop = []string{stop}
	}
	b.read("ignore_eos", &r.IgnoreEOS, boolean)
	b.read("cache_salt", &r.Salt, "a string")
	refuseUnsupported(b)
	return r
}

// readSampling starts from what the model recommends, or else from OpenAI's defaults.
func readSampling(b *body, model *llm.Model) *llm.Sampling {
	s, recommended := model.Sampling()
	if !recommended {
		s.Temperature = 1
	}
	b.read("temperature", &s.Temperature, number)
	if b.read("top_k", &s.TopK, integer) && s.TopK == -1 { // vLLM's way to say off
		s.TopK = 0
	}
	if b.read("top_p", &s.TopP, number) && s.TopP == 0 { // the likeliest token alone, not off
		s.TopP = math.SmallestNonzeroFloat32
	}
	b.read("min_p", &s.MinP, number)
	b.read("presence_penalty", &s.PresencePenalty, number)
	b.read("frequency_penalty", &s.FrequencyPenalty, number)
	if b.read("repetition_penalty", &s.RepetitionPenalty, number) && s.RepetitionPenalty == 0 {
		b.fail("repetition_penalty", "repetition_penalty must be above 0; 1 turns it off")
	}
	return &s
}

func refuseUnsupported(b *body) {
	for _, field := range []string{"stream", "echo", "use_beam_search", "include_stop_str_in_output"} {
		b.only(field, false)
	}
	for _, field := range []string{"add_special_tokens", "skip_special_tokens"} {
		b.only(field, true)
	}
	for _, field := range []string{"stop_token_ids", "bad_words", "tools"} {
		b.only(field, []any{})
	}
	for _, field := range []string{
		"allowed_token_ids", "prompt_logprobs", "truncate_prompt_tokens", "grammar", "json_schema",
		"structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
	} {
		b.only(field)
	}
	b.only("typical_p", 1.0)
	b.only("min_tokens", 0.0)
	b.only("suffix", "")
	b.only("logit_bias", map[string]any{})
	b.only("response_format", map[string]any{"type": "text"})
}
