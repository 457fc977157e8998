//go:build unix

package llm_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm"
)

func TestAHungReadHoldsUpNeitherOtherPromptsNorClose(t *testing.T) {
	config := llm.Config{Model: "testdata/llama", CacheDir: t.TempDir(), CacheBlocks: 4}
	m, unlucky := open(t, config), ask(text(1, 30), 1)
	generate(t, m, unlucky)
	require.NoError(t, m.Close())
	m = open(t, config)
	_, err := m.Explain(t.Context(), unlucky) // It waits until the folder is listed.
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(config.CacheDir, "*.kv"))
	require.NoError(t, err)
	require.NoError(t, os.Remove(files[0]))
	require.NoError(t, syscall.Mkfifo(files[0], 0o600))
	pipe, err := os.OpenFile(files[0], os.O_RDWR, 0) // Closing it ends the read.
	require.NoError(t, err)
	defer func() { require.NoError(t, pipe.Close()) }()

	wait, done := m.SubmitOne(t.Context(), unlucky)
	require.Eventually(t, func() bool {
		stats, err := m.Stats(t.Context())
		return err == nil && stats.Held > 0
	}, time.Minute, time.Millisecond)
	generate(t, m, ask(text(2, 9), 5))
	require.False(t, done())
	require.Len(t, generate(t, m, ask(text(3, 100), 0)).Tokens, 28, "it gets the block that the read holds")
	results, err := wait()
	require.NoError(t, err)
	requireCold(t, openTiny(t), unlucky, results...)
	require.NoError(t, m.Close())
}
