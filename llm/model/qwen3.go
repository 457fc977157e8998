package model

// loadQwen3 loads Llama with an RMS norm on each head's queries and keys.
func loadQwen3(l *loader) network {
	bias := l.flag("attention_bias", false)
	return llamaVariant{
		qkvBias: bias, outputBias: bias, headNorms: true, windows: qwenWindows, context: 32768, headSize: 128,
	}.load(l)
}
