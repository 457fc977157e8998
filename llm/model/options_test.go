package model_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/quant"
	"github.com/quire/quire/llm/model"
)

// quantizedFile returns a file of floats with its matrices in Q8_0 or Q4_0, but for routers and positions.
// The table of tokens and the output layer are in Q8_0.
func quantizedFile(floats fixture.GGUF, layers *quant.Rounding) *fixture.GGUF {
	floats.Tensors = slices.Clone(floats.Tensors)
	for i := range floats.Tensors {
		tensor, rounding := &floats.Tensors[i], layers
		if len(tensor.Shape) < 2 || tensor.Shape[len(tensor.Shape)-1] < asm.GroupSize ||
			strings.Contains(tensor.Name, "gate_inp") || strings.HasPrefix(tensor.Name, "position") {
			continue
		}
		if !strings.HasPrefix(tensor.Name, "blk.") {
			rounding = quant.ToQ8
		}
		weights := make([]float32, elements(tensor.Shape))
		asm.Kernels{}.Widen(weights, tensor.Data, asm.F32)
		groups := make([]asm.Group, len(weights)/asm.GroupSize)
		rounding.Round(groups, weights)
		tensor.Type, tensor.Data = map[*quant.Rounding]uint32{quant.ToQ4: 2, quant.ToQ8: 8}[rounding], nil
		for _, g := range groups {
			tensor.Data = binary.LittleEndian.AppendUint16(tensor.Data, g.Scale)
			for q, codes := range g.Codes {
				if rounding == quant.ToQ8 {
					tensor.Data = binary.LittleEndian.AppendUint32(tensor.Data, codes^0x80808080)
				} else if q < 4 {
					tensor.Data = binary.LittleEndian.AppendUint32(tensor.Data, codes|g.Codes[q+4]<<4)
				}
			}
		}
	}
	return &floats
}

func TestQuantizingAtLoadGivesTheBitsOfAQuantizedFile(t *testing.T) {
	tokens := randomTokens(9)
	for _, w := range []*twins{llamaTwins(), hybridTwins(), gpt2Twins(), latentTwins(false)} {
		floats := written(t, &w.floats)
		for name, rounding := range map[string]*quant.Rounding{"q8_0": quant.ToQ8, "Q4_0": quant.ToQ4} {
			options, file := model.Options{Quantize: name}, quantizedFile(w.floats, rounding)
			want := logitsByRow(t, written(t, file), 1, 9, tokens)
			require.Equal(t, want, logitsWith(t, options, floats, 2, 4, tokens))
			info, err := options.Describe(floats)
			require.NoError(t, err)
			require.Equal(t, describe(t, file).WeightBytes, info.WeightBytes)
		}
	}
}

func TestRoundingAtLoadChangesTheDigest(t *testing.T) {
	path, digests := written(t, &llamaTwins().floats), map[string]bool{}
	for _, options := range []model.Options{
		{}, {Quantize: "q8_0"}, {Quantize: "Q8_0"}, {Quantize: "q4_0"}, {BF16Products: true, Kernels: asm.Go},
	} {
		m, err := options.Load(t.Context(), path)
		require.NoError(t, err)
		require.NoError(t, m.Close())
		digests[m.Digest()] = true
	}
	require.Len(t, digests, 4)
}

func TestQuantizingAtLoadRefusesWhatItCannotDo(t *testing.T) {
	w := llamaTwins()
	_, err := model.Options{Quantize: "q4_k_m"}.Describe(written(t, &w.floats))
	require.ErrorContains(t, err, `"q4_k_m" as they load: choose q8_0 or q4_0`)
	_, err = model.Options{Quantize: "q4_0"}.Describe(written(t, &w.quantized))
	require.ErrorContains(t, err, "quantized already")
	require.ErrorContains(t, model.Options{Quantize: "q8_0", BF16Products: true}.Check(), "not both")
}

func TestBF16ProductsAreFinerThanQ8AndIgnoreBatching(t *testing.T) {
	options, tokens := model.Options{BF16Products: true}, randomTokens(7)
	if options.Check() != nil {
		require.ErrorContains(t, options.Check(), "AVX512_BF16")
		options.Kernels = asm.Go
	}
	for _, w := range []*twins{llamaTwins(), hybridTwins()} {
		path := written(t, &w.floats)
		got := logitsWith(t, options, path, 1, len(tokens), tokens)
		errorOf := func(rows [][]float32) float64 {
			return relativeError(slices.Concat(logitsByRow(t, path, 1, len(tokens), tokens)...), slices.Concat(rows...))
		}
		require.Positive(t, errorOf(got))
		require.Less(t, errorOf(got), errorOf(logitsWith(t, model.Options{Quantize: "q8_0"}, path, 1, 7, tokens))/2)
		require.Equal(t, got, logitsWith(t, options, path, 3, 2, tokens, randomTokens(8)))
	}
}
