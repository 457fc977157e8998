package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSoak(t *testing.T) {
	got := quire(t, "", "soak", "--duration=0", "--seed=5", "--users=20")
	require.Zero(t, got.status, got.errOut)
	require.Equal(t, "soaking for 0s from seed 5\n", got.errOut[:27])
	require.Regexp(t, `(?m)^ +[\d,]+  commit\n(.*\n)*no fault in \w+: 2 rounds, 16,000 operations; `, got.out)

	require.Contains(t, quire(t, "", "soak", "--users=10001").errOut, "a soak takes 1 to 10000 users")
	require.Equal(t, exitUsage, quire(t, "", "soak", "--duration=10").status)
}

func TestVersionFlag(t *testing.T) {
	require.Equal(t, outcome{out: version() + "\n"}, quire(t, "", "--version"))
}
