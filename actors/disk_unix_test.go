//go:build unix

package actors_test

import (
	"context"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/messages"
)

// hang puts a named pipe in place of a file, so that reading it waits until the test ends.
func hang(t *testing.T, path string) {
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pipe.Close()) })
}

func TestAReadThatHangsIsAMissForItsPromptAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	leave(t, messages.Prompt{Tokens: count(0, 4)}, inFolder(dir))
	hung, _ := filesIn(t, dir)
	leave(t, messages.Prompt{Tokens: count(50, 12)}, inFolder(dir))
	r := start(t, 64, inFolder(dir))
	_, err := r.Explain(t.Context(), messages.Prompt{}) // It waits until the folder is listed.
	require.NoError(t, err)
	hang(t, hung[0])

	require.Zero(t, r.reuse(count(0, 6)...))
	require.EqualValues(t, 1, r.FolderStats().ReadFailures)
	require.Equal(t, 11, r.reuse(count(50, 12)...))
	require.EqualValues(t, 11, r.FolderStats().HitTokens)
	r.requireBlocks(0, 3)
}

func TestNeitherCancellingNorClosingWaitsForAHungRead(t *testing.T) {
	dir := t.TempDir()
	prompt := messages.Prompt{Tokens: count(0, 4)}
	leave(t, prompt, inFolder(dir))
	hung, _ := filesIn(t, dir)
	r := start(t, 64, inFolder(dir))
	_, err := r.Explain(t.Context(), prompt)
	require.NoError(t, err)
	hang(t, hung[0])

	ctx, cancel := context.WithCancel(t.Context())
	for _, interrupt := range []func(){cancel, func() { require.NoError(t, r.Close()) }} {
		opened := make(chan error)
		go func(ctx context.Context) { opened <- errorOf(r.Open(ctx, prompt)) }(ctx)
		eventually(t, "it reads", func() bool { return r.stats().Held > 0 })
		require.Zero(t, r.openPrompt(messages.Prompt{Tokens: prompt.Tokens, MemoryOnly: true}).Reused())
		interrupt()
		require.Error(t, <-opened)
		ctx = t.Context()
	}
	require.Zero(t, r.FolderStats().ReadFailures, "no read ran into its deadline")
}
