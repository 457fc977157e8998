package server

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/quire/quire/llm"
)

// readSampling returns the server's default sampling, with what a request changes.
func (s *Server) readSampling(b *body) *llm.Sampling {
	sampling := s.sampling
	b.read("temperature", &sampling.Temperature, number)
	b.read("top_k", &sampling.TopK, integer)
	if sampling.TopK == -1 { // vLLM's way to say off
		sampling.TopK = 0
	}
	b.read("top_p", &sampling.TopP, number)
	if b.has("top_p") && sampling.TopP == 0 { // the likeliest token alone, not off
		sampling.TopP = math.SmallestNonzeroFloat32
	}
	b.read("min_p", &sampling.MinP, number)
	b.read("presence_penalty", &sampling.PresencePenalty, number)
	b.read("frequency_penalty", &sampling.FrequencyPenalty, number)
	penalty := b.nameOf("repetition_penalty", "repeat_penalty")
	b.read(penalty, &sampling.RepetitionPenalty, number)
	if b.has(penalty) && sampling.RepetitionPenalty <= 0 {
		b.fail(penalty, "must be above 0; 1 turns it off")
	}

	window := -1 // Penalties see the whole context.
	b.count("repeat_last_n", &window, -1, math.MaxInt)
	if window == 0 {
		penalties.turnOff(&sampling)
	}
	readSamplers(b, &sampling)
	if window > 0 && window < s.model.ContextLength() && penalties.isOn(sampling) {
		b.fail("repeat_last_n", "is %d, but a penalty covers the whole context: send -1, or 0 for no penalty", window)
	}
	return &sampling
}

// sampler is a step of sampling, as llama-server's field samplers lists it.
type sampler struct {
	letter  string
	names   []string // in lower case, without dashes and underscores
	isOn    func(llm.Sampling) bool
	turnOff func(*llm.Sampling)
}

var penalties = sampler{
	"e", []string{"penalties"},
	func(s llm.Sampling) bool {
		return cmp.Or(s.RepetitionPenalty, 1) != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0
	},
	func(s *llm.Sampling) { s.RepetitionPenalty, s.PresencePenalty, s.FrequencyPenalty = 0, 0, 0 },
}

// samplers has the steps that are implemented. The others do nothing, since the fields that turn them on are refused.
var samplers = []sampler{
	penalties,
	{
		"t", []string{"temperature", "temp"},
		func(s llm.Sampling) bool { return s.Temperature != 1 },
		func(s *llm.Sampling) { s.Temperature = 1 },
	},
	{
		"k", []string{"topk"},
		func(s llm.Sampling) bool { return s.TopK != 0 },
		func(s *llm.Sampling) { s.TopK = 0 },
	},
	{
		"p", []string{"topp", "nucleus"},
		func(s llm.Sampling) bool { return cmp.Or(s.TopP, 1) != 1 },
		func(s *llm.Sampling) { s.TopP = 0 },
	},
	{
		"m", []string{"minp"},
		func(s llm.Sampling) bool { return s.MinP != 0 },
		func(s *llm.Sampling) { s.MinP = 0 },
	},
}

// Orders of samplers, by their letters.
const (
	ownOrder     = "etkpm"
	defaultOrder = "ekpmt" // llama-server's, which its clients send unasked
	infill       = "i"     // the one sampler that listing alone turns on
)

// readSamplers turns off the steps that a request's samplers leave out, and checks the order of the rest.
func readSamplers(b *body, sampling *llm.Sampling) {
	listed := readSamplerLetters(b)
	if listed == "" {
		return
	}
	active := ""
	for _, step := range samplers {
		if !strings.Contains(listed, step.letter) {
			step.turnOff(sampling)
		} else if step.isOn(*sampling) {
			active += step.letter
		}
	}
	order := keepLetters(listed, active)
	if strings.Contains(listed, infill) {
		b.fail("samplers", "has infill, which is not supported")
	} else if order != keepLetters(ownOrder, active) && order != keepLetters(defaultOrder, active) {
		b.fail("samplers", "must be in the order penalties, temperature, top_k, top_p, min_p")
	}
}

// readSamplerLetters reads a string of letters, or a list of names. A name that is not implemented becomes "?".
func readSamplerLetters(b *body) string {
	var letters string
	if spelled := b.is("samplers", &letters); spelled {
		return letters
	}
	var names []string
	b.read("samplers", &names, "a list of names or a string of letters")
	var list strings.Builder
	separators := strings.NewReplacer("_", "", "-", "")
	for _, name := range names {
		name = separators.Replace(strings.ToLower(name))
		switch i := slices.IndexFunc(samplers, func(step sampler) bool { return slices.Contains(step.names, name) }); {
		case i >= 0:
			list.WriteString(samplers[i].letter)
		case name == "infill":
			list.WriteString(infill)
		default:
			list.WriteString("?")
		}
	}
	return list.String()
}

func keepLetters(text, kept string) string {
	return strings.Map(func(letter rune) rune {
		if strings.ContainsRune(kept, letter) {
			return letter
		}
		return -1
	}, text)
}
