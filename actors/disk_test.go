package actors_test

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/messages"
)

func inFolder(dir string) func(*actors.Config) {
	return func(c *actors.Config) { c.CacheDir, c.Identity = dir, "model" }
}

func logTo(log *bytes.Buffer) func(*actors.Config) {
	return func(c *actors.Config) {
		c.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
}

// leave computes a prompt in a runtime of its own and closes that, which leaves the prompt in the folder.
func leave(t *testing.T, prompt messages.Prompt, options ...func(*actors.Config)) {
	r := start(t, 64, options...)
	r.run(prompt)
	require.NoError(t, r.Close())
}

func filesIn(t *testing.T, dir string) (paths []string, bytes int64) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.kv"))
	require.NoError(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bytes += info.Size()
		}
	}
	return paths, bytes
}

func TestTheFolderServesLaterProcessesToTheToken(t *testing.T) {
	for _, layers := range []func(*actors.Config){withRoPE, windowed(6, false)} {
		dir := filepath.Join(t.TempDir(), "new", "cache")
		r := start(t, 64, layers, inFolder(dir))
		r.fill(count(0, 17)...).add(17, 18) // Still open at the end, with an unpublished tail.
		require.NoError(t, r.Close())

		for _, same := range []int{0, 1, 4, 10, 18, 19} {
			require.Equal(t, same, start(t, 64, layers, inFolder(dir)).reuse(append(count(0, same), 99)...))
		}
		paths, _ := filesIn(t, dir)
		require.Len(t, paths, 5, "a longer last block replaces a shorter")
		for _, path := range append(paths, dir) {
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.True(t, info.Mode().Perm()&0o077 == 0 || runtime.GOOS == "windows", "%s is private", path)
		}
	}
}

func TestTheFolderKeepsSaltsKeysAndModelsApart(t *testing.T) {
	dir := t.TempDir()
	keys := []messages.Key{{From: 6, To: 8, Key: "cat.png"}}
	leave(t, messages.Prompt{Tokens: count(0, 12), Salt: "alice", Keys: keys}, inFolder(dir))
	reused := func(salt string, keys []messages.Key, identity string) int {
		r := start(t, 64, inFolder(dir), func(c *actors.Config) { c.Identity = identity })
		s := r.openPrompt(messages.Prompt{Tokens: count(0, 12), Salt: salt, Keys: keys})
		s.check()
		return s.Reused()
	}
	require.Equal(t, 11, reused("alice", keys, "model"))
	require.Equal(t, 6, reused("alice", nil, "model"))
	require.Zero(t, reused("bob", keys, "model"))
	require.Zero(t, reused("alice", keys, "fine-tune"))
}

func TestEvictedPrefixesComeBackFromTheFolder(t *testing.T) {
	dir := t.TempDir()
	r := start(t, 4, inFolder(dir))
	for i := range 3 {
		r.fill(count(100*i, 15)...).Close()
		eventually(t, "the prompt is saved", func() bool {
			paths, _ := filesIn(t, dir)
			return len(paths) == 4*(i+1)
		})
	}
	for i := range 2 {
		require.Equal(t, 15, r.reuse(count(100*i, 16)...))
	}
}

func TestSavingNeverCausesAShortage(t *testing.T) {
	r := start(t, 4, inFolder(t.TempDir()))
	for i := range 200 {
		r.fill(count(i/2, 16)...).Close()
	}
}

func TestBadFilesAreLoggedMisses(t *testing.T) {
	for message, spoil := range map[string]func(file []byte) []byte{
		"cut short within block 0":     func(file []byte) []byte { return file[:len(file)-9] },
		"cut short within its first":   func([]byte) []byte { return nil },
		"does not match its checksum":  func(file []byte) []byte { file[len(file)-9] ^= 1; return file },
		"not a file that Quire saved":  func([]byte) []byte { return []byte("hello") },
		"a newer Quire wrote it":       func(file []byte) []byte { file[8]++; return file },
		"other tokens than its name s": func(file []byte) []byte { return reworded(t, file, "[4,", "[5,") },
	} {
		dir := t.TempDir()
		log := new(bytes.Buffer)
		leave(t, messages.Prompt{Tokens: count(0, 12)}, inFolder(dir))
		paths, _ := filesIn(t, dir)
		for _, path := range paths {
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			if bytes.Contains(file, []byte("[4,5,6,7]")) {
				require.NoError(t, os.WriteFile(path, spoil(file), 0o600))
			}
		}

		r := start(t, 64, inFolder(dir), logTo(log))
		require.Equal(t, 4, r.fill(count(0, 12)...).Reused())
		require.NoError(t, r.Close())
		require.Contains(t, log.String(), message)
		require.Equal(t, 11, start(t, 64, inFolder(dir)).reuse(count(0, 12)...), "the file was written anew")
	}
}

