package model

import "github.com/quire/quire/llm/internal/settings"

// loadQwen2 loads Llama with biases on queries, keys and values.
func loadQwen2(l *loader) network {
	return llamaVariant{qkvBias: true, windows: qwenWindows, context: 32768}.load(l)
}

func qwenWindows(l *loader) windows {
	fullLayers := settings.Get(l.Object, "max_window_layers", 28) // despite its name
	return l.windows(qwenWindowSize(l), func(layer int) bool { return layer >= fullLayers })
}

// qwenWindowSize returns 0 if there is no window.
func qwenWindowSize(l *loader) int {
	l.Only("dual_chunk_attention_config")
	if !l.flag("use_sliding_window", false) {
		return 0
	}
	return l.SizeOrNull("sliding_window", 4096)
}
