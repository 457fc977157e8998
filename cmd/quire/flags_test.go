package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzFlags gives values to three of the model's flags. Those that name a file or a model are left out.
func FuzzFlags(f *testing.F) {
	names := strings.Fields(`cache-memory cache-blocks max-state-blocks checkpoint-interval max-context max-batch-tokens
		max-sequences max-queue speculate context-shift keep-tokens kv-type block-size workers kernels
		evict evict-max evict-start evict-recent evict-rotate evict-queries evict-pool
		evict-history evict-mass evict-spare evict-anchor
		sparse-prefill sparse-tail sparse-start sparse-recent sparse-threshold sparse-block sparse-stride`)
	f.Add(uint8(0), "1.5 MiB", uint8(11), "q8", uint8(12), "16")
	f.Add(uint8(1), "9", uint8(9), "true", uint8(10), "7")
	f.Add(uint8(15), "kvcrush", uint8(16), "256", uint8(25), "mean")
	f.Add(uint8(15), "rkv", uint8(23), "0.5", uint8(22), "9223372036854775807")
	f.Add(uint8(26), "xattention", uint8(31), "16", uint8(30), "1e-3")
	f.Add(uint8(5), "9223372036854775807", uint8(8), "9223372036854775807", uint8(6), "9223372036854775807")
	f.Fuzz(func(t *testing.T, a uint8, x string, b uint8, y string, c uint8, z string) {
		flag := func(i uint8, value string) string { return "--" + names[int(i)%len(names)] + "=" + value }
		got := quire(t, "", "generate", tiny, "-n", "2", flag(a, x), flag(b, y), flag(c, z), "hi")
		require.NotContains(t, got.errOut, "panic: ")
		if got.status == 0 {
			require.Contains(t, got.errOut, "[prompt: ")
		} else {
			require.Regexp(t, `^quire: `, got.errOut)
			require.Empty(t, got.out)
		}
	})
}
