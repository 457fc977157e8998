package model_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/gguf"
	"github.com/quire/quire/llm/internal/quant"
	"github.com/quire/quire/llm/model"
	"github.com/quire/quire/messages"
)

// blockType says how to make random bytes into a block whose weights have a mean of 0.
type blockType struct {
	number  uint32
	scaleAt int
	spread  float32 // of the weights at a scale of 1
	base    float32 // in scales; it follows the scale
}

var blockTypes = []blockType{
	{2, 0, 4.6, 0}, {3, 0, 4.6, -7.5}, {6, 0, 9.2, 0}, {7, 0, 9.2, -15.5}, {8, 0, 74, 0},
	{12, 0, 260, 7.5}, {13, 0, 530, 15.5}, {14, 208, 1370, 0},
}

// twins is a quantized model whose matrices take the types in turn, and the same in F32.
// The tiny checkpoints are too narrow for blocks.
type twins struct {
	quantized, floats fixture.GGUF
	random            *rand.Rand
}

const width = 256

func newTwins(architecture string, keys set) *twins {
	header := set{"general.architecture": architecture}
	common := set{"block_count": 2, "context_length": 128, "embedding_length": width, "attention.head_count": 4}
	for _, keys := range []set{keys, common} {
		for key, value := range keys {
			header[architecture+"."+key] = value
		}
	}
	w := &twins{fixture.GGUF{Metadata: header}, fixture.GGUF{Metadata: header}, rand.New(rand.NewPCG(1, 2))}
	w.matrix("token_embd.weight", 301, width)
	w.vector("output_norm.weight", 1, width)
	return w
}

func floatTensor(name string, shape []int, values []float32) fixture.GGUFTensor {
	data := make([]byte, 4*len(values))
	asm.Kernels{}.Narrow(data, values, asm.F32)
	return fixture.GGUFTensor{Name: name, Shape: shape, Data: data}
}

func elements(shape []int) int {
	count := 1
	for _, n := range shape {
		count *= n
	}
	return count
}

// vector adds a tensor that is F32 in both.
func (w *twins) vector(name string, mean float32, shape ...int) {
	values := make([]float32, elements(shape))
	for i := range values {
		values[i] = mean + 0.3*(w.random.Float32()-0.5)
	}
	tensor := floatTensor(name, shape, values)
	w.quantized.Tensors, w.floats.Tensors = append(w.quantized.Tensors, tensor), append(w.floats.Tensors, tensor)
}

func (w *twins) matrix(name string, shape ...int) {
	turn := 0
	for _, tensor := range w.quantized.Tensors {
		turn += int(min(tensor.Type, 1))
	}
	kind := blockTypes[turn%len(blockTypes)]
	format, _ := quant.Lookup(gguf.Type(kind.number).String())
	values := make([]float32, elements(shape))
	data := make([]byte, len(values)/format.Weights*format.Bytes)
	_, _ = rand.NewChaCha8([32]byte{byte(turn)}).Read(data)
	for block := range slices.Chunk(data, format.Bytes) {
		scale := (0.5 + w.random.Float32()) / kind.spread / 16
		scales := []float32{scale, kind.base * scale}
		if kind.base == 0 {
			scales = scales[:1]
		}
		asm.Kernels{}.Narrow(block[kind.scaleAt:], scales, asm.F16)
	}
	format.Dequantize(values, data)
	w.quantized.Tensors = append(w.quantized.Tensors, fixture.GGUFTensor{
		Name: name, Type: kind.number, Shape: shape, Data: data,
	})
	w.floats.Tensors = append(w.floats.Tensors, floatTensor(name, shape, values))
}

func llamaTwins() *twins {
	w := newTwins("llama", set{
		"feed_forward_length": width, "attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-5,
	})
	for _, at := range []string{"blk.0.", "blk.1."} {
		w.vector(at+"attn_norm.weight", 1, width)
		w.vector(at+"ffn_norm.weight", 1, width)
		for _, stem := range []string{"attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
			w.matrix(at+stem+".weight", width, width)
		}
		w.matrix(at+"attn_k.weight", width/2, width)
		w.matrix(at+"attn_v.weight", width/2, width)
	}
	return w
}

