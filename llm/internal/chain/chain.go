// Package chain turns a list of llama.cpp's samplers into sampling settings.
package chain

import (
	"cmp"
	"math"
	"strings"
)

// Settings has the fields of llm.Sampling, so that each converts to the other.
type Settings struct {
	RepetitionPenalty, PresencePenalty, FrequencyPenalty float64
	PenaltyWindow                                        int

	Temperature     float64
	TopK            int
	TopP, MinP      float64
	TemperatureLast bool
}

// Chain lists samplers in the order that they run, by llama.cpp's letters.
type Chain string

// The samplers that callers or settings refer to.
const (
	Penalties   Chain = "e"
	Temperature Chain = "t"
	TopK        Chain = "k"
	TopP        Chain = "p"
	MinP        Chain = "m"
	XTC         Chain = "x"
	Infill      Chain = "i" // the one sampler that listing alone turns on
)

// Orders says which chains can be followed, for messages.
const Orders = "penalties, top_k, top_p, min_p, with temperature before top_p or after min_p"

var byName = map[string]Chain{
	"penalties": Penalties, "temperature": Temperature, "temp": Temperature, "topk": TopK, "topp": TopP,
	"nucleus": TopP, "minp": MinP, "xtc": XTC, "infill": Infill,
	"dry": "d", "topnsigma": "s", "typp": "y", "typ": "y", "adaptivep": "a",
}

var separators = strings.NewReplacer("_", "", "-", "")

// Named returns the sampler with a name, or an empty chain if there is none.
func Named(name string) Chain {
	return byName[separators.Replace(strings.ToLower(strings.TrimSpace(name)))]
}

// Has reports whether the chain lists a sampler.
func (c Chain) Has(sampler Chain) bool { return strings.Contains(string(c), string(sampler)) }

// Apply turns off the samplers that the chain leaves out, and sets TemperatureLast. It reports
// whether the result gives the chain's probabilities. Samplers without settings are passed over.
func (c Chain) Apply(s Settings) (_ Settings, exact bool) {
	if !c.Has(Penalties) {
		s.RepetitionPenalty, s.PresencePenalty, s.FrequencyPenalty = 0, 0, 0
	}
	if !c.Has(Temperature) {
		s.Temperature = 1
	}
	if !c.Has(TopK) {
		s.TopK = 0
	}
	if !c.Has(TopP) {
		s.TopP = 0
	}
	if !c.Has(MinP) {
		s.MinP = 0
	}

	// Samplers that are off decide the temperature's position unless active ones do, since a flag or a request
	// may turn them on later.
	active := c.active(s)
	s.TemperatureLast = c.filtersBeforeTemperature()
	if active.Has(Temperature) && (active.Has(TopP) || active.Has(MinP)) {
		s.TemperatureLast = active.filtersBeforeTemperature()
	}
	return s, active.penaltiesFit(s) && (s.greedy() || active.filtersFit(s))
}

// additive reports whether a penalty subtracts from logits.
func (s Settings) additive() bool { return s.PresencePenalty != 0 || s.FrequencyPenalty != 0 }

// greedy reports whether only the likeliest token is kept.
func (s Settings) greedy() bool {
	return s.Temperature == 0 || s.TopK == 1 || s.TopP == math.SmallestNonzeroFloat32
}

// active returns the samplers of the chain that the settings turn on.
func (c Chain) active(s Settings) Chain {
	on := map[Chain]bool{
		Penalties:   cmp.Or(s.RepetitionPenalty, 1) != 1 || s.additive(),
		Temperature: s.Temperature != 1,
		TopK:        s.TopK > 0,
		TopP:        cmp.Or(s.TopP, 1) != 1,
		MinP:        s.MinP > 0,
	}
	return Chain(strings.Map(func(letter rune) rune {
		if on[Chain(letter)] {
			return letter
		}
		return -1
	}, string(c)))
}

// filtersBeforeTemperature leaves top-k aside, which keeps the same tokens at any temperature.
func (c Chain) filtersBeforeTemperature() bool {
	return c.precedes(TopP, Temperature) || c.precedes(MinP, Temperature)
}

// penaltiesFit reports whether penalizing once, before all else, has the chain's effect.
func (c Chain) penaltiesFit(s Settings) bool {
	// A temperature above 0 and the repetition penalty both scale logits, in either order.
	if c.precedes(Temperature, Penalties) && (s.additive() || s.Temperature == 0) {
		return false
	}
	return !c.repeats(Penalties) &&
		!c.precedes(TopK, Penalties) && !c.precedes(TopP, Penalties) && !c.precedes(MinP, Penalties)
}

// filtersFit reports whether the settings' order of temperature and filters has the chain's effect.
func (c Chain) filtersFit(s Settings) bool {
	if s.TemperatureLast && (c.precedes(Temperature, TopP) || c.precedes(Temperature, MinP)) {
		return false
	}
	// Top-p depends on what the other filters have left. Those two can run in either order.
	return !c.repeats(Temperature) && !c.repeats(TopP) && !c.precedes(MinP, TopP) && !c.startsBefore(TopP, TopK)
}

// precedes reports whether any run of one sampler comes before any run of another.
func (c Chain) precedes(a, b Chain) bool {
	_, after, _ := strings.Cut(string(c), string(a))
	return Chain(after).Has(b)
}

// startsBefore reports whether both samplers run, and a's first run comes before b's.
func (c Chain) startsBefore(a, b Chain) bool {
	before, _, found := strings.Cut(string(c), string(b))
	return found && Chain(before).Has(a)
}

func (c Chain) repeats(sampler Chain) bool { return c.precedes(sampler, sampler) }
