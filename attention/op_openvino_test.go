package attention_test

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
	"github.com/quire/quire/attention"
	opfile "github.com/quire/quire/cmd/quire/internal/op"
	"github.com/quire/quire/internal/safetensors"
)

// tools/openvino_fixtures.py wrote the files. With -v this prints the largest errors.
func TestOpMatchesOpenVINO(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.in.safetensors"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)

	inEveryWay(t, func(t *testing.T, run implementation) {
		largest := map[string]float64{}
		for _, path := range paths {
			op, err := opfile.Read(path)
			require.NoError(t, err)
			expected, err := safetensors.ReadFile(strings.Replace(path, ".in.", ".out.", 1))
			require.NoError(t, err)

			out := run.must(t, op)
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
