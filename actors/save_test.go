package actors_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/actors"
	"github.com/quire/quire/asm"
	"github.com/quire/quire/internal/naive"
	"github.com/quire/quire/messages"
)

func (s *tracked) save() []byte {
	s.r.t.Helper()
	var file bytes.Buffer
	require.NoError(s.r.t, s.Save(s.r.t.Context(), &file, "model"))
	return file.Bytes()
}

func (r *rig) restore(file io.Reader, model *naive.Sequence) *tracked {
	r.t.Helper()
	s, err := r.Restore(r.t.Context(), file, "model")
	require.NoError(r.t, err)
	r.t.Cleanup(s.Close)
	require.Equal(r.t, model.Len(), s.Reused())
	return &tracked{s, r, model}
}

// worn returns a sequence with all that a file can hold: a salt, keys, pruned
// blocks, a hole, and a shift that is still to be applied.
func worn(r *rig) *tracked {
	keys := []messages.Key{{From: 2, To: 5, Key: "image"}}
	s := r.run(messages.Prompt{Tokens: count(0, 23), Salt: "\xffsalt", Keys: keys, Label: "worn"})
	s.remove(18, 20)
	s.shift(20, 1)
	return s
}

func TestARestoredSequenceGoesOnWithTheSameBits(t *testing.T) {
	r := start(t, 32, windowed(6, false))
	s := worn(r)
	empty := r.openPrompt(messages.Prompt{})
	file := iotest.OneByteReader(bytes.NewReader(slices.Concat(empty.save(), s.save())))

	other := start(t, 32, windowed(6, false))
	require.Equal(t, empty.add(1, 2), other.restore(file, naive.Open(messages.Prompt{}, 0)).add(1, 2))
	restored := other.restore(file, s.model)
	require.Equal(t, s.describe(), restored.describe())
	require.Equal(t, s.add(1, 2), restored.add(1, 2))
}

func TestARestoredPrefixIsCachedUnderItsSalt(t *testing.T) {
	prompt := messages.Prompt{Tokens: count(0, 11), Salt: "alice"}
	s := start(t, 16).run(prompt)
	r := start(t, 16)
	r.restore(bytes.NewReader(s.save()), s.model).Close()
	require.Equal(t, 10, r.run(prompt).Reused())
	require.Zero(t, r.reuse(prompt.Tokens...))
}

func TestAFileHoldsNothingButItsSequence(t *testing.T) {
	used := start(t, 4, withoutPrefixCache)
	used.run(messages.Prompt{Tokens: count(70, 16), Salt: "another tenant"}).Close()
	require.Equal(t, start(t, 4).fill(0, 1, 2, 3, 4).save(), used.fill(0, 1, 2, 3, 4).save())
}

// blocksOf returns the blocks of a file of the hybrid model, without their checksums.
func blocksOf(t *testing.T, file []byte) (blocks [][]byte) {
	rest := file[16+binary.LittleEndian.Uint32(file[12:])+4:]
	require.Zero(t, len(rest)%(blockBytes+4))
	for block := range slices.Chunk(rest, blockBytes+4) {
		blocks = append(blocks, block[:blockBytes])
	}
	return blocks
}

var writeFormats = flag.Bool("write-formats", false,
	"write the files of a new format version; those of older ones must stay")

func TestEveryFormatVersionOpens(t *testing.T) {
	s := worn(start(t, 32, windowed(6, false)))
	if *writeFormats {
		require.NoError(t, os.WriteFile("testdata/sequence-v1.kv", s.save(), 0o600))
	}
	file, err := os.ReadFile("testdata/sequence-v1.kv")
	require.NoError(t, err)
	restored := start(t, 32, windowed(6, false)).restore(bytes.NewReader(file), s.model)
	require.Equal(t, s.describe(), restored.describe())
	restored.check()
}

func TestEveryCutAndEveryDamagedByteIsAnError(t *testing.T) {
	r := start(t, 16)
	s := r.fill(count(0, 5)...)
	file := s.save()
	for at := range file {
		require.ErrorIs(t, errorOf(r.Restore(t.Context(), bytes.NewReader(file[:at]), "model")), io.ErrUnexpectedEOF)
		damaged := slices.Clone(file)
		damaged[at] ^= 0x10
		require.Error(t, errorOf(r.Restore(t.Context(), bytes.NewReader(damaged), "model")), "byte %d", at)
	}
	require.Equal(t, 1, r.stats().Sequences)
	r.requireBlocks(2, 0)
	s.check()
}

// reworded changes a file's header and gives it a valid checksum again.
func reworded(t *testing.T, file []byte, old, replacement string) []byte {
	header := string(file[16:][:binary.LittleEndian.Uint32(file[12:])])
	require.Contains(t, header, old)
	header = strings.Replace(header, old, replacement, 1)
	head := append(binary.LittleEndian.AppendUint32(slices.Clone(file[:12]), uint32(len(header))), header...)
	return binary.LittleEndian.AppendUint32(head, crc32.Checksum(head, crc32.MakeTable(crc32.Castagnoli)))
}

