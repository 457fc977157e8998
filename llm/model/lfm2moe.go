package model

// lfm2MoEDefaults are transformers', where they differ from LFM2's.
var lfm2MoEDefaults = map[string]float64{
	"hidden_size": 2048, "intermediate_size": 7168, "moe_intermediate_size": 1792,
	"num_experts": 32, "num_experts_per_tok": 4,
}

// loadLFM2MoE loads LFM2 with experts in all but its first layers.
func loadLFM2MoE(l *loader) network {
	l.SetDefaults(lfm2MoEDefaults)
	denseLayers := l.Count("num_dense_layers", 2)
	return loadLFM2With(l, func(layer int, at string, hidden int) feedForward {
		if layer < denseLayers {
			return l.mlp(at, lfm2MLP, hidden, l.Size("intermediate_size", 0))
		}
		r := l.router(at+"gate", hidden, false, "num_experts", "num_experts_per_tok")
		r.sigmoid, r.scale = true, l.Positive("routed_scaling_factor", 1)
		r.renormalize, r.epsilon = l.flag("norm_topk_prob", true), 1e-6
		if l.flag("use_expert_bias", true) {
			r.biases = l.vector(at+"expert_bias", r.count)
		}
		return l.expertsAt(at+"experts.", r, lfm2MLP, hidden, l.Size("moe_intermediate_size", 0))
	})
}
