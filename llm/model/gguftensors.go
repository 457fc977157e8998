package model

import (
	"regexp"
	"strings"

	"github.com/quire/quire/llm/internal/weights"
)

// ggufStems maps what transformers calls a tensor to what GGUF does, without the
// layer's number before it and ".weight" or ".bias" after it.
var ggufStems = map[string]string{
	"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output",

	// Llama and its descendants
	"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.o_proj": "attn_output",
	"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",

	// Gemma 3
	"pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",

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

	// Experts
	"mlp.gate": "ffn_gate_inp", "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
	"mlp.shared_expert.gate_proj": "ffn_gate_shexp", "mlp.shared_expert.up_proj": "ffn_up_shexp",
	"mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.experts.gate_proj":       "ffn_gate_exps.weight", "mlp.experts.up_proj": "ffn_up_exps.weight",
	"mlp.experts.gate_up_proj": "ffn_gate_up_exps.weight", "mlp.experts.down_proj": "ffn_down_exps.weight",
}

// ggufTensors finds tensors in a GGUF file by the names that architectures ask for,
// and undoes what the converter did to their rows.
type ggufTensors struct {
	stems   map[string]string
	fusions map[string]fusion // by the stem of a part
	// pairedRows is the size of a head, if the rows of queries and keys that RoPE
	// turns together are neighbours, not half a head apart.
	pairedRows int
	// tiledHeads says that value heads take turns among the key heads. That cannot
	// be undone, since it reorders the columns of a matrix that may be quantized.
	tiledHeads bool
}

// fusion is a tensor that some files have in place of its parts, one after another.
type fusion struct {
	stem string
	rows []int // of each part
	part int
}

func (g *ggufTensors) fuse(stem string, parts []string, rows ...int) {
	if g.fusions == nil {
		g.fusions = map[string]fusion{}
	}
	for i, part := range parts {
		g.fusions[part] = fusion{stem, rows, i}
	}
}

// ggufName is a tensor's name in three parts, such as "blk.0.", "attn_q" and ".bias".
type ggufName struct{ block, stem, suffix string }

func (n ggufName) String() string { return n.block + n.stem + n.suffix }

var layerPrefix = regexp.MustCompile(`^(?:layers|h)(\.\d+\.)`)

func (g *ggufTensors) translate(name string) (n ggufName) {
	if match := layerPrefix.FindStringSubmatch(name); match != nil {
		n.block, name = "blk"+match[1], name[len(match[0]):]
	}
	for _, suffix := range []string{".weight", ".bias"} {
		if stem, ok := strings.CutSuffix(name, suffix); ok {
			name, n.suffix = stem, suffix
		}
	}
	if n.stem = g.stems[name]; n.stem == "" {
		n.stem = name
	}
	return n
}

// find returns the name of the tensor in the file, and how it is fused if it is.
func (g *ggufTensors) find(c *weights.Checkpoint, n ggufName) (string, *fusion) {
	if f, ok := g.fusions[n.stem]; ok && !c.Has(n.String()) {
		if whole := (ggufName{n.block, f.stem, n.suffix}).String(); c.Has(whole) {
			return whole, &f
		}
	}
	return n.String(), nil
}

func (g *ggufTensors) has(c *weights.Checkpoint, name string) bool {
	stored, _ := g.find(c, g.translate(name))
	return c.Has(stored)
}

func (g *ggufTensors) tensor(c *weights.Checkpoint, name string, shape ...int) (t weights.Tensor, err error) {
	n := g.translate(name)
	if stored, f := g.find(c, n); f == nil {
		t, err = c.Tensor(stored, shape...)
	} else {
		t, err = f.take(c, stored, shape[1:])
	}
	if err == nil && g.pairedRows > 0 && (n.stem == "attn_q" || n.stem == "attn_k") {
		return t.Deinterleave(g.pairedRows)
	}
	return t, err
}

func (f *fusion) take(c *weights.Checkpoint, name string, rowShape []int) (weights.Tensor, error) {
	total := 0
	for _, rows := range f.rows {
		total += rows
	}
	whole, err := c.Tensor(name, append([]int{total}, rowShape...)...)
	if err != nil {
		return weights.Tensor{}, err
	}
	parts, err := whole.Split(1, f.rows...)
	if err != nil {
		return weights.Tensor{}, err
	}
	return parts[f.part], nil
}
