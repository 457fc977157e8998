package model

import "github.com/quire/quire/llm/internal/settings"

// loadQwen2 loads Llama with biases on queries, keys and values.
func loadQwen2(l *loader) network {
	return llamaVariant{qkvBias: true, windows: qwenWindows, context: 32768}.load(l)
}

func qwenWindows(l *loader) windows {
	l.Only("dual_chunk_attention_config")
	size := 0
	if l.flag("use_sliding_window", false) && !l.IsNull("sliding_window") {
		size = l.Size("sliding_window", 4096)
	}
	fullLayers := settings.Get(l.Object, "max_window_layers", 28) // despite its name
	return l.windows(size, func(layer int) bool { return layer >= fullLayers })
}
