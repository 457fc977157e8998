package store_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quire/quire/internal/layout"
	"github.com/quire/quire/internal/store"
	"github.com/quire/quire/internal/store/folder"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const blockSize = 4

// inMemory is a storage for one goroutine, with room for a number of objects.
type inMemory struct {
	room    int
	objects map[string]store.Object
	data    map[string][]byte
	clock   int64
	gets    int
}

func newInMemory(room int) *inMemory {
	return &inMemory{room: room, objects: map[string]store.Object{}, data: map[string][]byte{}}
}

func (m *inMemory) Get(_ context.Context, name string, read func(io.ReadSeeker) error) error {
	if m.data[name] == nil {
		return fs.ErrNotExist
	}
	m.gets++
	return read(bytes.NewReader(m.data[name]))
}

func (m *inMemory) Put(ctx context.Context, name string, data []byte) error {
	if len(m.data) >= m.room {
		return store.ErrFull
	}
	m.data[name] = bytes.Clone(data)
	return m.Touch(ctx, name)
}

func (m *inMemory) Touch(_ context.Context, name string) error {
	if m.data[name] == nil {
		return fs.ErrNotExist
	}
	m.clock++
	m.objects[name] = store.Object{Name: name, Bytes: int64(len(m.data[name])), Used: time.Unix(m.clock, 0)}
	return nil
}

func (m *inMemory) Remove(_ context.Context, name string) error {
	delete(m.data, name)
	delete(m.objects, name)
	return nil
}

func (m *inMemory) List(context.Context) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for _, object := range m.objects {
			if !yield(object, nil) {
				return
			}
		}
	}
}

// open opens a store for one full layer and one with state.
func open(t testing.TB, storage store.Storage) *store.Store {
	plan, err := layout.Arrange(layout.Plan{BlockSize: blockSize, Interval: 64}, []messages.Layer{
		{Heads: 1, KeyDim: 1}, {State: []messages.Tensor{{Shape: []int{4}}}},
	})
	require.NoError(t, err)
	s, err := store.New(store.Config{
		Storage: storage, Limit: 1 << 40, Identity: "model", Plan: plan, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	return s
}

// save saves the last logical block of some tokens, in one group.
func save(t testing.TB, s *store.Store, group int, tokens ...int32) {
	prefixes, last := private.NewPrefixes(&messages.Prompt{Tokens: tokens}, blockSize), (len(tokens)-1)/blockSize
	blocks := &private.WriteBack{
		Logical: last, Parent: prefixes.Digest(last * blockSize), Tokens: prefixes.Tokens(len(tokens)),
		Memory: make([][]byte, 2),
	}
	blocks.Memory[group] = make([]byte, s.Plan.All()[group].BlockBytes)
	require.True(t, s.Save(t.Context(), blocks))
}

func TestInAFullStorageOldFilesMakeRoomForNewOnes(t *testing.T) {
	storage := newInMemory(10)
	s := open(t, storage)
	for i := range int32(30) {
		save(t, s, 0, i)
	}
	for token, want := range map[int32]int{0: 0, 29: 1} {
		length, _ := s.LookUp(t.Context(), &messages.Prompt{Tokens: []int32{token}}).Find(1, 0)
		require.Equal(t, want, length)
	}
	require.Positive(t, s.Stats().WriteFailures)
}

func TestTheCountOfBytesFollowsReplacedFiles(t *testing.T) {
	storage := newInMemory(10)
	save(t, open(t, storage), 0, 1, 2)
	s := open(t, storage)
	s.Survey(t.Context())
	save(t, s, 0, 1, 2)
	save(t, s, 0, 1, 2, 3)
	require.Len(t, storage.data, 1, "a longer block replaces a shorter")
	for _, data := range storage.data {
		require.Equal(t, int64(len(data)), s.Stats().Bytes)
	}
}

func TestAPromptFindsItsFilesBeforeTheSurvey(t *testing.T) {
	storage, tokens := newInMemory(10), []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	s := open(t, storage)
	for _, length := range []int{4, 8, 10} {
		save(t, s, 0, tokens[:length]...)
	}
	save(t, s, 1, tokens[:7]...)
	save(t, s, 0, 99)

	s = open(t, storage)
	lookup := s.LookUp(t.Context(), &messages.Prompt{Tokens: tokens})
	require.Equal(t, 4, storage.gets, "it has read no other prompt's file")
	length, files := lookup.Find(12, 0)
	require.Equal(t, 10, length)
	require.NoError(t, lookup.Load(files[2], [][]byte{make([]byte, s.Plan.Groups[0].BlockBytes)}))
	_, length = lookup.LastCheckpoint(10)
	require.Equal(t, 7, length)
}

// BenchmarkSurvey reports how many times longer nine times the files of a folder take. They are all siblings,
// as the first blocks of unrelated prompts are.
func BenchmarkSurvey(b *testing.B) {
	survey := func(files int32) float64 {
		storage, err := folder.Open(b.TempDir())
		require.NoError(b, err)
		s := open(b, storage)
		for i := range files {
			save(b, s, 0, i*7919%files, 1, 2, 3)
		}
		before := b.Elapsed()
		open(b, storage).Survey(b.Context())
		return (b.Elapsed() - before).Seconds()
	}
	small, large := survey(5000), survey(45000)
	b.ReportMetric(large/small, "times-longer")
	b.ReportMetric(large/45000*1e6, "µs/file")
}
