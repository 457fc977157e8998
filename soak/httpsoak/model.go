package httpsoak

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/quire/quire/internal/safetensors"
)

// The shape of the tiny Llama.
const (
	tinyVocabulary = 2048
	tinyLayers     = 2
	tinyHeads      = 2
	tinyHidden     = 32
	tinyInner      = 64
)

const (
	letters      = "abcdefghijklmnopqrstuvwxyz"
	chatTemplate = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
		"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

// writeModel writes the tiny Llama as a Hugging Face folder.
func writeModel(dir string, weights map[string]safetensors.Tensor) error {
	return writeFolder(dir, map[string]object{
		"config.json": {
			"model_type": "llama", "vocab_size": tinyVocabulary, "max_position_embeddings": maxContext,
			"num_hidden_layers": tinyLayers, "num_attention_heads": tinyHeads, "num_key_value_heads": tinyHeads,
			"hidden_size": tinyHidden, "intermediate_size": tinyInner, "eos_token_id": 2,
		},
		"tokenizer.json":        tinyTokenizer(),
		"tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": chatTemplate},
	}, weights)
}

// writeFolder writes a model's JSON files, by name, and its weights.
func writeFolder(dir string, files map[string]object, weights map[string]safetensors.Tensor) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		text, err := json.Marshal(content)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return err
		}
	}
	return safetensors.WriteFile(filepath.Join(dir, "model.safetensors"), weights)
}

// tinyTokenizer returns a BPE tokenizer with byte fallback. Like Llama 2's it has no pre-tokenizer, so a
// whole message is one word, which is the slowest kind to encode.
func tinyTokenizer() object {
	ids := map[string]int{}
	add := func(piece string) { ids[piece] = len(ids) }
	var special []object
	for id, piece := range []string{"<unk>", "<|im_start|>", "<|im_end|>"} {
		add(piece)
		special = append(special, object{"id": id, "content": piece, "special": true, "normalized": false})
	}
	for b := range 256 {
		add(fmt.Sprintf("<0x%02X>", b))
	}
	var pieces []string
	for _, letter := range "▁" + letters {
		add(string(letter))
		pieces = append(pieces, string(letter))
	}
	var merges [][2]string
	for i := 0; len(ids) < tinyVocabulary; i++ {
		head, tail := pieces[i/len(letters)], string(letters[i%len(letters)])
		add(head + tail)
		pieces = append(pieces, head+tail)
		merges = append(merges, [2]string{head, tail})
	}

	replace := func(from, to string) object {
		return object{"type": "Replace", "pattern": object{"String": from}, "content": to}
	}
	decoders := []object{replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}}
	return object{
		"added_tokens": special, "normalizer": replace(" ", "▁"),
		"model":   object{"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": true, "unk_token": "<unk>"},
		"decoder": object{"type": "Sequence", "decoders": decoders},
	}
}

// randomWeights makes the same tensors for the same calls.
type randomWeights struct {
	random  *rand.Rand
	tensors map[string]safetensors.Tensor
}

func newRandomWeights() *randomWeights {
	return &randomWeights{rand.New(rand.NewPCG(0, 0)), map[string]safetensors.Tensor{}}
}

func (w *randomWeights) add(name string, shape ...int) {
	count := 1
	for _, n := range shape {
		count *= n
	}
	var data []byte
	for range count {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(w.random.NormFloat64()/3)))
	}
	w.tensors[name] = safetensors.Tensor{Dtype: "F32", Shape: shape, Data: data}
}

// addLayer adds a layer's weights and its bias.
func (w *randomWeights) addLayer(name string, shape ...int) {
	w.add(name+".weight", shape...)
	w.add(name+".bias", shape[0])
}

// tinyWeights returns those of the tiny Llama.
func tinyWeights() map[string]safetensors.Tensor {
	w := newRandomWeights()
	add := func(name string, shape ...int) { w.add(name+".weight", shape...) }
	add("model.embed_tokens", tinyVocabulary, tinyHidden)
	for i := range tinyLayers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm", tinyHidden)
		for _, name := range []string{"q", "k", "v", "o"} {
			add(layer+"self_attn."+name+"_proj", tinyHidden, tinyHidden)
		}
		add(layer+"post_attention_layernorm", tinyHidden)
		add(layer+"mlp.gate_proj", tinyInner, tinyHidden)
		add(layer+"mlp.up_proj", tinyInner, tinyHidden)
		add(layer+"mlp.down_proj", tinyHidden, tinyInner)
	}
	add("model.norm", tinyHidden)
	add("lm_head", tinyVocabulary, tinyHidden)
	return w.tensors
}
