package model_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf/gguftest"
	"github.com/quire/quire/llm/model"
)

// converted returns the content of a tiny model's GGUF file, with changes to its header.
func converted(t *testing.T, name string, changes set) *fixture.GGUF {
	g, err := gguftest.Read("../testdata/" + name + "/model.gguf")
	require.NoError(t, err)
	g.Set(changes)
	return g
}

func written(t *testing.T, g *fixture.GGUF) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, g.Write(path))
	return path
}

func requireSameAs(t *testing.T, name, path string) {
	want, err := fixture.Read("../testdata/" + name + "/expected.json")
	require.NoError(t, err)
	requireTransformersResults(t, path, asm.Auto, want)
}

func describe(t *testing.T, g *fixture.GGUF) model.Info {
	info, err := model.Describe(written(t, g))
	require.NoError(t, err)
	return info
}

// repeatBlock adds copies of a block's tensors, for the blocks from first up to end.
func repeatBlock(g *fixture.GGUF, block, first, end int) {
	for _, tensor := range slices.Clone(g.Tensors) {
		name, ok := strings.CutPrefix(tensor.Name, fmt.Sprintf("blk.%d.", block))
		for i := first; ok && i < end; i++ {
			tensor.Name = fmt.Sprintf("blk.%d.%s", i, name)
			g.Tensors = append(g.Tensors, tensor)
		}
	}
}

func TestGGUFKeysAsOlderConvertersWroteThem(t *testing.T) {
	for name, changes := range map[string]set{
		"llama-linear": {
			"llama.rope.scaling.type": nil, "llama.rope.scaling.factor": nil, "llama.rope.scale_linear": 2.5,
			"llama.attention.head_count_kv": nil,
			"llama.attention.key_length":    nil, "llama.attention.value_length": nil,
			"llama.vocab_size": nil, "llama.expert_count": 0, "llama.expert_used_count": 0,
		},
		"qwen2": {
			"qwen2.rope.scaling.type": "none", "qwen2.rope.scaling.factor": 4.0, "qwen2.attention.sliding_window": 512,
		},
		"qwen3-next": {"qwen3next.attention.recurrent_layers": nil, "qwen3next.full_attention_interval": 3},
	} {
		t.Run(name, func(t *testing.T) { requireSameAs(t, name, written(t, converted(t, name, changes))) })
	}
}

func TestGGUFWithQwen3NextsInputStillFused(t *testing.T) {
	const keyHeads, rowBytes, keyBytes, valueBytes = 2, 4 * 35, 7 * 4 * 35, 3 * 9 * 4 * 35 // of one key head
	g := converted(t, "qwen3-next", nil)
	for _, at := range []string{"blk.0.", "blk.1.", "blk.3."} {
		qkv, gates, fused := g.Take(at+"attn_qkv.weight").Data, g.Take(at+"attn_gate.weight").Data, []byte{}
		for head := range keyHeads {
			fused = slices.Concat(fused, qkv[head*keyBytes:][:keyBytes], qkv[(keyHeads+head)*keyBytes:][:keyBytes],
				qkv[2*keyHeads*keyBytes+head*valueBytes:][:valueBytes], gates[head*valueBytes:][:valueBytes])
		}
		sharedGate := g.Take(at + "ffn_gate_inp_shexp.weight")
		sharedGate.Shape = sharedGate.Shape[1:] // as llama-quantize leaves it
		g.Tensors = append(g.Tensors, sharedGate, fixture.GGUFTensor{
			Name: at + "ssm_in.weight", Shape: []int{len(fused) / rowBytes, 35}, Data: fused,
		})
	}
	requireSameAs(t, "qwen3-next", written(t, g))
}

func TestGGUFLayersThatDraftAreNotLoaded(t *testing.T) {
	g := converted(t, "qwen3.5", set{
		"qwen35.block_count": 4, "qwen35.nextn_predict_layers": 1,
		"qwen35.attention.recurrent_layers": []bool{true, false, true, false},
	})
	repeatBlock(g, 1, 3, 4)
	g.Tensors = append(g.Tensors, fixture.GGUFTensor{
		Name: "blk.3.nextn.eh_proj.weight", Type: 20, Shape: []int{1, 32}, Data: make([]byte, 18),
	})
	requireSameAs(t, "qwen3.5", written(t, g))
}

