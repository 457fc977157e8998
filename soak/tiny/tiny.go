// Package tiny writes a Llama with random weights, for soaks and benchmarks that need a server and no download.
package tiny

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
	Context    = 8192
	Vocabulary = 2048
	layers     = 2
	Heads      = 2
	Hidden     = 32
	Inner      = 64
)

// Letters are those that its tokens are made of.
const Letters = "abcdefghijklmnopqrstuvwxyz"

// object is a JSON object.
type object = map[string]any

const (
	chatTemplate = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
		"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

// Write writes the tiny Llama as a Hugging Face folder.
func Write(dir string, weights map[string]safetensors.Tensor) error {
	return WriteFolder(dir, map[string]object{
		"config.json": {
			"model_type": "llama", "vocab_size": Vocabulary, "max_position_embeddings": Context,
			"num_hidden_layers": layers, "num_attention_heads": Heads, "num_key_value_heads": Heads,
			"hidden_size": Hidden, "intermediate_size": Inner, "eos_token_id": 2,
		},
		"tokenizer.json":        Tokenizer(),
		"tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": chatTemplate},
	}, weights)
}

// WriteFolder writes a model's JSON files, by name, and its weights.
func WriteFolder(dir string, files map[string]object, weights map[string]safetensors.Tensor) error {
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

// Tokenizer returns a BPE tokenizer with byte fallback. Like Llama 2's it has no pre-tokenizer, so a
// whole message is one word, which is the slowest kind to encode.
func Tokenizer() object {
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
	for _, letter := range "▁" + Letters {
		add(string(letter))
		pieces = append(pieces, string(letter))
	}
	var merges [][2]string
	for i := 0; len(ids) < Vocabulary; i++ {
		head, tail := pieces[i/len(Letters)], string(Letters[i%len(Letters)])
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

// RandomWeights makes the same tensors for the same calls.
type RandomWeights struct {
	random  *rand.Rand
	Tensors map[string]safetensors.Tensor
}

// NewRandomWeights returns weights without any tensor.
func NewRandomWeights() *RandomWeights {
	return &RandomWeights{rand.New(rand.NewPCG(0, 0)), map[string]safetensors.Tensor{}}
}

// Add adds a tensor.
func (w *RandomWeights) Add(name string, shape ...int) {
	count := 1
	for _, n := range shape {
		count *= n
	}
	var data []byte
	for range count {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(w.random.NormFloat64()/3)))
	}
	w.Tensors[name] = safetensors.Tensor{Dtype: "F32", Shape: shape, Data: data}
}

// AddLayer adds a layer's weights and its bias.
func (w *RandomWeights) AddLayer(name string, shape ...int) {
	w.Add(name+".weight", shape...)
	w.Add(name+".bias", shape[0])
}

// Weights returns those of the tiny Llama.
func Weights() map[string]safetensors.Tensor {
	w := NewRandomWeights()
	add := func(name string, shape ...int) { w.Add(name+".weight", shape...) }
	add("model.embed_tokens", Vocabulary, Hidden)
	for i := range layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm", Hidden)
		for _, name := range []string{"q", "k", "v", "o"} {
			add(layer+"self_attn."+name+"_proj", Hidden, Hidden)
		}
		add(layer+"post_attention_layernorm", Hidden)
		add(layer+"mlp.gate_proj", Inner, Hidden)
		add(layer+"mlp.up_proj", Inner, Hidden)
		add(layer+"mlp.down_proj", Hidden, Inner)
	}
	add("model.norm", Hidden)
	add("lm_head", Vocabulary, Hidden)
	return w.Tensors
}
