package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSeedMinusOneIsRandom(t *testing.T) {
	answer := func(seed string) string {
		got := quire(t, "", "generate", tiny, "-n", "24", "--temperature=100", "--ignore-eos", "--seed", seed, "hello")
		require.Zero(t, got.status, got.errOut)
		return got.out
	}
	for seed, random := range map[string]bool{"-1": true, "0": false} {
		first := answer(seed)
		require.Equal(t, random, first != answer(seed), seed)
	}
	require.Contains(t, quire(t, "", "generate", tiny, "--seed", "-2", "hello").errOut, "-1 for a random seed")
}
