package weights

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quire/quire/asm"
)

// folderContents maps file names to their bytes.
type folderContents map[string][]byte

func (contents folderContents) write(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, data := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	return dir
}

func openCheckpoint(t *testing.T, dir string) *Checkpoint {
	t.Helper()
	c, err := Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func TestTensors(t *testing.T) {
	c := openCheckpoint(t, folderContents{singleFileName: mixedFile()}.write(t))
	assert.Equal(t, []string{"bf16", "empty", "f16", "f32", "ids", "nibbles"}, c.Names())
	assert.True(t, c.Has("ids"))
	assert.False(t, c.Has(metadataKey))

	for name, want := range map[string]struct {
		elem  asm.Type
		shape []int
	}{"f32": {asm.F32, []int{2, 3}}, "f16": {asm.F16, []int{3}}, "bf16": {asm.BF16, []int{}}} {
		tensor, err := c.Tensor(name)
		require.NoError(t, err)
		assert.Equal(t, name, tensor.Name)
		assert.Equal(t, want.elem, tensor.Type)
		assert.Equal(t, want.shape, tensor.Shape)
	}

	_, err := c.Tensor("absent")
	assert.ErrorContains(t, err, `tensor "absent" is missing`)
	_, err = c.Tensor("ids", 2)
	assert.ErrorContains(t, err, `tensor "ids" has dtype I64`)
	_, err = c.Tensor("f32", 3, 2)
	assert.ErrorContains(t, err, `tensor "f32" has shape [2 3], but the model needs [3 2]`)
}

func TestTensorRead(t *testing.T) {
	dir := folderContents{singleFileName: mixedFile()}.write(t)
	c := openCheckpoint(t, dir)
	tensor, err := c.Tensor("f16", 3)
	require.NoError(t, err)

	got := make([]byte, 6)
	var readers sync.WaitGroup
	for offset := 0; offset < len(got); offset += 2 {
		readers.Go(func() { assert.NoError(t, tensor.Read(got[offset:offset+2], int64(offset))) })
	}
	readers.Wait()
	assert.Equal(t, []byte{24, 25, 26, 27, 28, 29}, got)

	for _, offset := range []int64{-1, 1, math.MaxInt64} {
		assert.ErrorContains(t, tensor.Read(got, offset), "cannot read 6 bytes at offset")
	}
	require.NoError(t, os.Truncate(filepath.Join(dir, singleFileName), lengthFieldSize))
	assert.ErrorContains(t, tensor.Read(got, 0), "cut short after it was opened")
	require.NoError(t, c.Close())
	assert.ErrorIs(t, tensor.Read(got, 0), os.ErrClosed)
}

func TestOpenNamesBadFileAndCause(t *testing.T) {
	for want, file := range badFiles() {
		dir := folderContents{singleFileName: file}.write(t)
		_, err := Open(dir)
		assert.ErrorContains(t, err, filepath.Join(dir, singleFileName)+": ")
		assert.ErrorContains(t, err, want)
	}
}

// shardedFolder has tensor a in shard 1 and b in shard 2, unless changed.
func shardedFolder(changes folderContents) folderContents {
	contents := folderContents{
		indexFileName: []byte("\uFEFF" + `{"weight_map": {"a": "1", "b": "2"}}`),
		"1":           safetensorsFile(4, entryJSON("a", "F32", "[1]", 0, 4)),
		"2":           safetensorsFile(4, entryJSON("b", "F16", "[2]", 0, 4)),
	}
	maps.Copy(contents, changes)
	return contents
}

func TestOpenFollowsLinks(t *testing.T) {
	blobs, snapshot, link := shardedFolder(nil).write(t), t.TempDir(), filepath.Join(t.TempDir(), "my model")
	if err := os.Symlink(snapshot, link); err != nil {
		t.Skip(err)
	}
	for name := range shardedFolder(nil) {
		require.NoError(t, os.Symlink(filepath.Join(blobs, name), filepath.Join(snapshot, name)))
	}
	assert.Equal(t, []string{"a", "b"}, openCheckpoint(t, link).Names())
}

func TestOpenPrefersSingleFile(t *testing.T) {
	c := openCheckpoint(t, shardedFolder(folderContents{singleFileName: mixedFile()}).write(t))
	assert.True(t, c.Has("f32"))
	assert.False(t, c.Has("a"))
}

func TestOpenExplainsBadFolder(t *testing.T) {
	indexed := func(index string) folderContents { return shardedFolder(folderContents{indexFileName: []byte(index)}) }
	for want, contents := range map[string]folderContents{
		"has neither model.safetensors nor":        {},
		"pytorch_model.bin is in PyTorch's pickle": {"pytorch_model.bin": nil},
		"Model.SafeTensors is there, but needs":    {"Model.SafeTensors": nil},

		"index.json: not a valid index":      indexed(`{"weight_map":`),
		"index.json: the file is a Git LFS":  indexed("version https://git-lfs.github.com/spec/v1"),
		"no tensor is listed":                indexed(`{}`),
		"shard 3 is missing":                 indexed(`{"weight_map": {"a": "3"}}`),
		"not a regular file":                 indexed(`{"weight_map": {"a": "."}}`),
		`shard "../1" lies outside`:          indexed(`{"weight_map": {"a": "../1"}}`),
		`shard "/1" lies outside`:            indexed(`{"weight_map": {"a": "/1"}}`),
		`"c" is listed in 1, which lacks it`: indexed(`{"weight_map": {"c": "1"}}`),
		`"a" is listed in 2, which lacks it`: indexed(`{"weight_map": {"a": "2", "b": "1"}}`),

		"2: the file is empty":  shardedFolder(folderContents{"2": nil}),
		`tensor "a" is also in`: shardedFolder(folderContents{"2": shardedFolder(nil)["1"]}),
	} {
		dir := contents.write(t)
		_, err := Open(dir)
		assert.ErrorContains(t, err, dir)
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestOpenWhatTransformersWrote(t *testing.T) {
	for name, want := range map[string]asm.Type{"llama": asm.F32, "llama-linear": asm.F16, "qwen3": asm.BF16} {
		c := openCheckpoint(t, filepath.Join("..", "..", "testdata", name))
		for _, tensorName := range []string{"model.embed_tokens.weight", "lm_head.weight"} {
			tensor, err := c.Tensor(tensorName)
			require.NoError(t, err)
			assert.Equal(t, want, tensor.Type)
			assert.Equal(t, 301, tensor.Shape[0])
		}
	}
}
