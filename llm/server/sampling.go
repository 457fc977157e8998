package server

import (
	"math"
	"strings"

	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/internal/chain"
)

// readSampling returns the server's default sampling, with what a request changes.
func (s *modelServer) readSampling(b *body) *llm.Sampling {
	sampling := s.model.Sampling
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

	readPenaltyWindow(b, &sampling)
	readSamplers(b, &sampling)
	return &sampling
}

func readPenaltyWindow(b *body, sampling *llm.Sampling) {
	var window int
	present := b.count("repeat_last_n", &window, -1, math.MaxInt)
	switch {
	case window > 0:
		sampling.PenaltyWindow = window
	case window == -1:
		sampling.PenaltyWindow = math.MaxInt
	case present:
		sampling.RepetitionPenalty, sampling.PresencePenalty, sampling.FrequencyPenalty = 0, 0, 0
	}
}

// readSamplers follows llama-server's list of samplers. Those that are not implemented
// do nothing, since the fields that turn them on are refused.
func readSamplers(b *body, sampling *llm.Sampling) {
	if !b.has("samplers") {
		return
	}
	listed := readChain(b)
	applied, exact := listed.Apply(chain.Settings(*sampling))
	*sampling = llm.Sampling(applied)
	if listed.Has(chain.Infill) {
		b.fail("samplers", "has infill, which is not supported")
	} else if !exact {
		b.fail("samplers", "must list each sampler once, in the order %s", chain.Orders)
	}
}

// readChain reads a string of letters, or a list of names. Like llama-server, it skips unknown names.
func readChain(b *body) chain.Chain {
	var letters chain.Chain
	if isString := b.is("samplers", &letters); isString {
		return letters
	}
	var names []string
	b.read("samplers", &names, "a list of names or a string of letters")
	var list strings.Builder
	for _, name := range names {
		list.WriteString(string(chain.Named(name)))
	}
	return chain.Chain(list.String())
}