// hybridTwins has tiled value heads, and every kind of fused tensor.
func hybridTwins() *twins {
	w := newTwins("qwen35moe", set{
		"attention.head_count_kv": 1, "attention.layer_norm_rms_epsilon": 1e-5,
		"full_attention_interval": 2, "rope.dimension_count": 16,
		"ssm.conv_kernel": 4, "ssm.group_count": 2, "ssm.state_size": 16, "ssm.time_step_rank": 4,
		"ssm.inner_size": width, "expert_count": 3, "expert_used_count": 2,
		"expert_feed_forward_length": width, "expert_shared_feed_forward_length": width,
	})
	const channels = 2*2*16 + width
	w.matrix("output.weight", 301, width)
	w.matrix("blk.0.attn_qkv_gate.weight", channels+width, width)
	w.matrix("blk.0.ssm_beta_alpha.weight", 8, width)
	w.matrix("blk.0.ssm_out.weight", width, width)
	w.vector("blk.0.ssm_conv1d.weight", 0.3, channels, 4)
	w.vector("blk.0.ssm_a", -0.2, 4)
	w.vector("blk.0.ssm_dt.bias", 0, 4)
	w.vector("blk.0.ssm_norm.weight", 1, 64)
	w.matrix("blk.1.attn_qkv.weight", 2*width+2*64, width)
	w.matrix("blk.1.attn_output.weight", width, width)
	w.vector("blk.1.attn_q_norm.weight", 1, 64)
	w.vector("blk.1.attn_k_norm.weight", 1, 64)
	for _, at := range []string{"blk.0.", "blk.1."} {
		w.vector(at+"attn_norm.weight", 1, width)
		w.vector(at+"post_attention_norm.weight", 1, width)
		w.vector(at+"ffn_gate_inp.weight", 0, 3, width)
		w.vector(at+"ffn_gate_inp_shexp.weight", 0, width)
		w.matrix(at+"ffn_gate_up_exps.weight", 3, 2*width, width)
		w.matrix(at+"ffn_down_exps.weight", 3, width, width)
		for _, stem := range []string{"ffn_gate", "ffn_up", "ffn_down"} {
			w.matrix(at+stem+"_shexp.weight", width, width)
		}
	}
	return w
}

// latentTwins has latent attention. In the older form, a quantized matrix must be transposed.
func latentTwins(older bool) *twins {
	keys := set{
		"attention.layer_norm_rms_epsilon": 1e-5, "attention.kv_lora_rank": width, "rope.dimension_count": 16,
		"attention.key_length": width + 16, "attention.value_length": 64,
		"leading_dense_block_count": 2, "feed_forward_length": width,
		"expert_count": 2, "expert_used_count": 1, "expert_feed_forward_length": width, "expert_shared_count": 1,
	}
	w := newTwins("deepseek2", keys)
	for _, at := range []string{"blk.0.", "blk.1."} {
		for _, stem := range []string{"attn_norm", "attn_kv_a_norm", "ffn_norm"} {
			w.vector(at+stem+".weight", 1, width)
		}
		for _, stem := range []string{"attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
			w.matrix(at+stem+".weight", width, width)
		}
		w.matrix(at+"attn_q.weight", 4*(width+16), width)
		w.matrix(at+"attn_kv_a_mqa.weight", width+16, width)
		if older {
			w.matrix(at+"attn_kv_b.weight", 4*(width+64), width)
		} else {
			w.matrix(at+"attn_k_b.weight", 4, width, width)
			w.matrix(at+"attn_v_b.weight", 4, 64, width)
		}
	}
	return w
}

// gpt2Twins has a quantized table of positions, and a quantized vector.
func gpt2Twins() *twins {
	w := newTwins("gpt2", set{"feed_forward_length": width, "attention.layer_norm_epsilon": 1e-5})
	w.matrix("position_embd.weight", 128, width)
	w.matrix("output_norm.bias", width)
	for _, at := range []string{"blk.0.", "blk.1."} {
		for _, stem := range []string{"attn_norm", "ffn_norm"} {
			w.vector(at+stem+".weight", 1, width)
			w.vector(at+stem+".bias", 0, width)
		}
		for i, stem := range []string{"attn_qkv", "attn_output", "ffn_up", "ffn_down"} {
			outputs := []int{3, 1, 1, 1}[i] * width
			w.matrix(at+stem+".weight", outputs, width)
			w.vector(at+stem+".bias", 0, outputs)
		}
	}
	return w
}

// logitsByRow feeds prompts side by side in steps of a size, and returns the first one's logits.
func logitsByRow(t *testing.T, path string, workers, stepSize int, prompts ...[]int32) (rows [][]float32) {
	return logitsWith(t, model.Options{}, path, workers, stepSize, prompts...)
}

