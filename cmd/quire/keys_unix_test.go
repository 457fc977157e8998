//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEachKeyIsATenantAndSIGHUPRereadsTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(file, []byte("shop third\n"), 0o600))
	url, stop := serve(t, "--api-key=first", "--api-key=sec,ond", "--api-keys-file="+file)
	defer stop()
	ask := func(key string) string {
		return post(t, url+"/v1/completions", key, `{"prompt": [1, 2, 3, 4, 5], "max_tokens": 1}`)
	}
	for _, key := range []string{"first", "sec,ond", "third"} {
		require.Contains(t, ask(key), `"cached_tokens":0`, key)
		require.Contains(t, ask(key), `"cached_tokens":4`, key)
	}

	require.NoError(t, os.WriteFile(file, []byte("shop rotated\n"), 0o600))
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	for deadline := time.Now().Add(time.Minute); !strings.Contains(ask("third"), "invalid_api_key"); {
		require.True(t, time.Now().Before(deadline), "the old key still works")
	}
	require.Contains(t, ask("rotated"), `"cached_tokens":4`, "the tenant keeps its cache under a new key")
	require.Contains(t, ask("first"), `"cached_tokens":4`)
}

func TestABadFileOfKeysStopsTheStart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(file, []byte("# keys\nlonely-secret\n"), 0o600))
	got := quire(t, "", "serve", tiny, "--listen=127.0.0.1:0", "--api-keys-file="+file)
	require.Equal(t, 1, got.status)
	require.Contains(t, got.errOut, "line 2: it must have a name")
	require.NotContains(t, got.errOut, "lonely-secret")
}
