package hub

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzNames checks that no name, listing or ref leads out of the cache, and that a tag chooses listed files.
func FuzzNames(f *testing.F) {
	commit := strings.Repeat("a", 40)
	listed := `{"sha":"` + commit + `","siblings":[{"rfilename":"q/m-Q8_0-00001-of-00002.gguf"},` +
		`{"rfilename":"q/m-Q8_0-00002-of-00002.gguf"},{"rfilename":"m.Q4_K_M.GGUF"},{"rfilename":"../x.gguf"}]}`
	for _, name := range []string{"a/b", "a/b:q8_0@refs/pr/1", "a/b@v1:x.gguf", "a/b:\xFF"} {
		f.Add(name, []byte(listed), []byte(commit+"\r\n"))
	}
	stored := newCache(f.TempDir(), "a/b")
	require.NoError(f, makeParent(stored.ref(defaultRevision)))
	c := newClient(environment{endpoint: &url.URL{Host: "hub.invalid"}}, "a/b", nil)
	f.Fuzz(func(t *testing.T, name string, body, ref []byte) {
		inside := func(dir, path string) {
			require.True(t, strings.HasPrefix(path, dir+string(filepath.Separator)), path)
		}
		require.NoError(t, os.WriteFile(stored.ref(defaultRevision), ref, 0o600))
		if commit, ok := stored.commitOf(defaultRevision); ok {
			inside(filepath.Join(stored.dir, "snapshots"), stored.snapshot(commit).dir)
		}
		repo, tag, revision, ok := parseName(name)
		if !ok {
			return
		}
		cache := newCache("root", repo)
		require.Equal(t, "root", filepath.Dir(cache.dir))
		inside(filepath.Join(cache.dir, "refs"), cache.ref(revision))
		l, _ := c.parseListing(body, revision)
		chosen, _ := chooseVariant(l.files, tag)
		for _, file := range chosen {
			require.Contains(t, l.files, file)
			dir := cache.snapshot(l.commit).dir
			inside(dir, filepath.Join(dir, file))
		}
	})
}
