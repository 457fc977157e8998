package model

import (
	"strings"

	"github.com/quire/quire/recurrent"
)

// These defaults are transformers'.
var (
	qwen35Defaults = map[string]float64{
		"vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
		"num_key_value_heads": 4,
	}
	qwen35MoEDefaults = map[string]float64{
		"vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2,
		"num_experts": 256, "num_experts_per_tok": 8,
	}
)

// loadMultimodalQwen35 loads the text model alone.
func loadMultimodalQwen35(l *loader) network {
	l.source.Ignore("model.visual.", "visual.")
	tied := l.flag("tie_word_embeddings", false)
	l.Object = l.Inner("text_config")
	l.Only("model_type", l.config.ModelType+"_text")
	l.Only("quantization_config")
	l.Only("is_causal", true)
	return loadQwen35Text(l, tied)
}

func loadQwen35(l *loader) network { return loadQwen35Text(l, false) }

// loadQwen35Text loads Qwen3-Next with experts in every layer or in none.
func loadQwen35Text(l *loader, tiedOutside bool) network {
	sparse := strings.Contains(l.config.ModelType, "moe")
	if sparse {
		l.SetDefaults(qwen35MoEDefaults)
	} else {
		l.SetDefaults(qwen35Defaults)
	}
	return qwenHybrid{
		deltaInput:  qwen35DeltaInput,
		hasExperts:  func(int) bool { return sparse },
		renormalize: true,
		tied:        tiedOutside || l.flag("tie_word_embeddings", false),
	}.load(l)
}

func qwen35DeltaInput(l *loader, at string, hidden int, rule recurrent.DeltaRule) projection {
	keys, values := rule.KeyHeads*rule.KeyDim, rule.ValueHeads*rule.ValueDim
	return project(
		l.linear(at+"in_proj_qkv", 2*keys+values, hidden, false),
		l.linear(at+"in_proj_z", values, hidden, false),
		l.linear(at+"in_proj_b", rule.ValueHeads, hidden, false),
		l.linear(at+"in_proj_a", rule.ValueHeads, hidden, false),
	)
}
