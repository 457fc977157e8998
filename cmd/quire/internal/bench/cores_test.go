package bench

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCoresModelsEachCaseOnEachNumber(t *testing.T) {
	options := ModelOptions{
		Model: "../../../../llm/testdata/qwen3-next", Depths: []int{40}, Sequences: []int{2},
		Prefill: []int{70}, Decode: []int{2}, BatchTokens: 100, Repeats: 1,
	}
	var workers []int
	require.NoError(t, Cores(t.Context(), options, []int{3, 64}, func(r CoresResult) error {
		workers = append(workers, r.Workers)
		require.Greater(t, r.Phases, 20)
		require.True(t, r.Rate > 0 && r.Efficiency > 0 && r.Serial > 0 && r.Serial < 1, "%+v", r)
		return nil
	}))
	require.Equal(t, []int{3, 64, 3, 64}, workers)
	require.ErrorContains(t, Cores(t.Context(), options, []int{0}, nil), "1 to 1024")
}
