package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages/private"
)

func (s *Store) describe(blocks *private.WriteBack) *File {
	file, _ := s.newFile(archive.DescribeBlock(blocks), 0) // What the pool hands out is well formed.
	return file
}

// Wants reports whether blocks should be saved: they are new, and a lookup can reach them. If it
// cannot, parentFirst says that saving their parents first would help.
func (s *Store) Wants(ctx context.Context, blocks *private.WriteBack) (wanted, parentFirst bool) {
	reachable := blocks.Logical == 0 || len(s.Plan.Groups) == 0
	if !reachable {
		reachable = s.touch(ctx, s.index.get(blocks.Parent))
	}
	if !reachable { // A prefix of over half the limit may have been trimmed as it was written.
		return false, int64(blocks.Logical+1)*s.Plan.KVBytes() <= s.Limit/2
	}
	saved := s.touch(ctx, s.index.covering(s.describe(blocks)))
	return !saved, false
}

// Save writes blocks, whose memory must be a copy, and reports whether it could. In a full storage
// the least recently used files make room.
func (s *Store) Save(ctx context.Context, blocks *private.WriteBack) bool {
	if old := s.index.get(s.describe(blocks).digest); old != nil { // The file that it replaces may know more ends.
		blocks.Ends = slices.Compact(slices.Sorted(slices.Values(slices.Concat(blocks.Ends, old.ends))))
	}
	file := s.describe(blocks)
	err := s.put(ctx, file, blocks)
	if err != nil && !s.failing {
		s.Logger.Warn("cannot save to the cache folder", "error", err)
	}
	s.failing = err != nil
	if s.failing {
		s.writeFailures.Add(1)
		return false
	}

	if replaced := s.index.get(file.digest); replaced != nil {
		s.bytes.Add(-replaced.bytes)
	}
	s.savedBytes.Add(file.bytes)
	s.bytes.Add(file.bytes)
	s.index.add(file)
	s.noteDepths([]*File{file}, blocks.Logical+1)
	for _, needless := range s.index.coveredBy(file) {
		// If it stays, the next survey finds it again.
		_ = s.remove(ctx, &entry{Object: Object{Name: s.name(needless.digest), Bytes: needless.bytes}, file: needless})
	}
	if s.bytes.Load() > s.Limit {
		s.Survey(ctx)
	}
	return true
}

// put writes a file, and sets its size.
func (s *Store) put(ctx context.Context, file *File, blocks *private.WriteBack) error {
	data, err := s.Encode(blocks)
	if err != nil {
		return err
	}
	file.bytes = int64(len(data))
	switch err := s.Storage.Put(ctx, s.name(file.digest), data); {
	case errors.Is(err, ErrEmptied):
		s.Survey(ctx)
	case errors.Is(err, ErrFull):
		s.writeFailures.Add(1)
		s.surveyWithin(ctx, s.bytes.Load()-1)
	default:
		return err
	}
	return s.Storage.Put(ctx, s.name(file.digest), data)
}

// Header returns the name and size of the file for some blocks, and its bytes before the first block.
// It does not read their memory.
func (s *Store) Header(blocks *private.WriteBack) (name string, size int64, header []byte, err error) {
	h, file := s.header, s.describe(blocks)
	h.Block = archive.DescribeBlock(blocks)
	var data bytes.Buffer
	_, err = archive.Write(&data, &h)
	return s.name(file.digest), int64(data.Len()) + file.bytes, data.Bytes(), err
}

// Encode returns the file for some blocks. It is valid until the next call of Encode or Save.
func (s *Store) Encode(blocks *private.WriteBack) ([]byte, error) {
	header, data := s.header, bytes.NewBuffer(s.buffer[:0])
	header.Block = archive.DescribeBlock(blocks)
	w, err := archive.Write(data, &header)
	for _, memory := range blocks.Memory {
		if memory != nil && err == nil {
			err = w.WriteBlock(memory)
		}
	}
	s.buffer = data.Bytes()
	return s.buffer, err
}

// FlushUses makes the files recent that lookups have used.
func (s *Store) FlushUses(ctx context.Context) {
	for _, file := range s.index.takeUsed() {
		s.touch(ctx, file)
	}
}

// touch makes a file recent, and reports whether it is there. It may be nil.
func (s *Store) touch(ctx context.Context, file *File) bool {
	if file == nil {
		return false
	}
	if err := s.Storage.Touch(ctx, s.name(file.digest)); errors.Is(err, fs.ErrNotExist) {
		s.index.remove(file.digest)
		return false
	}
	return true
}