func TestGGUFGemmaGetsWhatLlamaCppInfers(t *testing.T) {
	withLayers := func(count int, changes set) model.Info {
		g := converted(t, "gemma3", set{
			"gemma3.block_count":                      count,
			"gemma3.attention.sliding_window_pattern": nil,
			"gemma3.rope.freq_base_swa":               nil,
		})
		g.Set(changes)
		repeatBlock(g, 0, 4, count)
		return describe(t, g)
	}
	for i, layer := range withLayers(13, nil).Layers {
		window, base := 64, 10000.0
		if i == 5 || i == 11 {
			window, base = 0, 5000
		}
		require.Equal(t, window, layer.Window)
		require.InEpsilon(t, math.Pow(base, -2.0/18), layer.RoPE.Frequencies[1], 1e-6)
		require.InEpsilon(t, 1/math.Sqrt(18), layer.Scale, 1e-6)
	}
	require.InEpsilon(t, 1/math.Sqrt(42/3), withLayers(62, nil).Layers[0].Scale, 1e-6, "that of 27B")
	require.Zero(t, withLayers(4, set{"gemma3.attention.sliding_window": nil}).Layers[0].Window)
}

func TestGGUFVocabularyIsAsLargeAsItsEmbedding(t *testing.T) {
	g := converted(t, "llama-llama3", nil)
	table := g.Take("token_embd.weight")
	table.Shape, table.Data = []int{320, 60}, append(table.Data, make([]byte, 19*60*4)...)
	g.Tensors = append(g.Tensors, table)
	require.Equal(t, 320, describe(t, g).Vocabulary)
}

func TestGGUFInParts(t *testing.T) {
	whole, dir := converted(t, "qwen3.5-moe", nil), t.TempDir()
	parts := slices.Collect(slices.Chunk(whole.Tensors, len(whole.Tensors)/3+1))
	for i, tensors := range parts {
		part := fixture.GGUF{Metadata: set{}, Tensors: tensors}
		if i == 0 {
			part.Metadata = whole.Metadata
		}
		part.Set(set{"split.no": uint16(i), "split.count": uint16(3), "split.tensors.count": int32(len(whole.Tensors))})
		require.NoError(t, part.Write(filepath.Join(dir, fmt.Sprintf("tiny-%05d-of-00003.gguf", i+1))))
	}
	requireSameAs(t, "qwen3.5-moe", filepath.Join(dir, "tiny-00001-of-00003.gguf"))
	require.Equal(t, digest(t, "../testdata/qwen3.5-moe/model.gguf"), digest(t, dir))
}

