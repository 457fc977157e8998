package source

import "github.com/quire/quire/llm/internal/settings"

// The converter writes Mistral as Llama, and drops its window. Only Mistral 7B v0.1 and its fine-tunes have one.

const firstMistralWindow = 4096

// isFirstMistral recognizes Mistral 7B v0.1 by its shape and its RoPE. Later versions, and fine-tunes for a longer
// context, have another base or a scaling. Llama 3 8B has that shape too, with another base and vocabulary.
func (t *translation) isFirstMistral() bool {
	const published, room = 32000, 256 // tokens; fine-tunes add a few
	vocabulary := t.Count("vocab_size", 0)
	hasShape := t.layerCount == 32 && t.hidden == 4096 && t.heads == heads{query: 32, kv: 8, size: 128} &&
		t.Count("intermediate_size", 0) == 14336 && published <= vocabulary && vocabulary <= published+room
	scaled := t.ropeScaling != nil && t.ropeScaling["factor"] != 1.0 || t.file.config.RoPEDivisors != ""
	return hasShape && settings.Get(t.Object, "rope_theta", 0.0) == 10000 && !scaled
}

// mistralWindow makes a Mistral of a file that has a window. One that may have lost its window is
// kept to the context in which that makes no difference.
func (t *translation) mistralWindow() {
	switch size := settings.Get(t.header, windowKey, 0); {
	case size != 0 && size < t.context:
		t.file.config.ModelType = "mistral"
		t.Set("sliding_window", size, windowKey)
	case !t.header.Has(windowKey) && t.isFirstMistral():
		t.file.config.MaxContext = firstMistralWindow
	}
}
