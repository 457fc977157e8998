package llm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/chain"
	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
)

// readGGUFGeneration reads general.sampling, where the converter copies generation_config.json. These are
// only defaults, in a file that is hard to edit. So what we cannot follow gets a warning, and the model still opens.
func readGGUFGeneration(path string, info model.Info, vocabulary *tokenizer.Tokenizer) (generation, error) {
	ids := settings.FromHeader(path, "tokenizer.ggml.", info.Header)
	g := generation{endTokens: tokenList(ids, "eos_token_id"), beamRules: beamRules{lengthPenalty: 1}}
	g.suppressed = tokenList(ids, "suppress_tokens")
	if vocabulary != nil {
		g.endTokens = vocabulary.EndTokens()
	}

	r := &ggufSampling{file: settings.FromHeader(path, "general.sampling.", info.Header), runsXTC: true}
	r.readPenalty()
	// The converter drops do_sample, so any setting that needs it stands for it.
	g.recommended = slices.ContainsFunc([]string{"temp", "top_k", "top_p", "min_p"}, r.file.Has)
	if g.recommended {
		r.readFilters()
	}
	r.readSequence(g.recommended)
	if err := r.check(); err != nil {
		r.file.Fail(fmt.Errorf("general.sampling in %s: %w", path, err))
	}
	r.warnOfOtherSamplers()
	g.sampling, g.warnings = r.Sampling, r.warnings
	return g, cmp.Or(r.file.Err(), ids.Err())
}

// ggufSampling reads the keys under general.sampling, which mean what they do to llama.cpp.
type ggufSampling struct {
	Sampling
	file     *settings.Object
	runsXTC  bool // the sequence does not leave it out
	warnings []string
}

func (r *ggufSampling) warn(key, instead string) {
	value := settings.Get[json.RawMessage](r.file, key, nil)
	r.warnings = append(r.warnings, fmt.Sprintf("%s is %.100s, but %s", r.file.Name(key), value, instead))
}

func (r *ggufSampling) readPenalty() {
	r.RepetitionPenalty = settings.Get(r.file, "penalty_repeat", 0.0)
	switch window := settings.Get(r.file, "penalty_last_n", 0); {
	case window > 0:
		r.PenaltyWindow = window
	case window == -1:
		r.PenaltyWindow = math.MaxInt
	case r.file.Has("penalty_last_n"):
		r.RepetitionPenalty = 0
	}
}

func (r *ggufSampling) readFilters() {
	r.Temperature = max(settings.Get(r.file, "temp", 1.0), 0)
	r.TopK = max(settings.Get(r.file, "top_k", 50), 0)
	r.TopP = settings.Get(r.file, "top_p", 0.0)
	if r.file.Has("top_p") && r.TopP == 0 { // the likeliest token alone, not off
		r.TopP = math.SmallestNonzeroFloat32
	}
	r.MinP = settings.Get(r.file, "min_p", 0.0)
}

// readSequence applies the file's list of samplers to the settings read so far.
func (r *ggufSampling) readSequence(recommended bool) {
	text := settings.Get(r.file, "sequence", "")
	if text == "" {
		return
	}
	var sequence chain.Chain
	for name := range strings.SplitSeq(text, ";") {
		sampler := chain.Named(name)
		if sampler == chain.Infill || sampler == "" && strings.TrimSpace(name) != "" {
			r.warn("sequence", fmt.Sprintf("the sampler %.40q is not implemented, and is left out", name))
		}
		sequence += sampler
	}
	applied, exact := sequence.Apply(chain.Settings(r.Sampling))
	if !exact {
		r.warn("sequence", "each sampler runs once, in the order "+chain.Orders)
	}
	r.Sampling = Sampling(applied)
	if !recommended { // A sequence alone does not ask for sampling.
		r.Temperature = 0
	}
	r.runsXTC = sequence.Has(chain.XTC)
}

func (r *ggufSampling) warnOfOtherSamplers() {
	const ignored = "that setting is not implemented, and is ignored"
	if settings.Get(r.file, "mirostat", 0.0) != 0 {
		r.warn("mirostat", ignored)
	}
	settings.Get(r.file, "mirostat_tau", 0.0)
	settings.Get(r.file, "mirostat_eta", 0.0)

	// XTC needs two tokens whose probabilities reach its threshold.
	probability, threshold := settings.Get(r.file, "xtc_probability", 0.0), settings.Get(r.file, "xtc_threshold", 0.1)
	if r.runsXTC && probability > 0 && threshold <= 0.5 {
		r.warn("xtc_probability", ignored)
	}
	for _, key := range r.file.Unread() {
		r.warn(key, ignored)
	}
}