func TestGGUFIsFoundHoweverItIsNamed(t *testing.T) {
	file := converted(t, "qwen3", nil).Bytes()
	projector := fixture.GGUF{Metadata: set{"general.architecture": "clip"}}.Bytes()
	folder := func(files map[string][]byte) string {
		dir := t.TempDir()
		for name, data := range files {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		return dir
	}
	want := digest(t, "../testdata/qwen3/model.gguf")
	for _, name := range []string{"My Model.GGUF", "sha256-0123abcd"} {
		dir := folder(map[string][]byte{name: file, "mmproj.gguf": projector, "._x.gguf": {0}, "README.md": {'#'}})
		require.Equal(t, want, digest(t, filepath.Join(dir, name)))
		require.Equal(t, want, digest(t, dir))
	}
	withConfig := folder(map[string][]byte{"a.gguf": file, "config.json": []byte(`{"model_type": "qwen3"}`)})
	require.Equal(t, want, digest(t, withConfig))
	require.NotEqual(t, want, digest(t, "../testdata/qwen3"), "safetensors come first")

	for message, files := range map[string]map[string][]byte{
		"has several GGUF models, so name one: a.gguf, b.gguf": {"a.gguf": file, "b.gguf": file},
		"a.gguf: the file is a Git LFS pointer": {
			"a.gguf": []byte("version https://git-lfs.github.com/spec/v1"),
		},
		"mmproj.gguf is not a model, but a projector": {"mmproj.gguf": projector},
	} {
		_, err := model.Describe(folder(files))
		require.ErrorContains(t, err, message)
	}
}

func TestGGUFDoesNotHideAConfigInAnotherLetterCase(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/qwen3")))
	require.NoError(t, os.Rename(filepath.Join(dir, "config.json"), filepath.Join(dir, "Config.json")))
	if _, err := os.Stat(filepath.Join(dir, "config.json")); err == nil { // The file system ignores case.
		require.Equal(t, digest(t, "../testdata/qwen3"), digest(t, dir))
		return
	}
	_, err := model.Describe(dir)
	require.ErrorContains(t, err, "Config.json is there: rename it")
}

func TestGGUFDoesNotHideWeightsInAnotherLetterCase(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../testdata/qwen3")))
	require.NoError(t, os.Rename(filepath.Join(dir, "model.safetensors"), filepath.Join(dir, "Model.SafeTensors")))
	info, err := model.Describe(dir)
	require.Nil(t, info.Header, "the GGUF file was taken instead")
	_, absent := os.Stat(filepath.Join(dir, "model.safetensors"))
	if absent != nil { // The file system tells the cases apart.
		require.ErrorContains(t, err, "Model.SafeTensors")
	}
}

func TestGGUFDigestDependsOnSettingsButNotOnLabels(t *testing.T) {
	with := func(changes set) string { return digest(t, written(t, converted(t, "qwen3", changes))) }
	require.Equal(t, with(nil), with(set{"general.name": "other"}))
	require.NotEqual(t, with(nil), with(set{"qwen3.rope.freq_base": 999.0}))
}

func requireRefused(t *testing.T, g *fixture.GGUF, message string) {
	t.Helper()
	path := written(t, g)
	_, err := model.Load(t.Context(), path, asm.Auto, func(int64, int64) { t.Error("weights were loaded first") })
	require.ErrorContains(t, err, message)
	require.ErrorContains(t, err, path)
	require.NotContains(t, err.Error(), "config.json")
}

func TestBadGGUFHeadersAreRefusedByTheirOwnNames(t *testing.T) {
	for _, c := range []struct {
		model   string
		changes set
		message string
	}{
		{
			"llama", set{"general.architecture": "mamba"},
			`general.architecture is "mamba", but the architectures implemented are [bert `,
		},
		{"llama", set{"general.architecture": nil}, `general.architecture is missing`},
		{"llama", set{"general.type": "mmproj"}, `is not a model, but a projector`},
		{"llama", set{"general.type": "adapter"}, `is not a model, but a LoRA adapter`},
		{"llama", set{"prism.hadamard.version": 1}, `prism.hadamard.version is set`},
		{"llama", set{"llama.context_length": nil}, `llama.context_length is missing`},
		{
			"llama", set{"llama.embedding_length": 40},
			`tensor "token_embd.weight" has shape [301 42], but the model needs [301 40]`,
		},
		{"llama", set{"llama.block_count": 1}, `a tensor "blk.1.attn_k.bias" that the header of`},
		{"llama", set{"llama.block_count": 3}, `tensor "blk.2.attn_norm.weight" is missing`},
		{"llama", set{"llama.block_count": 10_000_000}, `llama.block_count is 10000000, but the file has only`},
		{"llama", set{"llama.nextn_predict_layers": 2}, `llama.nextn_predict_layers is 2`},
		{"llama", set{"llama.attention.head_count": 0}, `llama.attention.head_count is 0`},
		{
			"llama", set{"llama.attention.head_count_kv": []int{2, 1}},
			`llama.attention.head_count_kv is [2,1], but it must be a number`,
		},
		{"llama", set{"llama.attention.value_length": 12}, `llama.attention.value_length is 12`},
		{
			"llama", set{"llama.attention.layer_norm_rms_epsilon": math.NaN()},
			`llama.attention.layer_norm_rms_epsilon is "NaN"`,
		},
		{"llama", set{"llama.attention.causal": false}, `llama.attention.causal is false`},
		{
			"lfm2", set{"lfm2.attention.sliding_window": 511},
			`lfm2.attention.sliding_window is 511, but a window below the context of 2048`,
		},
		{
			"llama", set{"llama.attention.clamp_kqv": 8.0},
			`llama.attention.clamp_kqv is 8, but that setting is not implemented`,
		},
		{"llama", set{"llama.expert_count": 8}, `llama.expert_count is 8`},
		{"llama", set{"llama.rope.dimension_count": 6}, `llama.rope.dimension_count is 6`},
		{"llama", set{"llama.rope.scaling.type": "longrope"}, `llama.rope.scaling.type is "longrope"`},
		{"llama-linear", set{"llama.rope.scaling.factor": -1.0}, `llama.rope.scaling.factor is -1`},
		{
			"llama-yarn", set{"llama.rope.scaling.yarn_log_multiplier": 0.1},
			`llama.rope.scaling.yarn_log_multiplier is 0.1`,
		},
		{
			"llama-yarn", set{"llama.attention.head_count_kv": 2},
			`tensor "blk.0.attn_qkv.weight" has shape [80 34], but the model needs [120 34]`,
		},
		{
			"qwen2", set{"qwen2.attention.key_length": 9},
			`qwen2.attention.key_length is 9, but RoPE needs an even head size`,
		},
		{"qwen2", set{"qwen2.pooling_type": 3}, `qwen2.pooling_type is 3`},
		{"qwen3-window", set{"qwen3.attention.sliding_window_pattern": nil}, `qwen3.attention.sliding_window is 37`},
		{"gemma3", set{"gemma3.final_logit_softcapping": -1.0}, `gemma3.final_logit_softcapping is -1`},
		{
			"gemma3", set{"gemma3.attention.sliding_window_pattern": []bool{true}},
			`it must have an item for each of the 4 blocks`,
		},
		{
			"gpt2", set{"gpt2.attention.head_count": 11},
			`gpt2.attention.head_count is 11, but it must divide gpt2.embedding_length`,
		},
		{"lfm2", set{"lfm2.attention.head_count_kv": []int{0, 1, 0, 3}}, `must all have the same number`},
		{"lfm2", set{"lfm2.attention.head_count_kv": nil}, `lfm2.attention.head_count_kv is missing`},
		{"lfm2", set{"lfm2.shortconv.l_cache": 4}, `"blk.0.shortconv.conv.weight" has shape [42 3]`},
		{
			"qwen3-next", set{"qwen3next.ssm.group_count": 4},
			`qwen3next.ssm.time_step_rank is 6, but 6 value heads cannot share 4 key heads`,
		},
		{"qwen3-next", set{"qwen3next.ssm.inner_size": 55}, `qwen3next.ssm.inner_size is 55`},
		{
			"qwen3-next", set{"qwen3next.expert_used_count": 6},
			`qwen3next.expert_used_count is 6, but there are only 5 experts`,
		},
		{"qwen3-next", set{"qwen3next.expert_gating_func": 2}, `qwen3next.expert_gating_func is 2`},
		{"qwen3.5", set{"qwen35.rope.dimension_count": 28}, `qwen35.rope.dimension_count is 28`},
		{"qwen3.5-moe", set{"qwen35moe.expert_weights_scale": 2.5}, `qwen35moe.expert_weights_scale is 2.5`},
	} {
		requireRefused(t, converted(t, c.model, c.changes), c.message)
	}
}

func TestBadGGUFTensorsAreRefusedByTheirOwnNames(t *testing.T) {
	g := converted(t, "llama", nil)
	last := g.Take("blk.1.ffn_down.weight")
	requireRefused(t, g, `tensor "blk.1.ffn_down.weight" is missing`)
	g.Tensors = append(g.Tensors, fixture.GGUFTensor{
		Name: last.Name, Type: 15, Shape: []int{1, 256}, Data: make([]byte, 292),
	})
	requireRefused(t, g, `tensor "blk.1.ffn_down.weight" has type Q8_K, but the types implemented are F32, `)
	g.Tensors = nil
	requireRefused(t, g, "is not a model, but only a vocabulary")

	g = converted(t, "llama-llama3", nil)
	factors := g.Take("rope_freqs.weight")
	clear(factors.Data)
	g.Tensors = append(g.Tensors, factors)
	requireRefused(t, g, `tensor "rope_freqs.weight" has a factor of 0`)

	g = converted(t, "qwen3.5", set{"qwen35.nextn_predict_layers": 1})
	g.Tensors = slices.DeleteFunc(g.Tensors, func(t fixture.GGUFTensor) bool {
		return strings.HasPrefix(t.Name, "blk.0.")
	})
	requireRefused(t, g, "only the layers that draft further tokens")
}

func TestTensorsThatAreNoMatricesAreLimited(t *testing.T) {
	const channels, width = 42, 400_000
	g := converted(t, "lfm2", set{"lfm2.shortconv.l_cache": width})
	taps := g.Take("blk.0.shortconv.conv.weight")
	taps.Shape, taps.Data = []int{channels, width}, nil
	g.Tensors = append(g.Tensors, taps)
	path := written(t, g)
	require.NoError(t, os.Truncate(path, int64(len(g.Bytes()))+4*channels*width))
	_, err := model.Describe(path)
	require.ErrorContains(t, err, "has 16800000 values, past the limit of 16777216")
}

func TestGGUFLayersThatDraftAreLimited(t *testing.T) {
	g := converted(t, "qwen3", set{"qwen3.block_count": 67, "qwen3.nextn_predict_layers": 65})
	repeatBlock(g, 0, 10, 20)
	requireRefused(t, g, "nextn_predict_layers is 65, but the limit is 64")
}
