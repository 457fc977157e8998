package source

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// ggufStems maps what transformers calls a tensor to what GGUF does, without the
// layer's number before it and ".weight" or ".bias" after it. The names of experts begin at "experts.",
// and an expert's number is written as *.
var ggufStems = map[string]string{
	"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output", ClassifierLayer: "cls.output",

	// Llama and its descendants
	"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v",
	"self_attn.o_proj": "attn_output", "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",

	// Gemma
	"pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",

	// Gemma 4
	"embed_tokens_per_layer": "per_layer_token_embd", "per_layer_model_projection": "per_layer_model_proj",
	"per_layer_projection_norm": "per_layer_proj_norm", "per_layer_input_gate": "inp_gate",
	"per_layer_projection": "proj", "post_per_layer_input_norm": "post_norm",
	"pre_feedforward_layernorm_2": "pre_ffw_norm_2", "post_feedforward_layernorm_1": "post_ffw_norm_1",
	"post_feedforward_layernorm_2": "post_ffw_norm_2", "layer_scalar": "layer_output_scale.weight",

	// gpt-oss
	"self_attn.sinks": "attn_sinks.weight",

	// GPT-2
	"wte": "token_embd", "wpe": "position_embd", "ln_1": "attn_norm", "ln_2": "ffn_norm", "ln_f": "output_norm",
	"attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",

	// LFM2
	"embedding_norm": "token_embd_norm", "operator_norm": "attn_norm", "self_attn.out_proj": "attn_output",
	"self_attn.q_layernorm": "attn_q_norm", "self_attn.k_layernorm": "attn_k_norm",
	"conv.in_proj": "shortconv.in_proj", "conv.conv": "shortconv.conv", "conv.out_proj": "shortconv.out_proj",
	"feed_forward.w1": "ffn_gate", "feed_forward.w3": "ffn_up", "feed_forward.w2": "ffn_down",

	// Gated DeltaNet
	"linear_attn.in_proj_qkvz": "ssm_in", "linear_attn.in_proj_qkv": "attn_qkv", "linear_attn.in_proj_z": "attn_gate",
	"linear_attn.in_proj_ba": "ssm_ba", "linear_attn.in_proj_b": "ssm_beta", "linear_attn.in_proj_a": "ssm_alpha",
	"linear_attn.conv1d": "ssm_conv1d", "linear_attn.A_log": "ssm_a", "linear_attn.dt_bias": "ssm_dt.bias",
	"linear_attn.norm": "ssm_norm", "linear_attn.out_proj": "ssm_out",

	// Mamba-2
	"mamba.in_proj": "ssm_in", "mamba.conv1d": "ssm_conv1d", "mamba.A_log": "ssm_a", "mamba.D": "ssm_d",
	"mamba.dt_bias": "ssm_dt.bias", "mamba.norm": "ssm_norm", "mamba.out_proj": "ssm_out",

	// Latent attention
	"self_attn.q_a_proj": "attn_q_a", "self_attn.q_a_layernorm": "attn_q_a_norm", "self_attn.q_b_proj": "attn_q_b",
	"self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa", "self_attn.kv_a_layernorm": "attn_kv_a_norm",
	"self_attn.kv_b_proj": "attn_kv_b", "self_attn.k_b_proj": "attn_k_b", "self_attn.v_b_proj": "attn_v_b",

	// Routers
	"mlp.gate": "ffn_gate_inp", "mlp.router": "ffn_gate_inp", "feed_forward.gate": "ffn_gate_inp",
	"block_sparse_moe.router": "ffn_gate_inp", "router.proj": "ffn_gate_inp",
	"router.scale": "ffn_gate_inp.scale", "router.per_expert_scale": "ffn_down_exps.scale",
	"mlp.gate.e_score_correction_bias": "exp_probs_b.bias", "feed_forward.expert_bias": "exp_probs_b.bias",

	// Shared experts
	"mlp.shared_expert_gate": "ffn_gate_inp_shexp", "mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp",
	"mlp.shared_experts.gate_proj": "ffn_gate_shexp", "mlp.shared_experts.up_proj": "ffn_up_shexp",
	"mlp.shared_experts.down_proj": "ffn_down_shexp",
	"shared_mlp.input_linear":      "ffn_gate_up_shexp", "shared_mlp.output_linear": "ffn_down_shexp",

	// Stacks of experts: by the names of one expert's tensors, then by those of transformers 5's stacks
	"experts.*.gate_proj": "ffn_gate_exps", "experts.*.up_proj": "ffn_up_exps", "experts.*.down_proj": "ffn_down_exps",
	"experts.*.w1": "ffn_gate_exps", "experts.*.w3": "ffn_up_exps", "experts.*.w2": "ffn_down_exps",
	"experts.gate_up_proj": "ffn_gate_up_exps.weight", "experts.down_proj": "ffn_down_exps.weight",
}

// ggufName is a tensor's name in three parts, such as "blk.0.", "attn_q" and ".bias".
type ggufName struct{ block, stem, suffix string }

func (n ggufName) String() string { return n.block + n.stem + n.suffix }

func (n ggufName) withStem(stem string) ggufName { return ggufName{n.block, stem, n.suffix} }

// layerLists are the names that come before a layer's number.
var layerLists = []string{"layers", "h", "encoder.layer"}

// noExpert stands for the number of an expert in a name that has none.
const noExpert = -1

// storedName translates one of transformers' names. For an expert's tensor, such as
// "layers.0.mlp.experts.7.up_proj.weight", it returns the name of the stack and the expert's number.
func (a *ggufArchitecture) storedName(name string) (n ggufName, expert int) {
	if before, layer, after, found := cutNumber(name); found && slices.Contains(layerLists, before) {
		n.block = "blk." + strconv.Itoa(layer) + "."
		name = after
	}
	if _, after, found := strings.Cut(name, ".experts."); found {
		name = "experts." + after
	}
	expert = noExpert
	if before, number, after, found := cutNumber(name); found && before == "experts" {
		expert = number
		name = before + ".*." + after
	}
	for _, suffix := range []string{".weight", ".bias"} {
		if stem, ok := strings.CutSuffix(name, suffix); ok {
			name, n.suffix = stem, suffix
		}
	}
	n.stem = cmp.Or(a.stems[name], ggufStems[name], name)
	return n, expert
}

// cutNumber cuts a name around its first component that is a number, and drops the dots beside that.
func cutNumber(name string) (before string, number int, after string, found bool) {
	for i := 1; i < len(name); i++ {
		if name[i-1] == '.' && '0' <= name[i] && name[i] <= '9' {
			digits, after, _ := strings.Cut(name[i:], ".")
			number, err := strconv.Atoi(digits)
			return name[:i-1], number, after, err == nil
		}
	}
	return "", 0, "", false
}
