package folder

import (
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const blockSize, blockBytes = 4, 64

// open opens a folder for one full layer and one with state.
func open(t testing.TB, dir string) *Folder {
	plan := &kind.Plan{
		BlockSize: blockSize, Interval: 64,
		Groups: []kind.Group{{Kind: kind.Full{}, BlockBytes: blockBytes}}, States: []kind.Group{{BlockBytes: blockBytes}},
	}
	f, err := Open(Config{
		Path: dir, Limit: 1 << 40, Identity: "model", Layout: archive.Layout{BlockSize: blockSize}, Plan: plan,
		Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	return f
}

// lend returns the last place of some tokens, with a block of one group.
func lend(group int, tokens ...int32) *private.Lent {
	prefixes, place := private.NewPrefixes(&messages.Prompt{Tokens: tokens}, blockSize), (len(tokens)-1)/blockSize
	lent := &private.Lent{
		Place: place, Parent: prefixes.Digest(place * blockSize), Symbols: prefixes.Symbols(len(tokens)), Memory: make([][]byte, 2),
	}
	lent.Memory[group] = make([]byte, blockBytes)
	return lent
}

func TestOnAFullDiskOldFilesMakeRoomForNewOnes(t *testing.T) {
	dir := t.TempDir()
	f := open(t, dir)
	create := f.createPart
	f.createPart = func() (*os.File, error) {
		if files, _ := filepath.Glob(filepath.Join(dir, "*")); len(files) >= 10 {
			return nil, &os.PathError{Op: "open", Path: dir, Err: syscall.ENOSPC}
		}
		return create()
	}
	for i := range int32(30) {
		require.True(t, f.Save(t.Context(), lend(0, i)), "file %d", i)
	}
	length, _ := f.LookUp(t.Context(), &messages.Prompt{Tokens: []int32{29}}).Find(1, 0)
	require.Equal(t, 1, length)
	require.Positive(t, f.Stats().WriteFailures)
}

func TestAPromptFindsItsFilesBeforeTheFolderIsSurveyed(t *testing.T) {
	dir, tokens := t.TempDir(), []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	for _, lent := range []*private.Lent{
		lend(0, tokens[:4]...), lend(0, tokens[:8]...), lend(0, tokens[:10]...), lend(1, tokens[:7]...), lend(0, 99),
	} {
		require.True(t, open(t, dir).Save(t.Context(), lent))
	}

	f := open(t, dir)
	f.markUsable()
	lookup := f.LookUp(t.Context(), &messages.Prompt{Tokens: tokens})
	length, files := lookup.Find(12, 0)
	require.Equal(t, 10, length)
	require.NoError(t, lookup.Load(files[2], [][]byte{make([]byte, blockBytes)}))
	_, length = lookup.LastCheckpoint(10)
	require.Equal(t, 7, length)
	require.Len(t, f.index.all(), 4, "it has read no other prompt's file")
}

// BenchmarkSurvey reports how many times longer nine times the files take. They are all siblings,
// as the first blocks of unrelated prompts are.
func BenchmarkSurvey(b *testing.B) {
	survey := func(files int32) float64 {
		dir := b.TempDir()
		f := open(b, dir)
		for i := range files {
			require.True(b, f.Save(b.Context(), lend(0, i*7919%files, 1, 2, 3)))
		}
		before := b.Elapsed()
		open(b, dir).Survey(b.Context())
		return (b.Elapsed() - before).Seconds()
	}
	small, large := survey(5000), survey(45000)
	b.ReportMetric(large/small, "times-longer")
	b.ReportMetric(large/45000*1e6, "µs/file")
}
