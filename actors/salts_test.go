package actors_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

func salted(salt string, tokens []int32) messages.Prompt {
	return messages.Prompt{Tokens: tokens, Salt: salt, Label: salt}
}

func TestPurgeRemovesOneSaltFromMemoryAndFolder(t *testing.T) {
	dir := t.TempDir()
	otherModel := func(c *actors.Config) { c.Identity = "other" }
	leave(t, salted("alice", count(0, 12)), inFolder(dir), otherModel)
	r := start(t, 64, inFolder(dir))
	leave(t, salted("alice", count(50, 12)), inFolder(dir)) // by another process
	r.run(salted("alice", count(0, 12))).Close()
	r.run(salted("bob", count(0, 12))).Close()

	require.NoError(t, r.Purge(t.Context(), "alice"))
	require.Zero(t, r.hit(salted("alice", count(0, 12))))
	require.Zero(t, r.hit(salted("alice", count(50, 12))))
	require.Equal(t, 11, r.hit(salted("bob", count(0, 12))))
	eventually(t, "the files are bob's and the other model's", func() bool {
		paths, _ := filesIn(t, dir)
		return len(paths) >= 6
	})

	require.NoError(t, r.PurgeAll(t.Context()))
	r.requireBlocks(0, 0)
	require.NoError(t, r.Close())
	paths, bytes := filesIn(t, dir)
	require.Len(t, paths, 3)
	require.Equal(t, bytes, r.FolderStats().Bytes)
	require.Equal(t, 11, start(t, 64, inFolder(dir), otherModel).hit(salted("alice", count(0, 12))))
}

func TestPurgeFindsFilesThatHaveLostTheirParents(t *testing.T) {
	dir := t.TempDir()
	leave(t, salted("alice", count(0, 4)), inFolder(dir))
	heads, _ := filesIn(t, dir)
	leave(t, salted("alice", count(0, 12)), inFolder(dir))
	require.NoError(t, os.Remove(heads[0]))
	require.NoError(t, start(t, 64, inFolder(dir)).Purge(t.Context(), "alice"))
	paths, _ := filesIn(t, dir)
	require.Empty(t, paths)
}

func TestPurgeFindsFilesThatNameNoSalt(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/folder-v1")))
	r := start(t, 64, windowed(6, false), func(c *actors.Config) { c.Kernels = asm.Go }, inFolder(dir))
	require.NoError(t, r.Purge(t.Context(), "pepper"))
	paths, _ := filesIn(t, dir)
	require.Len(t, paths, 2)
	require.NoError(t, r.Purge(t.Context(), "salt"))
	paths, _ = filesIn(t, dir)
	require.Empty(t, paths)
}

func TestADumpOfOneSaltShowsNothingOfOthers(t *testing.T) {
	use := func(r *rig, salt string) {
		r.run(salted(salt, count(0, 9))).Close()
		r.run(salted(salt, count(0, 6))).fork()
	}
	alone, shared := start(t, 64), start(t, 64)
	use(alone, "alice")
	use(shared, "alice")
	use(shared, "bob")

	want, err := alone.DumpOf(t.Context(), "alice")
	require.NoError(t, err)
	got, err := shared.DumpOf(t.Context(), "alice")
	require.NoError(t, err)
	require.Equal(t, want, got)
	whole, err := alone.Dump(t.Context())
	require.NoError(t, err)
	require.Equal(t, whole.Blocks, got.Blocks)
	require.Equal(t, whole.Stats.Held, got.Stats.Held)
	require.Equal(t, whole.Stats.Evictable, got.Stats.Evictable)

	blocks, err := shared.BlockMapOf(t.Context(), "carol", 4)
	require.NoError(t, err)
	require.Empty(t, blocks.Sequences)
	for _, block := range blocks.Blocks {
		require.EqualValues(t, -1, block.Group)
	}
}
