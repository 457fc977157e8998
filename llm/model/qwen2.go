package model

import (
	"slices"

	"github.com/quire/quire/llm/internal/settings"
)

// loadQwen2 loads Llama with biases on queries, keys and values.
func loadQwen2(l *loader) network {
	refuseQwenWindows(l)
	return llamaVariant{qkvBias: true, context: 32768}.load(l)
}

func refuseQwenWindows(l *loader) {
	l.Only("use_sliding_window", false)
	l.Only("dual_chunk_attention_config")
	kinds := settings.Get[[]string](l.Object, "layer_types", nil)
	if slices.ContainsFunc(kinds, func(kind string) bool { return kind != "full_attention" }) {
		l.Refuse("layer_types", "only full_attention is implemented")
	}
}
