package server

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/quire/quire/llm"
)

const (
	number  = "a number"
	integer = "a whole number"
)

const maxNameBytes = 4096 // Every chunk of a stream repeats the name.

// readOptions reads what both kinds of completion say alike. Their MaxTokens differ
// in its default, and in the least that it may be.
func (s *Server) readOptions(b *body, maxTokens, least int) *generation {
	g := &generation{name: s.name, withIDs: b.flag("return_token_ids"), streams: b.flag("stream"), usageAt: withLastChoice}
	if b.read("model", &g.name, "a string"); len(g.name) > maxNameBytes {
		b.fail("model", "has %d bytes, but at most %d are allowed", len(g.name), maxNameBytes)
	}
	if options := b.object("stream_options"); options.flag("include_usage") {
		g.usageAt = inOwnChunk
	} else if options.has("include_usage") {
		g.usageAt = nowhere
	}

	r := &g.options
	r.MaxTokens, r.Samples, r.Sampling = maxTokens, 1, readSampling(b, s.sampling)
	for _, field := range []string{"max_tokens", "max_completion_tokens"} {
		if b.count(field, &r.MaxTokens, least, math.MaxInt) {
			g.echoOnly = r.MaxTokens == 0
		}
	}
	if ceiling := s.options.MaxTokens; ceiling > 0 {
		r.MaxTokens = min(cmp.Or(r.MaxTokens, ceiling), ceiling)
	}
	b.count("n", &r.Samples, 1, s.model.Config().MaxSequences)
	b.only("best_of", float64(r.Samples))
	var signed int64
	if b.is("seed", &signed) {
		r.Seed = new(uint64(signed))
	} else {
		b.read("seed", &r.Seed, integer)
	}
	if r.Stop = make([]string, 1); !b.is("stop", &r.Stop[0]) {
		b.read("stop", &r.Stop, "a string or a list of strings")
	}
	r.Stop = slices.DeleteFunc(r.Stop, func(stop string) bool { return stop == "" })
	r.IgnoreEOS, r.LogitBias = b.flag("ignore_eos"), readBias(b)
	b.read("cache_salt", &r.Salt, "a string")
	refuseUnsupported(b)
	return g
}

func readSampling(b *body, s llm.Sampling) *llm.Sampling {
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
		b.fail("repetition_penalty", "must be above 0; 1 turns it off")
	}
	return &s
}

func readBias(b *body) map[int32]float64 {
	var spelled map[string]float64
	b.read("logit_bias", &spelled, "an object of token ids and numbers")
	bias := map[int32]float64{}
	for key, value := range spelled {
		id, err := strconv.ParseInt(key, 10, 32)
		if bias[int32(id)] = value; err != nil {
			b.fail("logit_bias", "has the key %.20q, which is no token id", key)
		}
	}
	return bias
}

func refuseUnsupported(b *body) {
	for _, field := range []string{"use_beam_search", "include_stop_str_in_output"} {
		b.only(field, false)
	}
	b.only("skip_special_tokens", true)
	for _, field := range []string{"stop_token_ids", "bad_words", "functions"} {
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
	var kind string
	if b.object("response_format").is("type", &kind); b.has("response_format") && kind != "text" {
		b.fail("response_format", "must have the type text: no other is supported")
	}
}
