package source

import (
	"fmt"
	"slices"
)

// ollamaArchitectures has what else to translate, by Ollama's general.architecture. Its files of
// the other architectures are llama.cpp's, or do not differ from those.
var ollamaArchitectures = map[string]func(*ollamaFile) error{
	"bert":      (*ollamaFile).bert,
	"deepseek2": (*ollamaFile).emptyScaling,
	"gemma3":    (*ollamaFile).gemma3,
	"gemma4":    (*ollamaFile).gemma4,
	"gptoss":    (*ollamaFile).gptOSS,
	"lfm2":      (*ollamaFile).lfm2,
	"lfm2moe":   (*ollamaFile).lfm2,
	"llama":     (*ollamaFile).llama,
	"mistral3":  (*ollamaFile).mistral3,
	"qwen35":    (*ollamaFile).qwenHybrid,
	"qwen35moe": (*ollamaFile).qwenHybrid,
	"qwen3next": (*ollamaFile).qwenHybrid,
}

func (f *ollamaFile) bert() error {
	f.take("normalize_embeddings") // A GGUF file's vectors always are, as are those of Ollama's /api/embed.
	return nil
}

func (f *ollamaFile) llama() error {
	unnamed := f.original["general.name"] == nil && f.original["general.type"] == nil // llama.cpp writes both.
	if unnamed && f.Has("blk.0.attn_q.bias") {
		return fmt.Errorf("%s has no general.name, like a file from Ollama's converter, which leaves the biases of "+
			"Llama's queries and keys in the wrong order: run the model from its folder", f.path)
	}
	// Where the heads have a size of their own, RoPE's is still written as the width over their number.
	if size := f.take("attention.head_dim"); size != nil {
		f.set("rope.dimension_count", size)
	}
	return nil
}

// gemma3 supplies what Ollama's engine assumed, where llama.cpp would assume otherwise.
func (f *ollamaFile) gemma3() error {
	const epsilonKey = "attention.layer_norm_rms_epsilon"
	if !f.had("rope.local.freq_base") && !f.had("vision.block_count") && f.had(epsilonKey) {
		return nil
	}
	f.setDefault(epsilonKey, 1e-6)
	f.setDefault("rope.freq_base", 1e6)
	layers, _ := f.get("block_count").(int64)
	if layers == 34 || layers == 48 || layers == 62 { // 4B, 12B and 27B, whose scaling the converter drops
		f.setDefault("rope.scaling.type", "linear")
		f.setDefault("rope.scaling.factor", 8.0)
	}
	// Older converters gave text models Gemma 2's soft cap, which they do not have.
	if (f.had("rope.global.freq_base") || layers == 26) && f.get("final_logit_softcapping") == 30.0 {
		f.take("final_logit_softcapping")
	}
	return nil
}

func (f *ollamaFile) gemma4() error {
	f.renameInBlocks("ffn_gate_inp.per_expert_scale", "ffn_down_exps.scale")
	return nil
}

func (f *ollamaFile) lfm2() error {
	f.Rename("lm_head.weight", "output.weight")
	if f.Has("output_norm.weight") { // In such files the MLP's width is the one before rounding.
		f.Rename("output_norm.weight", "token_embd_norm.weight")
		f.setFromShape("feed_forward_length", "blk.0.ffn_down.weight")
	}
	return nil
}

func (f *ollamaFile) qwenHybrid() error {
	f.renameInBlocks("ssm_dt", "ssm_dt.bias")
	if f.architecture == "qwen35moe" && len(f.blocksWith("ssm_ba.weight")) > 0 {
		f.renameArchitecture("qwen3next") // The converter calls both by one name.
	}
	// The architecture implies the order of value heads. A key that contradicts it stays, and is refused.
	if f.get("ssm.v_head_reordered") == (f.architecture != "qwen3next") {
		f.take("ssm.v_head_reordered")
	}

	const key = "attention.head_count_kv" // by layer, with 0 for a DeltaNet
	counts, _ := f.get(key).([]int64)
	if len(counts) == 0 {
		return nil
	}
	most := slices.Max(counts)
	recurrent := make([]bool, len(counts))
	for layer, count := range counts {
		if count != 0 && count != most {
			return nil // The list is refused.
		}
		recurrent[layer] = count == 0
	}
	f.set(key, most)
	if slices.Contains(recurrent, true) {
		f.setDefault("attention.recurrent_layers", recurrent)
	}
	return nil
}

func (f *ollamaFile) gptOSS() error {
	f.renameArchitecture("gpt-oss")
	f.setDefault("rope.scaling.type", "yarn")
	f.setFromShape("expert_feed_forward_length", "blk.0.ffn_down_exps.weight")
	f.renameInBlocks("attn_sinks", "attn_sinks.weight")
	f.renameInBlocks("ffn_norm.weight", "post_attention_norm.weight")
	for _, suffix := range []string{".weight", ".bias"} {
		f.renameInBlocks("attn_out"+suffix, "attn_output"+suffix)
		for _, at := range f.blocksWith("ffn_gate_up_exps" + suffix) {
			err := f.Unzip(at+"ffn_gate_up_exps"+suffix, at+"ffn_gate_exps"+suffix, at+"ffn_up_exps"+suffix)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// mistral3 is Llama's architecture in Mistral Small 3. Ministral 3 also scales its queries, and stays unknown.
func (f *ollamaFile) mistral3() error {
	if f.get("rope.scaling_beta") == nil && f.get("attention.temperature_scale") == nil {
		f.renameArchitecture("llama")
		f.take("rope.dimension_count") // RoPE covers whole heads. Older converters wrote the width over the layers.
	}
	return f.emptyScaling()
}

// emptyScaling removes the empty values that stand for a RoPE without scaling.
func (f *ollamaFile) emptyScaling() error {
	kind := f.get("rope.scaling.type")
	if (kind == "" || kind == "default") && f.get("rope.scaling.factor") == 0.0 {
		f.removeKeys("rope.scaling.")
	}
	return nil
}
