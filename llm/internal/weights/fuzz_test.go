package weights

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzIndex checks that an index opens only shards in its folder, and finds each tensor in the right one.
func FuzzIndex(f *testing.F) {
	outer := f.TempDir()
	dir := filepath.Join(outer, "m")
	require.NoError(f, os.Mkdir(dir, 0o700))
	for name, data := range shardedFolder(nil) {
		require.NoError(f, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		require.NoError(f, os.WriteFile(filepath.Join(outer, name), data, 0o600))
	}
	f.Add(shardedFolder(nil)[indexFileName])
	f.Add([]byte(`{"weight_map": {"a": "../1", "b": "./2"}}`))
	f.Fuzz(func(t *testing.T, index []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, indexFileName), index, 0o600))
		c, err := Open(dir)
		if err != nil {
			return
		}
		require.NotEmpty(t, c.tensors)
		for name, tensor := range c.tensors {
			require.Equal(t, filepath.Join(dir, map[string]string{"a": "1", "b": "2"}[name]), tensor.file.Name())
		}
		require.NoError(t, c.Close())
	})
}
