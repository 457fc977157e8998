package model

import (
	"slices"

	"github.com/quire/quire/llm/internal/settings"
)

// qwen3MoEDefaults are transformers'.
var qwen3MoEDefaults = map[string]float64{
	"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
	"num_attention_heads": 32, "num_key_value_heads": 4, "decoder_sparse_step": 1,
	"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
}

// loadQwen3MoE loads Qwen3 with experts. A window, if it has one, is for all layers.
func loadQwen3MoE(l *loader) network {
	l.SetDefaults(qwen3MoEDefaults)
	hasExperts := qwenSparseLayers(l)
	bias := l.flag("attention_bias", false)
	return llamaVariant{
		qkvBias: bias, outputBias: bias, headNorms: true, context: 32768,
		windows: func(l *loader) windows { return l.windows(qwenWindowSize(l), everyLayer) },
		experts: func(layer int, at string, hidden int) *experts {
			if !hasExperts(layer) {
				return nil
			}
			return l.qwenExperts(at, hidden, l.flag("norm_topk_prob", false))
		},
	}.load(l)
}

// qwenSparseLayers tells which layers have experts.
func qwenSparseLayers(l *loader) func(layer int) bool {
	dense := settings.Get[[]int](l.Object, "mlp_only_layers", nil)
	period := l.Size("decoder_sparse_step", 0)
	sparse := l.Count(qwenExpertsKey(l), 0) > 0
	return func(layer int) bool { return sparse && (layer+1)%period == 0 && !slices.Contains(dense, layer) }
}

// qwenExpertsKey returns the key of the number of experts, which transformers 5 renames when it saves.
func qwenExpertsKey(l *loader) string { return l.Spelling("num_local_experts", "num_experts") }

func (l *loader) qwenExperts(at string, hidden int, renormalize bool) *experts {
	r := l.router(at+"gate", hidden, false, qwenExpertsKey(l), "num_experts_per_tok")
	r.renormalize = renormalize
	return l.expertsAt(at+"experts.", r, swiGLU, hidden, l.Size("moe_intermediate_size", 0))
}