func TestForeignFilesAreRefusedByName(t *testing.T) {
	file := start(t, 16).fill(count(0, 9)...).save()
	newer, swapped := slices.Clone(file), slices.Clone(file)
	newer[8] = 2
	const stored = blockBytes + 4
	copy(swapped[len(file)-stored:], file[len(file)-2*stored:])

	same := func(*actors.Config) {}
	for _, c := range []struct {
		message  string
		file     []byte
		identity string
		config   func(*actors.Config)
	}{
		{`it was saved for the model "model", not "fine-tune"`, file, "fine-tune", same},
		{
			"it was saved with block size 4, and the runtime has 8",
			file, "model", func(c *actors.Config) { c.BlockSize = 8 },
		},
		{
			`it was saved with cache type "f16", and the runtime has bf16`,
			file, "model", func(c *actors.Config) { c.Type = asm.BF16 },
		},
		{"it was saved with layer 0 as {Kind:full Heads:4", file, "model", windowed(6, false)},
		{"the cache is full", file, "model", func(c *actors.Config) { c.Memory = 2 * blockBytes }},
		{"a newer Quire wrote it: its format is version 2", newer, "model", same},
		{"it is not a file that Quire saved", []byte("GGUF"), "model", same},
		{"block 2 does not match its checksum", swapped, "model", same},
		{"run 0 has impossible indices", reworded(t, file, "[0,0,9,0]", "[0,0,99,0]"), "model", same},
		{"run 0 has impossible positions", reworded(t, file, "[0,0,9,0]", "[0,-1,9,0]"), "model", same},
		{
			"run 0 was shifted, and a layer of the runtime declares no RoPE",
			reworded(t, file, "[0,0,9,0]", "[0,0,9,1]"), "model", same,
		},
		{"edited tokens are marked as pristine", reworded(t, file, "[0,0,9,0]", "[0,5,9,0]"), "model", same},
		{"its tables do not fit its tokens", reworded(t, file, "[true,", "["), "model", same},
		{
			"its header is inconsistent: blocks are missing that the next qu",
			reworded(t, file, "[true,", "[false,"), "model", same,
		},
	} {
		r := start(t, 16, c.config)
		require.ErrorContains(t, errorOf(r.Restore(t.Context(), bytes.NewReader(c.file), c.identity)), c.message)
		require.Equal(t, r.stats().Budget, r.stats().Free)
	}
}

// writerFunc lets a test act in the middle of a save.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestASequenceGoesOnWhileItIsSaved(t *testing.T) {
	r := start(t, 16, withoutPrefixCache)
	s := r.fill(count(0, 10)...)
	saved := s.model
	var file bytes.Buffer
	require.NoError(t, s.Save(t.Context(), writerFunc(func(p []byte) (int, error) {
		s.truncate(1)
		s.add(count(file.Len(), 9)...)
		return file.Write(p)
	}), "model"))
	r.restore(&file, saved).check()

	refusing := writerFunc(func([]byte) (int, error) { return 0, os.ErrPermission })
	require.ErrorIs(t, s.Save(t.Context(), refusing, "model"), os.ErrPermission)
	r.requireBlocks(6, 0)
}

func TestASequenceOfAnotherIdentityIsNeverPublished(t *testing.T) {
	saved := start(t, 64, hybrid).fill(count(0, 17)...)
	var file bytes.Buffer
	require.NoError(t, saved.Save(t.Context(), &file, "other"))

	dir := t.TempDir()
	r := start(t, 64, hybrid, inFolder(dir))
	restored, err := r.Restore(t.Context(), &file, "other")
	require.NoError(t, err)
	s := &tracked{restored, r, saved.model}
	s.add(count(17, 20)...)
	s.fork().Close()
	s.Close()
	r.requireBlocks(0, 0)
	require.NoError(t, r.Close())
	paths, _ := filesIn(t, dir)
	require.Empty(t, paths)
}

func TestASequenceOfOtherKernelsIsNeverPublished(t *testing.T) {
	if len(asm.Available()) < 2 {
		t.Skip("there is only one kernel tier")
	}
	saved := start(t, 64, func(c *actors.Config) { c.Kernels = asm.Go }).fill(count(0, 17)...)
	r := start(t, 64)
	r.restore(bytes.NewReader(saved.save()), saved.model).Close()
	r.requireBlocks(0, 0)
}

func TestAFileOfOtherAttentionIsRefused(t *testing.T) {
	file := start(t, 64, withRoPE).fill(0, 1, 2).save()
	for refusal, change := range map[string]func(*messages.Layer){
		"another RoPE than": func(l *messages.Layer) { l.RoPE = &messages.RoPE{Frequencies: []float64{1, 2, 3}} },
		"with another RoPE": func(l *messages.Layer) {
			l.RoPE = &messages.RoPE{Frequencies: l.RoPE.Frequencies, Interleaved: true}
		},
		"another scale":      func(l *messages.Layer) { l.Scale = 0.1 },
		"other sinks":        func(l *messages.Layer) { l.Sinks = []float32{0, 0} },
		"other ALiBi slopes": func(l *messages.Layer) { l.Slopes = []float32{1, 1} },
	} {
		r := start(t, 64, withRoPE, func(c *actors.Config) { change(&c.Layers[1]) })
		require.ErrorContains(t, errorOf(r.Restore(t.Context(), bytes.NewReader(file), "model")), refusal)
		r.requireBlocks(0, 0)
	}
	spelled := start(t, 64, withRoPE, func(c *actors.Config) { c.Layers[0].Scale = float32(1 / math.Sqrt(8)) })
	_, err := spelled.Restore(t.Context(), bytes.NewReader(file), "model")
	require.NoError(t, err, "that is the default scale")
}
