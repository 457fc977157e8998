package vmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/vmem"
)

func TestLargeBlocksAreStaggeredForUnderOnePercent(t *testing.T) {
	for size := 64; size < 1<<20; size += 64 {
		stride := vmem.Stride(size)
		require.True(t, stride >= size && 100*stride <= 101*size && stride%64 == 0, size)
		require.True(t, size < 64<<10 || stride%4096 != 0, size)
	}
}
