package llm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/quire/quire/llm/internal/settings"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/llm/tokenizer"
)

// readGGUFGeneration reads general.sampling, where the converter copies generation_config.json. These are
// only defaults, in a file that is hard to edit. So what we cannot follow gets a warning, and the model still opens.
func readGGUFGeneration(path string, info model.Info, vocabulary *tokenizer.Tokenizer) (generation, error) {
	ids := settings.FromHeader(path, "tokenizer.ggml.", info.Header)
	g := generation{endTokens: tokenList(ids, "eos_token_id"), beamRules: beamRules{lengthPenalty: 1}}
	if vocabulary != nil {
		g.endTokens = vocabulary.EndTokens()
	}

	r := &ggufSampling{file: settings.FromHeader(path, "general.sampling.", info.Header)}
	r.readSequence()
	r.readPenalty(info.Context)
	// The converter drops do_sample, so any setting that needs it stands for it.
	g.recommended = slices.ContainsFunc([]string{"temp", "top_k", "top_p", "min_p"}, r.file.Has)
	if g.recommended {
		r.readFilters()
	}
	if err := r.check(); err != nil {
		r.file.Fail(fmt.Errorf("general.sampling in %s: %w", path, err))
	}
	r.warnOfOrder()
	r.warnOfOtherSamplers()
	g.sampling, g.warnings = r.Sampling, r.warnings
	return g, cmp.Or(r.file.Err(), ids.Err())
}

// ggufSampling reads the keys under general.sampling, which mean what they do to llama.cpp.
type ggufSampling struct {
	Sampling
	file     *settings.Object
	sequence []string // the samplers to run, by their names without separators; nil if the file does not say
	warnings []string
}

func (r *ggufSampling) warn(key, instead string) {
	value := settings.Get[json.RawMessage](r.file, key, nil)
	r.warnings = append(r.warnings, fmt.Sprintf("%s is %.100s, but %s", r.file.Name(key), value, instead))
}

var (
	samplerAliases = map[string]string{"nucleus": "topp", "temp": "temperature", "typ": "typp"}
	// knownSamplers are ours, XTC, and those that do nothing until a flag of llama.cpp turns them on.
	knownSamplers = []string{
		"penalties", "temperature", "topk", "topp", "minp", "xtc", "dry", "topnsigma", "typp", "adaptivep",
	}
	// orderedSamplers are the pairs whose order changes the result, in our order.
	orderedSamplers = [][2]string{
		{"penalties", "topk"}, {"penalties", "topp"}, {"penalties", "minp"},
		{"temperature", "topp"}, {"temperature", "minp"}, {"topk", "topp"}, {"topp", "minp"},
	}
)

func (r *ggufSampling) readSequence() {
	text := settings.Get(r.file, "sequence", "")
	if text == "" {
		return
	}
	for written := range strings.SplitSeq(text, ";") {
		name := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(strings.TrimSpace(written)))
		name = cmp.Or(samplerAliases[name], name)
		switch {
		case name == "":
		case !slices.Contains(knownSamplers, name):
			r.warn("sequence", fmt.Sprintf("the sampler %.40q is not implemented, and is left out", written))
		case slices.Contains(r.sequence, name):
			r.warn("sequence", fmt.Sprintf("the sampler %q runs only once", written))
		}
		r.sequence = append(r.sequence, name)
	}
}

// ifRun returns a sampler's setting, or the value that turns it off if the sequence leaves it out.
func ifRun[T any](r *ggufSampling, sampler string, setting, off T) T {
	if r.sequence != nil && !slices.Contains(r.sequence, sampler) {
		return off
	}
	return setting
}

func (r *ggufSampling) readPenalty(context int) {
	r.RepetitionPenalty = ifRun(r, "penalties", settings.Get(r.file, "penalty_repeat", 0.0), 0)
	switch window := settings.Get(r.file, "penalty_last_n", -1); { // -1 is the whole context.
	case window == 0:
		r.RepetitionPenalty = 0
	case window > 0 && window < context && r.penalizes():
		r.warn("penalty_last_n", "the penalty covers the whole context")
	}
}

func (r *ggufSampling) readFilters() {
	r.Temperature = ifRun(r, "temperature", max(settings.Get(r.file, "temp", 1.0), 0), 1)
	r.TopK = ifRun(r, "topk", max(settings.Get(r.file, "top_k", 50), 0), 0)
	r.TopP = ifRun(r, "topp", settings.Get(r.file, "top_p", 0.0), 0)
	r.MinP = ifRun(r, "minp", settings.Get(r.file, "min_p", 0.0), 0)
	if ifRun(r, "topp", r.file.Has("top_p") && r.TopP == 0, false) { // It keeps one token, where our 0 keeps all.
		r.TopK = 1
	}
}

// warnOfOrder warns if the sequence's order would give other probabilities than ours.
func (r *ggufSampling) warnOfOrder() {
	greedy := r.Temperature == 0
	active := map[string]bool{
		"penalties": r.penalizes(), "temperature": !greedy && r.Temperature != 1,
		"topk": r.TopK > 0, "topp": r.TopP > 0 && r.TopP < 1, "minp": r.MinP > 0,
	}
	for _, pair := range orderedSamplers {
		first, second := pair[0], pair[1]
		matters := active[first] && active[second] && (!greedy || first == "penalties")
		if matters && slices.Index(r.sequence, first) > slices.Index(r.sequence, second) {
			r.warn("sequence", "the order is penalties, temperature, top_k, top_p, min_p")
			return
		}
	}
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
	if ifRun(r, "xtc", probability > 0 && threshold <= 0.5, false) {
		r.warn("xtc_probability", ignored)
	}
	for _, key := range r.file.Unread() {
		r.warn(key, ignored)
	}
}
