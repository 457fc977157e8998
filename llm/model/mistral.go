package model

// mistralDefaults are transformers'.
var mistralDefaults = map[string]float64{
	"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
	"num_attention_heads": 32, "num_key_value_heads": 8,
}

// loadMistral loads Llama with an optional window, which is for all layers unless layer_types says otherwise.
func loadMistral(l *loader) network {
	l.SetDefaults(mistralDefaults)
	size := l.SizeOrNull("sliding_window", 4096)
	return llamaVariant{
		windows: func(l *loader) windows { return l.windows(size, everyLayer) }, context: 131072,
	}.load(l)
}
