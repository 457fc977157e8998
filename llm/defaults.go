package llm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/tokenizer"
)

// generation is what a model's files say about generating.
type generation struct {
	endTokens   []int32
	suppressed  []int32 // tokens that are never generated
	sampling    Sampling
	recommended bool
	beamRules   beamRules
	warnings    []string // about recommendations that we cannot follow
}

// readFolderGeneration reads generation_config.json, or in older folders config.json.
func readFolderGeneration(dir string, vocabulary *tokenizer.Tokenizer) (generation, error) {
	config, err := settings.Read(filepath.Join(dir, "config.json"))
	if err != nil {
		return generation{}, err
	}
	file, err := settings.Read(filepath.Join(dir, "generation_config.json"))
	if errors.Is(err, fs.ErrNotExist) {
		file = config
	} else if err != nil {
		return generation{}, err
	}

	g := generation{endTokens: tokenList(file, "eos_token_id"), recommended: file.Has("do_sample")}
	for _, fallback := range []*settings.Object{config, config.Inner("text_config")} {
		if g.endTokens == nil {
			g.endTokens = tokenList(fallback, "eos_token_id")
		}
	}
	if vocabulary != nil {
		if end, ok := vocabulary.EOS(); ok { // Some chat models name their end of turn only here.
			g.endTokens = append(g.endTokens, end)
		}
	}

	g.suppressed = tokenList(file, "suppress_tokens")
	g.sampling.RepetitionPenalty = settings.Get(file, "repetition_penalty", 0.0)
	if settings.Get(file, "do_sample", false) {
		g.sampling.Temperature = settings.Get(file, "temperature", 1.0)
		g.sampling.TopK = settings.Get(file, "top_k", 50)
		g.sampling.TopP = settings.Get(file, "top_p", 0.0)
		g.sampling.MinP = settings.Get(file, "min_p", 0.0)
	}
	if err := g.sampling.check(); err != nil {
		file.Fail(fmt.Errorf("the generation settings in %s: %w", dir, err))
	}
	g.beamRules = readBeamRules(file)
	refuseOtherStrategies(file)
	return g, cmp.Or(file.Err(), config.Err())
}

func readBeamRules(file *settings.Object) beamRules {
	stopping := string(settings.Get[json.RawMessage](file, "early_stopping", nil))
	return beamRules{
		lengthPenalty: settings.Get(file, "length_penalty", 1.0),
		stopEarly:     stopping == "true",
		stopLate:      stopping == `"never"`,
	}
}

// tokenList reads one token id or a list of them.
func tokenList(o *settings.Object, key string) []int32 {
	text := settings.Get[json.RawMessage](o, key, nil)
	if text == nil {
		return nil
	}
	var one int32
	if json.Unmarshal(text, &one) == nil {
		return []int32{one}
	}
	var list []int32
	if json.Unmarshal(text, &list) != nil {
		o.Refuse(key, "it must be a token id, written in digits alone, or a list of them")
		return nil
	}
	return list
}

func refuseOtherStrategies(file *settings.Object) {
	for _, key := range []string{
		"num_beams", "num_beam_groups", "typical_p", "guidance_scale", "encoder_repetition_penalty",
	} {
		file.Only(key, 1.0)
	}
	for _, key := range []string{
		"no_repeat_ngram_size", "min_length", "min_new_tokens", "epsilon_cutoff", "eta_cutoff", "penalty_alpha",
	} {
		file.Only(key, 0.0)
	}
	for _, key := range []string{
		"bad_words_ids", "force_words_ids", "begin_suppress_tokens", "sequence_bias", "stop_strings",
	} {
		file.Only(key, []any{})
	}
	for _, key := range []string{
		"forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty", "dola_layers", "top_h",
		"watermarking_config",
	} {
		file.Only(key)
	}
}
