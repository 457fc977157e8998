package weights_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/weights"
)

func TestPiecesOfATensorReadTheirOwnRows(t *testing.T) {
	checkpoint, err := weights.Open("../../testdata/qwen3.5-moe")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, checkpoint.Close()) })
	const rows, rowBytes = 26, 2 * 27
	stack, err := checkpoint.Tensor("model.layers.0.mlp.experts.gate_up_proj", 5, rows, 27)
	require.NoError(t, err)
	whole := make([]byte, rows*rowBytes)
	require.NoError(t, stack.Read(whole, 3*rows*rowBytes))

	matrix, err := stack.Index(3)
	require.NoError(t, err)
	pieces, err := matrix.Split(2, 4, 9)
	require.NoError(t, err)
	require.Equal(t, []int{18, 27}, pieces[1].Shape)
	want := slices.Concat(whole[4*rowBytes:13*rowBytes], whole[17*rowBytes:])[5:]
	got := make([]byte, len(want))
	require.NoError(t, pieces[1].Read(got, 5))
	require.Equal(t, want, got)

	paired, err := pieces[1].Deinterleave(6)
	require.NoError(t, err)
	want = nil
	for _, row := range []int{4, 6, 8, 5, 7, 9, 10, 12, 18, 11, 17, 19, 20, 22, 24, 21, 23, 25} {
		want = append(want, whole[row*rowBytes:][:rowBytes]...)
	}
	require.NoError(t, paired.Read(got, 5))
	require.Equal(t, want[5:], got)

	_, err = matrix.Deinterleave(4)
	require.ErrorContains(t, err, "is not groups of 4 rows in pairs")
	require.ErrorContains(t, pieces[1].Read(got, 6), "cannot read")
	_, err = matrix.Split(2, 4, 8)
	require.ErrorContains(t, err, "is not 2 groups of [4 8] rows")
	_, err = stack.Index(5)
	require.ErrorContains(t, err, "has no element 5")
}
