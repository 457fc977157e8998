package llm

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChunksStopWhereThePromptEnds(t *testing.T) {
	next := func(c chunking, computed int) int {
		tokens, _ := c.next(&branch{tokens: make([]int32, 900), computed: computed}, 100)
		return tokens
	}
	require.Equal(t, 870, next(chunking{}, 30))
	require.Equal(t, 70, next(chunking{apart: true, later: 50}, 30))
	require.Equal(t, 50, next(chunking{apart: true, later: 50}, 100))
	require.Equal(t, 64, next(chunking{apart: true, whole: 64}, 30))
	require.Equal(t, 800, next(chunking{apart: true, whole: 64}, 100))
}
