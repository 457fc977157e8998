package cluster_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/quire/quire/cluster"
)

func TestAKeyIsMadeOnceAndReadAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "cluster.key")
	var want []byte
	for _, first := range []bool{true, false} {
		created, err := cluster.CreateKey(path)
		require.NoError(t, err)
		require.Equal(t, first, created)
		key, err := cluster.ReadKey(path)
		require.NoError(t, err)
		require.Regexp(t, "^[0-9a-f]{64}$", string(key))
		require.Equal(t, !first, bytes.Equal(want, key))
		want = key
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	if info, err := entries[0].Info(); runtime.GOOS != "windows" {
		require.NoError(t, err)
		require.EqualValues(t, 0o600, info.Mode())
	}

	read := func(content string) ([]byte, error) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return cluster.ReadKey(path)
	}
	text := string(want)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")
	require.NoError(t, err)
	for _, saved := range []string{text, "\ufeff" + text + "\r\n", " " + text + "\n\n", wide} {
		key, err := read(saved)
		require.NoError(t, err)
		require.Equal(t, want, key)
	}
	raw := bytes.Repeat([]byte{0x80, 0, 0xff, 0x0a, 0xc3, 0x28, 1, 2}, 4)
	key, err := read(string(raw))
	require.NoError(t, err)
	require.Equal(t, raw, key)
	for content, want := range map[string]string{
		"": "has 0 bytes", "secret\n": "has 6 bytes", string(make([]byte, 5000)): "no key file",
	} {
		_, err := read(content)
		require.ErrorContains(t, err, want)
	}
}
