package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWindowAndOrderFlagsReachTheSampler(t *testing.T) {
	answer := func(flag string) string {
		got := quire(t, "", "generate", tiny, "-n", "24", "--ignore-eos", "--seed=1", "--temperature=3", "--top-p=0.5",
			"--repetition-penalty=0.2", flag, "hello")
		require.Zero(t, got.status, got.errOut)
		return got.out
	}
	plain := answer("--penalty-window=0")
	require.Equal(t, plain, answer("--no-temperature-last"))
	require.NotEqual(t, plain, answer("--temperature-last"))
	require.NotEqual(t, plain, answer("--penalty-window=1"))
}
