// Package stream is a store.Storage of files that arrive one after another, as from another machine.
//
// A stream begins with the length of a listing in 4 bytes, little-endian. The listing is JSON, and has each
// file's name, size and header. The rest of each file follows, in the same order. Headers can be read at any
// time, and the rests once, in that order.
package stream

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"github.com/quire/quire/internal/store"
)

// Entry is a file in the listing.
type Entry struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	Header []byte `json:"header"`

	start int64 // of its rest, counted from the end of the listing
}

// WriteListing begins a stream.
func WriteListing(w io.Writer, entries []Entry) error {
	listing, err := json.Marshal(entries)
	if err == nil {
		_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(listing))), listing...))
	}
	return err
}

// Storage reads a stream. It is for one goroutine, and takes no changes.
type Storage struct {
	source  io.ReadCloser
	offset  int64 // how much of the source has been read, after the listing
	entries map[string]*Entry
}

// Open reads a stream's listing. The source is closed when the context of this or a later call ends.
func Open(ctx context.Context, source io.ReadCloser) (*Storage, error) {
	s := &Storage{source: source, entries: map[string]*Entry{}}
	defer s.closeAfter(ctx)()
	var length uint32
	if err := binary.Read(source, binary.LittleEndian, &length); err != nil {
		return nil, err
	}
	var listing bytes.Buffer // It grows as bytes arrive, so a false length allocates nothing.
	if _, err := io.CopyN(&listing, source, int64(length)); err != nil {
		return nil, err
	}
	var entries []Entry
	if err := json.Unmarshal(listing.Bytes(), &entries); err != nil {
		return nil, fmt.Errorf("its listing is malformed: %w", err)
	}
	var start int64
	for _, e := range entries {
		e.start = start
		s.entries[e.Name] = &e
		start += e.Bytes - int64(len(e.Header))
	}
	return s, nil
}

// Empty reports whether the stream has no file.
func (s *Storage) Empty() bool { return len(s.entries) == 0 }

func (s *Storage) closeAfter(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = s.source.Close() })
}

// Get implements store.Storage.
func (s *Storage) Get(ctx context.Context, name string, read func(io.ReadSeeker) error) error {
	e := s.entries[name]
	if e == nil {
		return fs.ErrNotExist
	}
	defer s.closeAfter(ctx)()
	return read(io.NewSectionReader(file{s, e}, 0, e.Bytes))
}

// List implements store.Storage.
func (s *Storage) List(context.Context) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for _, e := range s.entries {
			if !yield(store.Object{Name: e.Name, Bytes: e.Bytes}, nil) {
				return
			}
		}
	}
}

// Put implements store.Storage.
func (*Storage) Put(context.Context, string, []byte) error { return errors.ErrUnsupported }

// Remove implements store.Storage.
func (*Storage) Remove(context.Context, string) error { return errors.ErrUnsupported }

// Touch implements store.Storage.
func (*Storage) Touch(context.Context, string) error { return errors.ErrUnsupported }

// file is an io.ReaderAt for one entry.
type file struct {
	*Storage
	*Entry
}

func (f file) ReadAt(into []byte, offset int64) (int, error) {
	inHeader := copy(into, f.Header[min(offset, int64(len(f.Header))):])
	if inHeader == len(into) {
		return inHeader, nil
	}
	at := f.start + offset + int64(inHeader-len(f.Header))
	if at < f.offset {
		return inHeader, errors.New("the stream has gone past that file")
	}
	skipped, err := io.CopyN(io.Discard, f.source, at-f.offset)
	f.offset += skipped
	if err != nil {
		return inHeader, err
	}
	n, err := io.ReadFull(f.source, into[inHeader:])
	f.offset += int64(n)
	return inHeader + n, err
}
