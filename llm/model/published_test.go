package model_test

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/fixture"
)

// These tests give tiny checkpoints the forms in which the real ones are published.

func editTensors(t *testing.T, dir string, edit func(map[string]safetensors.Tensor)) {
	path := filepath.Join(dir, "model.safetensors")
	tensors, err := safetensors.ReadFile(path)
	require.NoError(t, err)
	edit(tensors)
	require.NoError(t, safetensors.WriteFile(path, tensors))
}

func TestUnifiedGemma4LoadsOnlyItsTextModel(t *testing.T) {
	var text set
	require.NoError(t, json.Unmarshal(testFile(t, "gemma4-dense", "config.json"), &text))
	dir := copied(t, "gemma4-dense")
	config := set{}
	for key := range text {
		config[key] = nil
	}
	config["model_type"], config["text_config"], config["tie_word_embeddings"] = "gemma4_unified", text, false
	require.NoError(t, fixture.Edit(dir, "config.json", config))
	renameTensors(t, dir, strings.NewReplacer(`"model.`, `"model.language_model.`))
	editTensors(t, dir, func(tensors map[string]safetensors.Tensor) {
		for _, name := range []string{
			"vision_embedder.patch_dense.weight", "vision_embedder.pos_embedding",
			"embed_vision.embedding_projection.weight", "embed_audio.embedding_projection.weight",
		} {
			tensors["model."+name] = safetensors.Tensor{Dtype: "BF16", Shape: []int{1}, Data: make([]byte, 2)}
		}
	})
	requireSameAs(t, "gemma4-dense", dir)
}

// fp8Twins returns a random matrix as codes and scales, and in bf16. The scales are powers of two, so both are exact.
func fp8Twins(random *rand.Rand, shape []int, blockRows, blockColumns int) (codes, scales, floats safetensors.Tensor) {
	rows, columns := shape[0], shape[1]
	down, across := (rows+blockRows-1)/blockRows, (columns+blockColumns-1)/blockColumns
	codes, floats = safetensors.Tensor{Dtype: "F8_E4M3", Shape: shape}, safetensors.Tensor{Dtype: "BF16", Shape: shape}
	scales = safetensors.Tensor{Dtype: "F32", Shape: []int{down, across}}
	powers := make([]int, down*across)
	for i := range powers {
		powers[i] = -2 - random.IntN(3)
		scales.Data = binary.LittleEndian.AppendUint32(scales.Data, math.Float32bits(float32(math.Ldexp(1, powers[i]))))
	}
	for i := range rows * columns {
		sign, exponent, mantissa := random.IntN(2), random.IntN(4)-2, random.IntN(8)
		power := powers[i/columns/blockRows*across+i%columns/blockColumns]
		codes.Data = append(codes.Data, byte(sign<<7|(exponent+7)<<3|mantissa))
		product := sign<<15 | (exponent+power+127)<<7 | mantissa<<4
		floats.Data = binary.LittleEndian.AppendUint16(floats.Data, uint16(product))
	}
	return codes, scales, floats
}

// Latent attention takes its matrices apart and transposes some, across the blocks that share a scale.
func TestDeepSeekInFP8(t *testing.T) {
	const blockRows, blockColumns = 5, 4
	inFP8 := edited(t, "deepseek-v3", set{"quantization_config": set{
		"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic",
		"weight_block_size": []int{blockRows, blockColumns},
	}})
	inBF16, random := copied(t, "deepseek-v3"), rand.New(rand.NewPCG(1, 2))
	editTensors(t, inBF16, func(floats map[string]safetensors.Tensor) {
		editTensors(t, inFP8, func(quantized map[string]safetensors.Tensor) {
			for _, name := range slices.Sorted(maps.Keys(floats)) {
				if shape := floats[name].Shape; len(shape) == 2 && strings.Contains(name, "_proj") {
					quantized[name], quantized[name+"_scale_inv"], floats[name] = fp8Twins(
						random, shape, blockRows, blockColumns)
				}
			}
			require.Contains(t, quantized, "model.layers.1.mlp.experts.11.up_proj.weight_scale_inv")
		})
	})
	tokens := randomTokens(20)
	require.Equal(t, logitsByRow(t, inBF16, 1, len(tokens), tokens), logitsByRow(t, inFP8, 1, len(tokens), tokens))
}

func TestGGUFOfTheLargeDeepSeekV2IsRefusedWithoutItsGroupsToo(t *testing.T) {
	g := converted(t, "deepseek-v2", set{
		"deepseek2.expert_count": 160, "deepseek2.expert_group_count": nil, "deepseek2.expert_group_used_count": nil,
	})
	requireRefused(t, g, "deepseek2.expert_count is 160, but the large DeepSeek-V2 chooses its experts by groups")
}
