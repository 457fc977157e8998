package model

// gemma3Defaults are transformers', beside gemmaDefaults. Published multimodal configs rely on them.
var gemma3Defaults = map[string]float64{
	"vocab_size": 262208, "max_position_embeddings": 131072, "sliding_window_pattern": 6,
}

// loadMultimodalGemma3 loads the text model alone.
func loadMultimodalGemma3(l *loader) network {
	l.source.Ignore("vision_tower.", "multi_modal_projector.", "model.vision_tower.", "model.multi_modal_projector.")
	tied := l.flag("tie_word_embeddings", true) // The outer model owns the output layer.
	l.Object = l.Inner("text_config")
	l.Only("model_type", "gemma3_text")
	l.Only("is_causal", true)
	l.Only("final_logit_softcapping") // Transformers applies it only to a text model that stands alone.
	return loadGemma3At(l, l.base("embed_tokens.weight", "language_model.model.", "model.language_model."), tied)
}

func loadGemma3(l *loader) network {
	return loadGemma3At(l, l.base("embed_tokens.weight", "model."), l.flag("tie_word_embeddings", true))
}

// loadGemma3At loads Gemma 2 with norms on queries and keys, and a RoPE of their own for the layers with a window.
func loadGemma3At(l *loader, base string, tied bool) network {
	l.SetDefaults(gemma3Defaults)
	l.Only("attn_logit_softcapping") // Transformers ignores it, and others do not.
	return gemmaVariant{
		base: base, tied: tied, headNorms: true, ropePerLayerType: true,
		windowPeriod: l.Size("sliding_window_pattern", 0), logitCap: l.softCap("final_logit_softcapping", 0),
	}.load(l)
}