func TestAFolderThatFailsCostsOnlyCachedWork(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	log := new(bytes.Buffer)
	leave(t, messages.Prompt{Tokens: count(0, 12)}, inFolder(dir))
	r := start(t, 64, inFolder(dir), logTo(log))
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	require.Zero(t, r.fill(count(0, 30)...).Reused())
	r.fill(count(50, 30)...)
	require.NoError(t, r.Close())
	require.Equal(t, 1, bytes.Count(log.Bytes(), []byte("cannot save")))
}

func TestWhatTheFolderLostIsSavedAgainFromMemory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	r := start(t, 64, inFolder(dir))
	r.fill(count(0, 16)...).Close()
	eventually(t, "the head is saved", func() bool {
		paths, _ := filesIn(t, dir)
		return len(paths) == 4
	})
	require.NoError(t, os.RemoveAll(dir))
	r.fill(count(0, 30)...)
	require.NoError(t, r.Close())
	require.Equal(t, 30, start(t, 64, inFolder(dir)).reuse(count(0, 31)...))
}

func TestAPrefixThatAlwaysHitsInMemoryStaysInTheFolder(t *testing.T) {
	dir := t.TempDir()
	r := start(t, 64, inFolder(dir), func(c *actors.Config) { c.CacheDirSize = 30_000 })
	for i := range 30 {
		r.fill(count(100*(i+1), 16)...).Close()
		r.fill(count(0, 16)...).Close()
	}
	require.NoError(t, r.Close())
	require.Equal(t, 15, start(t, 64, inFolder(dir)).reuse(count(0, 16)...))
}

func TestTheFolderKeepsToItsLimitAndToItsOwnFiles(t *testing.T) {
	dir := t.TempDir()
	longAgo := time.Now().Add(-time.Hour)
	for _, name := range []string{"notes.kv", "quire-1.part"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), longAgo, longAgo))
	}
	leave(t, messages.Prompt{Tokens: count(100, 40)}, inFolder(dir))
	paths, size := filesIn(t, dir)
	for _, path := range paths {
		require.NoError(t, os.Chtimes(path, longAgo, longAgo))
	}

	limited := func(c *actors.Config) { c.CacheDirSize = size * 3 / 2 }
	leave(t, messages.Prompt{Tokens: count(200, 40)}, inFolder(dir), limited)
	_, after := filesIn(t, dir)
	require.LessOrEqual(t, after, size*3/2)
	require.FileExists(t, filepath.Join(dir, "notes.kv"))
	require.NoFileExists(t, filepath.Join(dir, "quire-1.part"), "what a killed process left")

	r := start(t, 64, inFolder(dir))
	require.Equal(t, 40, r.reuse(count(200, 41)...))
	require.Contains(t, []int{12, 16, 20}, r.reuse(count(100, 41)...), "the older prompt lost its tail, not its head")
}

func TestTwoProcessesShareAFolder(t *testing.T) {
	dir := t.TempDir()
	smallFolder := func(c *actors.Config) { c.CacheDirSize = 8000 }
	rigs := []*rig{start(t, 16, inFolder(dir)), start(t, 16, inFolder(dir), smallFolder)}
	for i := range 60 {
		rigs[i%2].fill(slices.Concat(count(0, 9), count(i%7, 20))...).Close()
	}
}

