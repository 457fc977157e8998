package server

import (
	"cmp"
	"math"
	"slices"
)

const (
	number  = "a number"
	integer = "a whole number"
)

const maxNameBytes = 4096 // Every chunk of a stream repeats the name.

// readOptions reads the fields that all routes for answers share. They differ in the
// default of max_tokens and in its minimum, which are maxTokens and least.
func (s *modelServer) readOptions(x *exchange, b *body, maxTokens, least int) *generation {
	g := &generation{usageAt: withLastChoice}
	g.withIDs = b.flag("return_token_ids")
	g.streams = b.flag("stream")
	g.name = s.readModelName(b, s.model.Name)
	options := b.object("stream_options")
	g.usageInEveryChunk = options.flag("continuous_usage_stats")
	if options.flag("include_usage") {
		g.usageAt = inOwnChunk
	} else if options.has("include_usage") {
		g.usageAt = nowhere
	}

	g.options = readScope(x, b)
	r := &g.options
	r.MaxTokens = maxTokens
	r.Samples = 1
	r.Sampling = s.readSampling(b)
	readLength(b, g, least)
	for _, ceiling := range []int{s.options.MaxTokens, s.model.MaxTokens} { // The model may be another node's.
		if ceiling > 0 {
			r.MaxTokens = min(cmp.Or(r.MaxTokens, ceiling), ceiling)
		}
	}
	b.count(b.nameOf("n", "n_cmpl"), &r.Samples, 1, s.model.MaxSequences)
	b.only("best_of", float64(r.Samples))
	r.Seed = readSeed(b)
	r.Stop = make([]string, 1)
	if stop := b.nameOf("stop", "stop_sequences"); !b.is(stop, &r.Stop[0]) {
		b.read(stop, &r.Stop, "a string or a list of strings")
	}
	r.Stop = slices.DeleteFunc(r.Stop, func(stop string) bool { return stop == "" })
	b.read("stop_token_ids", (*tokenIDs)(&r.StopTokens), "a list of token ids")
	r.IgnoreEOS = b.flag("ignore_eos")
	r.LogitBias = s.readBias(b)
	readConstraint(b, r)
	b.refuse(unsupportedInAnswer)
	if s.model.ContextShift {
		b.refuse(unsupportedWithShift)
	}
	return g
}

// readModelName returns the name for a reply: the request's, or else the model's own. In a cluster it is always
// the model's own, as the request's may be that of a model that has yet to join.
func (s *Server) readModelName(b *body, own string) string {
	name := own
	b.read("model", &name, "a string")
	if len(name) > maxNameBytes {
		b.fail("model", "has %d bytes, but at most %d are allowed", len(name), maxNameBytes)
	}
	if s.inCluster() {
		return own
	}
	return name
}

// readLength reads the most tokens that an answer may have. -1 asks for no limit.
func readLength(b *body, g *generation, least int) {
	field := b.nameOf("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
	if oneOf(`-1`).contain(b, field) {
		g.options.MaxTokens = 0
	} else if b.has(field) {
		b.count(field, &g.options.MaxTokens, least, math.MaxInt)
		g.promptOnly = g.options.MaxTokens == 0
	}
}

// readSeed returns nil for a random seed. llama.cpp keeps -1 in 32 unsigned bits, so its clients send either form.
func readSeed(b *body) (seed *uint64) {
	if oneOf(`-1`, `4294967295`).contain(b, "seed") {
		return nil
	}
	var signed int64
	if fits := b.is("seed", &signed); fits {
		return new(uint64(signed))
	}
	b.read("seed", &seed, integer)
	return seed
}