func logitsWith(
	t *testing.T, options model.Options, path string, workers, stepSize int, prompts ...[]int32,
) (rows [][]float32) {
	m, rt := startWith(t, options, path, actors.Config{Type: asm.F32, Workers: workers})
	inputs := make([]actors.Input, len(prompts))
	for i := range inputs {
		var err error
		inputs[i].Sequence, err = rt.Open(t.Context(), messages.Prompt{})
		require.NoError(t, err)
	}
	for at := 0; at < len(prompts[0]); at += stepSize {
		var tokens []int32
		for i, prompt := range prompts {
			inputs[i].Tokens = prompt[at:min(at+stepSize, len(prompt))]
			tokens = append(tokens, inputs[i].Tokens...)
		}
		want := make([]int, len(inputs[0].Tokens))
		for i := range want {
			want[i] = i
		}
		step, err := rt.Begin(t.Context(), inputs)
		require.NoError(t, err)
		logits, err := m.Forward(step, tokens, want)
		require.NoError(t, err)
		require.NoError(t, step.Commit())
		rows = slices.AppendSeq(rows, slices.Chunk(slices.Clone(logits), m.Vocabulary))
	}
	return rows
}

func relativeError(want, got []float32) float64 {
	var errors, squares float64
	for i, w := range want {
		errors, squares = errors+float64((got[i]-w)*(got[i]-w)), squares+float64(w*w)
	}
	return math.Sqrt(errors / squares)
}

func TestQuantizedModels(t *testing.T) {
	tokens := randomTokens(37)
	for name, build := range map[string]func() *twins{
		"llama": llamaTwins, "qwen35moe": hybridTwins, "gpt2": gpt2Twins,
		"deepseek2":        func() *twins { return latentTwins(false) },
		"deepseek2, older": func() *twins { return latentTwins(true) },
	} {
		t.Run(name, func(t *testing.T) {
			w := build()
			path := written(t, &w.quantized)
			got := logitsByRow(t, path, 1, len(tokens), tokens)

			// Only the rounding of activations sets the two apart. A near tie can give a token other experts.
			var errors []float64
			for i, want := range logitsByRow(t, written(t, &w.floats), 1, len(tokens), tokens) {
				errors = append(errors, relativeError(want, got[i]))
			}
			slices.Sort(errors)
			t.Logf("relative errors: median %.4f, largest %.4f", errors[len(errors)/2], errors[len(errors)-1])
			require.Less(t, errors[len(errors)*9/10], 0.05)

			require.Equal(t, got, logitsByRow(t, path, 3, 1, tokens), "token by token")
			require.Equal(t, got, logitsByRow(t, path, 2, 7, tokens, randomTokens(40), randomTokens(50)),
				"beside others")
		})
	}
}

func TestQuantizedWeightsStayAsSmallAsTheirFile(t *testing.T) {
	w := llamaTwins()
	require.Less(t, float64(describe(t, &w.quantized).WeightBytes), 1.05*float64(len(w.quantized.Bytes())))
}

func TestProgressRisesToAllTheMatrices(t *testing.T) {
	w, want := llamaTwins(), int64(0)
	for _, tensor := range w.quantized.Tensors {
		if len(tensor.Shape) == 2 {
			want += int64(len(tensor.Data))
		}
	}
	var heard []int64
	m, err := model.Load(t.Context(), written(t, &w.quantized), asm.Auto, func(done, total int64) {
		assert.Equal(t, want, total)
		heard = append(heard, done)
	})
	require.NoError(t, err)
	require.NoError(t, m.Close())
	require.Greater(t, len(heard), 1)
	require.IsIncreasing(t, heard)
	require.Equal(t, want, heard[len(heard)-1])
}

func TestDigestNoticesOneBitInEveryQuantizedType(t *testing.T) {
	g, seen := &llamaTwins().quantized, map[uint32]bool{}
	previous := digest(t, written(t, g))
	for _, tensor := range g.Tensors {
		if !seen[tensor.Type] {
			seen[tensor.Type] = true
			tensor.Data[len(tensor.Data)-3] ^= 1
			changed := digest(t, written(t, g))
			require.NotEqual(t, previous, changed, tensor.Name)
			previous = changed
		}
	}
	require.Greater(t, len(seen), len(blockTypes))
}
