package server

import (
	"encoding/json"
	"slices"

	"github.com/quire/quire/llm"
)

// nameOf returns the alias under which a request gives a field, or the first alias if the field is absent.
// Two aliases with different values are an error.
func (b *body) nameOf(names ...string) string {
	first := slices.IndexFunc(names, b.has)
	if first < 0 {
		return names[0]
	}
	name := names[first]
	if b.spelled != nil {
		b.spelled[names[0]] = name
	}
	for _, other := range names[first+1:] {
		if b.has(other) && !sameJSON(b.fields[name], b.fields[other]) {
			b.fail(other, "is another name for %s, but has a different value", name)
		}
	}
	return name
}

// readProbs reads llama-server's n_probs. Above 0 it is an alias of field, the number of top logprobs.
func readProbs(b *body, r *llm.Request, field string, most int) {
	var alternatives int
	b.count("n_probs", &alternatives, 0, most)
	if alternatives > 0 {
		b.nameOf(field, "n_probs")
		if oneOf(`false`).contain(b, "logprobs") {
			b.fail("n_probs", "asks for log-probabilities, but logprobs is false")
		}
		r.LogProbs = true
		r.TopLogProbs = alternatives
	}
	if r.LogProbs {
		b.refuse(unsupportedWithLogProbs)
	}
}

// contentAsPrompt rewrites llama-server's form of /tokenize, whose text is in content and has no BOS by default.
func contentAsPrompt(b *body) {
	if b.nameOf("prompt", "content") != "content" {
		return
	}
	b.read("content", new(string), "a string")
	b.fields["prompt"] = b.fields["content"]
	if !b.has("add_special_tokens") && !b.has("add_special") {
		b.fields["add_special"] = json.RawMessage(`false`)
	}
}
