package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestArchivesHoldTheProgramAndLicences(t *testing.T) {
	dir := t.TempDir()
	b := &bundle{name: "quire-v1", program: "quire", files: map[string]string{"quire": filepath.Join(dir, "binary")}}
	require.ErrorContains(t, b.addLicences("example.com/m", dir), "example.com/m has no licence file")
	for _, name := range []string{"binary", "License.txt"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	require.NoError(t, b.addLicences("example.com/m", dir))

	name, archive, err := b.pack()
	require.NoError(t, err)
	require.Equal(t, "quire-v1.tar.gz", name)
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	modes := map[string]int64{}
	r := tar.NewReader(plain)
	for header, err := r.Next(); err == nil; header, err = r.Next() {
		modes[header.Name] = header.Mode
	}
	require.Equal(t, map[string]int64{"quire-v1/quire": 0o755, "quire-v1/licenses/example.com/m/License.txt": 0o644},
		modes)

	b.zip = true
	name, archive, err = b.pack()
	require.NoError(t, err)
	require.Equal(t, "quire-v1.zip", name)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	content, err := fs.ReadFile(files, "quire-v1/quire")
	require.NoError(t, err)
	require.Equal(t, "binary", string(content))
}

func TestTheManualLinksOnlyToItself(t *testing.T) {
	root := os.DirFS("../..")
	link := regexp.MustCompile(`\]\(([^)#:]+)[)#]`)
	var shipped []string
	for _, pattern := range manual {
		names, err := fs.Glob(root, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		shipped = append(shipped, names...)
	}
	for _, name := range shipped {
		text, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		if path.Ext(name) != ".md" {
			continue
		}
		for _, match := range link.FindAllSubmatch(text, -1) {
			require.Contains(t, shipped, path.Join(path.Dir(name), string(match[1])), "a link in %s", name)
		}
	}
}
