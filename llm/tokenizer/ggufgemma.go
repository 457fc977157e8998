package tokenizer

import (
	"math"
	"slices"
)

// gemma4Markers are special in tokenizer.json. llama.cpp's converter unmarks them, so that replies show them.
var gemma4Markers = []string{
	"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>",
}

// defineGemma4 describes a tokenizer of the model "gemma4": SentencePiece's spelling, but with its merges listed.
func defineGemma4(k *ggufKeys, v *ggufVocabulary) (*definition, frame) {
	for _, marker := range gemma4Markers {
		if id, ok := v.ids[marker]; ok {
			v.types[id] = controlToken
		}
	}
	def := &definition{
		model:      v.pieceModel(readGGUFMerges(k)),
		normalizer: bpeNormalizer(k, false, replacing(" ", spaceMark)),
		decoder:    unmarkingDecoder(),
	}
	// The model needs BOS, although early files say not to add it.
	return def, frame{single: slices.Concat(v.slotOf(k, "bos"), bareFrame.single, v.framing(k, "eos", false))}
}

// isOllamaGemma recognizes a Gemma 2 or 3 from Ollama's converter, which does not say that no space is prepended.
func isOllamaGemma(k *ggufKeys) bool {
	_, says := k.metadata[ggufPrefix+"add_space_prefix"]
	return !says && listed(k.architecture(), "gemma2 gemma3")
}

// restoreUserDefined finds the added tokens, such as "\n\n" and "<table>", to which Ollama's converter gives the
// normal type. SentencePiece scores them 0, and the pieces that it learned -0 and less.
func (v *ggufVocabulary) restoreUserDefined(k *ggufKeys) {
	scores := ggufKey[[]float64](k, "scores", nil)
	if len(scores) != len(v.tokens) || slices.Min(scores) == slices.Max(scores) {
		return
	}
	for id, score := range scores {
		if v.types[id] == normalToken && score == 0 && !math.Signbit(score) {
			v.types[id] = userDefinedToken
		}
	}
}
