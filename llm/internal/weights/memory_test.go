package weights_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/race"
	"github.com/quire/quire/internal/safetensors"
	"github.com/quire/quire/llm/internal/fixture"
	"github.com/quire/quire/llm/internal/weights"
)

// peakGrowth returns by how many bytes resident memory, mapped files included, rises at most while f runs.
// Only Linux says.
func peakGrowth(t *testing.T, f func()) int64 {
	peak := func() (kibibytes int64) {
		_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
		must(fmt.Sscan(rest, &kibibytes))
		return kibibytes
	}
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil { // This resets the peak.
		t.Skip(err)
	}
	before := peak()
	f()
	return (peak() - before) << 10
}

func TestLoadingTakesLittleMoreMemoryThanTheWeights(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector multiplies the memory of buffers")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const experts, rows, groups, margin = 1024, 128, 32, 24 << 20
	zeros := make([]byte, experts*rows*groups*17) // 68 MiB of MXFP4
	folder := t.TempDir()
	require.NoError(t, safetensors.WriteFile(filepath.Join(folder, "model.safetensors"), tensors{
		"x_blocks": {Dtype: "U8", Shape: []int{experts, rows, groups, 16}, Data: zeros[experts*rows*groups:]},
		"x_scales": {Dtype: "U8", Shape: []int{experts, rows, groups}, Data: zeros[:experts*rows*groups]},
	}))
	file := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, fixture.GGUF{Tensors: []fixture.GGUFTensor{
		{Name: "x_blocks", Type: 39, Shape: []int{experts, rows, 32 * groups}, Data: zeros},
	}}.Write(file))

	for path, quantization := range map[string]string{folder: mxfp4, file: "null"} {
		var matrices weights.Matrices
		growth := peakGrowth(t, func() {
			stack := must(must(openJoined(t, path, quantization)).Tensor("x_blocks"))
			for expert := range experts {
				must(matrices.ByOutput(must(stack.Index(expert))))
			}
			require.NoError(t, matrices.Fill(t.Context(), nil))
		})
		require.EqualValues(t, experts*rows*groups*17, matrices.Bytes())
		require.InDelta(t, matrices.Bytes(), growth, margin)
		require.NoError(t, matrices.Close())
	}
}