func TestEveryFolderFormatVersionOpens(t *testing.T) {
	plain := func(c *actors.Config) { c.Kernels = asm.Go }
	prompt := messages.Prompt{Tokens: count(0, 7), Salt: "salt", Keys: []messages.Key{{From: 2, To: 5, Key: "image"}}}
	if *writeFormats {
		leave(t, prompt, windowed(6, false), plain, inFolder("testdata/folder-v1"))
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/folder-v1")))
	require.Equal(t, 6, start(t, 64, windowed(6, false), plain, inFolder(dir)).run(prompt).Reused())
}

func TestTheFolderIsReadForMessagesToo(t *testing.T) {
	dir := t.TempDir()
	prompt := messages.Prompt{Tokens: count(0, 12)}
	leave(t, prompt, inFolder(dir))
	r, system := startInSystem(t, inFolder(dir))
	require.Equal(t, 11, ask[messages.Opened](newClient(t, system), r.PID(), &messages.Open{Prompt: prompt}).Reused)
}

func TestSavingResumesOnceTheFolderWorksAgain(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "cache")
	r := start(t, 64, inFolder(dir))
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	r.fill(count(0, 16)...).Close()
	eventually(t, "a save has failed", func() bool { return r.FolderStats().WriteFailures > 0 })

	require.NoError(t, os.Remove(dir))
	eventually(t, "all is saved, with no new prompt", func() bool {
		paths, bytes := filesIn(t, dir)
		return len(paths) == 4 && bytes == r.FolderStats().Bytes
	})
}

func TestExplainSaysWhatOpenDelivers(t *testing.T) {
	for name, layers := range mixtures {
		dir := t.TempDir()
		rng := rand.New(rand.NewPCG(3, 4))
		onDisk := 0
		prompt := func() messages.Prompt {
			p := messages.Prompt{Tokens: append(count(0, rng.IntN(60)), count(100*rng.IntN(3), 1+rng.IntN(9))...)}
			p.Granularity.Multiple = 8 * rng.IntN(2)
			return p
		}
		first := start(t, 400, layers, inFolder(dir))
		for range 20 {
			first.run(prompt()).Close()
		}
		require.NoError(t, first.Close())

		for round := range 25 {
			r := start(t, 6+rng.IntN(40), layers, inFolder(dir))
			r.fill(count(900, 3)...) // It holds some of the memory.
			for range 4 {
				if paths, _ := filesIn(t, dir); round > 10 && len(paths) > 0 && rng.IntN(5) == 0 {
					damage(t, paths[rng.IntN(len(paths))])
				}
				p := prompt()
				reuse, err := r.Explain(t.Context(), p)
				require.NoError(t, err)
				s := r.openPrompt(p)
				require.Equal(t, reuse.Tokens, s.Reused(), "%s, round %d", name, round)
				s.Close()
				onDisk += reuse.OnDisk
			}
			require.NoError(t, r.Close())
		}
		require.Positive(t, onDisk, name)
	}
}

// damage flips a byte of a file's blocks.
func damage(t *testing.T, path string) {
	file, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return
	}
	require.NoError(t, err)
	file[len(file)-5] ^= 1
	require.NoError(t, os.WriteFile(path, file, 0o600))
}

func TestAPurgeRemovesTheModelsFilesOfEveryLayout(t *testing.T) {
	dir := t.TempDir()
	q8 := func(c *actors.Config) { c.Type = asm.Q8 }
	for _, salt := range []string{"a", "b"} {
		leave(t, messages.Prompt{Tokens: count(0, 12), Salt: salt}, inFolder(dir), q8)
	}
	otherModel := func(c *actors.Config) { c.Identity = "other" }
	leave(t, messages.Prompt{Tokens: count(0, 8), Salt: "a"}, inFolder(dir), otherModel)

	r := start(t, 64, inFolder(dir))
	require.NoError(t, r.Purge(t.Context(), "a"))
	paths, _ := filesIn(t, dir)
	require.Len(t, paths, 3+2)
	require.NoError(t, r.PurgeAll(t.Context()))
	paths, _ = filesIn(t, dir)
	require.Len(t, paths, 2, "the other model's stay")
}

func TestTheFolderServesAHitThatEndsWithAChunk(t *testing.T) {
	const chunk = 3 * blockSize
	onlyChunks := func(c *actors.Config) {
		c.Layers = slices.Clone(c.Layers)
		for i := range c.Layers {
			c.Layers[i].Window, c.Layers[i].Chunked = chunk, true
		}
	}
	dir := t.TempDir()
	leave(t, messages.Prompt{Tokens: count(0, chunk)}, onlyChunks, inFolder(dir))

	r := start(t, 64, onlyChunks, inFolder(dir))
	prompt := messages.Prompt{Tokens: count(0, chunk+2)}
	reuse, err := r.Explain(t.Context(), prompt)
	require.NoError(t, err)
	require.Equal(t, chunk, reuse.Tokens)
	require.Equal(t, chunk, r.run(prompt).Reused())
}
