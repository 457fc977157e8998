package op

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	"github.com/quire/quire/internal/safetensors"
)

type implementation func(*attention.Op) (*attention.Outputs, error)

// implementations returns the reference and the fast path on every tier, by name.
func implementations(t *testing.T) map[string]implementation {
	all := map[string]implementation{"reference": attention.Reference}
	for _, tier := range asm.Available() {
		kernels, err := asm.Select(tier)
		require.NoError(t, err)
		operator := attention.NewOperator(kernels)
		all[tier.String()] = func(op *attention.Op) (*attention.Outputs, error) { return operator.Run(op, nil) }
	}
	return all
}

// tools/openvino_fixtures.py wrote the files. With -v this prints the largest errors.
func TestOpMatchesOpenVINO(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.in.safetensors"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)

	for name, run := range implementations(t) {
		t.Run(name, func(t *testing.T) {
			largest := map[string]float64{}
			for _, path := range paths {
				op, err := Read(path)
				require.NoError(t, err)
				expected, err := safetensors.ReadFile(strings.Replace(path, ".in.", ".out.", 1))
				require.NoError(t, err)

				out, err := run(op)
				require.NoError(t, err)
				for name, got := range map[string][]float32{
					"output": out.Output.Floats(), "scores": out.Scores, "diversity": out.Diversity,
					"key_cache": op.KeyCache.Floats(), "value_cache": op.ValueCache.Floats(),
				} {
					var typ asm.Type
					require.NoError(t, typ.UnmarshalText([]byte(expected[name].Dtype)))
					want := attention.Tensor{Type: typ, Data: expected[name].Data}.Floats()
					require.Len(t, got, len(want), "%s of %s", name, path)
					for i := range want {
						largest[name] = max(largest[name], math.Abs(float64(got[i]-want[i])))
					}
					require.True(t, largest[name] <= 1e-4, "%s of %s is off by %v", name, path, largest[name])
				}
			}
			for name, difference := range largest {
				t.Logf("%s %.1e", name, difference)
			}
		})
	}
}
