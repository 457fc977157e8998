package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChatWithoutATemplateFails(t *testing.T) {
	run := func(input, command string, args ...string) outcome {
		return quire(t, input, append([]string{command, "--model=../../llm/testdata/gpt2", "-n", "1"}, args...)...)
	}
	for _, got := range []outcome{run("a\nb\n", "chat"), run("a", "generate", "--system=b")} {
		require.Equal(t, 1, got.status)
		require.Contains(t, got.errOut, "--chat-template")
	}
	for _, got := range []outcome{run("a\nb\n", "chat", "--raw"), run("a", "generate")} {
		require.Zero(t, got.status, got.errOut)
	}
}
