package gguf

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/llm/internal/fixture"
)

// writeParts splits the sample in three, of which the first has only metadata. A nil part is left out.
func writeParts(t *testing.T, change func(parts []*fixture.GGUF)) (paths []string) {
	dir, whole := t.TempDir(), sample()
	parts := []*fixture.GGUF{
		{Metadata: whole.Metadata},
		{Metadata: map[string]any{}, Tensors: whole.Tensors[:1]},
		{Metadata: map[string]any{}, Tensors: whole.Tensors[1:]},
	}
	for i, part := range parts {
		part.Metadata["split.no"] = uint16(i)
		part.Metadata["split.count"] = uint16(3)
		part.Metadata["split.tensors.count"] = int32(2)
	}
	change(parts)
	for i, part := range parts {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("m-%05d-of-00003.gguf", i+1)))
		if part != nil {
			require.NoError(t, part.Write(paths[i]))
		}
	}
	return paths
}

func TestAnyPartOpensTheWhole(t *testing.T) {
	var size int
	paths := writeParts(t, func(p []*fixture.GGUF) { size = len(p[0].Bytes()) + len(p[1].Bytes()) + len(p[2].Bytes()) })
	for _, path := range paths {
		file, err := Open(path)
		require.NoError(t, err)
		assert.Equal(t, paths[0], file.Path)
		assert.Equal(t, int64(size), file.Bytes)
		assert.Equal(t, "tiny", file.Metadata["name"])
		assertTensors(t, sample().Tensors, file)

		require.NoError(t, file.Close())
		for _, tensor := range file.Tensors {
			assert.ErrorIs(t, tensor.File.Close(), os.ErrClosed)
		}
	}
}

func TestALinkToAPartOpensTheWhole(t *testing.T) {
	paths := writeParts(t, func([]*fixture.GGUF) {})
	blob := filepath.Join(t.TempDir(), "blob")
	near := filepath.Join(filepath.Dir(paths[0]), "near")
	far := filepath.Join(t.TempDir(), "far.gguf")
	require.NoError(t, os.Rename(paths[1], blob))
	if err := os.Symlink(blob, paths[1]); err != nil {
		t.Skip("links cannot be made here:", err)
	}
	require.NoError(t, os.Symlink(filepath.Base(paths[1]), near))
	require.NoError(t, os.Symlink(near, far))

	file, err := Open(far)
	require.NoError(t, err)
	assertTensors(t, sample().Tensors, file)
	require.NoError(t, file.Close())
}

func TestPartsMustFit(t *testing.T) {
	for want, change := range map[string]func([]*fixture.GGUF){
		"part 1 of 3 of the model is missing":     func(p []*fixture.GGUF) { p[0] = nil },
		"m-00003-of-00003.gguf":                   func(p []*fixture.GGUF) { p[2] = nil },
		"it is part 1 of 3":                       func(p []*fixture.GGUF) { p[2].Metadata["split.no"] = 0 },
		"it is part 3 of 4":                       func(p []*fixture.GGUF) { p[2].Metadata["split.count"] = 4 },
		"of a model with 9 tensors":               func(p []*fixture.GGUF) { p[2].Metadata["split.tensors.count"] = 9 },
		"split.no is missing":                     func(p []*fixture.GGUF) { delete(p[2].Metadata, "split.no") },
		"split.no is 3 and split.count is 3":      func(p []*fixture.GGUF) { p[1].Metadata["split.no"] = 3 },
		"must end in -00001-of-00003.gguf":        func(p []*fixture.GGUF) { p[1].Metadata["split.no"] = 0 },
		"hold 1 tensors, but split.tensors.count": func(p []*fixture.GGUF) { p[2].Tensors = nil },
		`tensor "norm" appears twice`:             func(p []*fixture.GGUF) { p[2].Tensors = p[1].Tensors },
	} {
		_, err := Open(writeParts(t, change)[1])
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestMergedPartsAreOneFile(t *testing.T) {
	file, err := openBytes(t, withKey("split.count", uint16(0)))
	require.NoError(t, err)
	assertTensors(t, sample().Tensors, file)
}
