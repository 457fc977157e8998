package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/quire/quire/internal/store/archive"
)

const (
	// A prompt's reads may fall readTimeout behind a disk with this latency and speed.
	readTimeout           = 2 * time.Second
	slowestSeek           = 20 * time.Millisecond
	slowestBytesPerSecond = 10 << 20
)

var errSlow = errors.New("reading it takes too long")

func timeToRead(memory [][]byte) time.Duration {
	bytes := 0
	for _, block := range memory {
		bytes += len(block)
	}
	return slowestSeek + time.Duration(bytes)*time.Second/slowestBytesPerSecond
}

// badFile is the error for content that cannot be used, as opposed to a failure to read it.
type badFile struct{ error }

func (e badFile) Unwrap() error { return e.error }

// source remembers whether the storage itself has failed.
type source struct {
	io.ReadSeeker
	failed bool
}

func (s *source) Read(into []byte) (int, error) {
	n, err := s.ReadSeeker.Read(into)
	s.failed = s.failed || err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// get parses a file. It logs one that cannot be used, and removes it if nobody could use it.
func (s *Store) get(ctx context.Context, name string, parse func(io.ReadSeeker) error) error {
	if ctx.Err() != nil {
		return ErrStalled
	}
	err := s.Storage.Get(ctx, name, func(r io.ReadSeeker) error {
		source := &source{ReadSeeker: r}
		err := parse(source)
		if err != nil && !source.failed && !errors.Is(err, archive.ErrNewer) {
			return badFile{err}
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	gone := errors.Is(err, fs.ErrNotExist) // Another process has trimmed it.
	if err == nil || gone || errors.Is(err, ErrStalled) || ctx.Err() != nil && !errors.Is(err, errSlow) {
		return err
	}
	s.readFailures.Add(1)
	s.Logger.Warn("skipping a file in the cache folder", "file", name, "error", err)
	if _, bad := errors.AsType[badFile](err); bad {
		_ = s.Storage.Remove(ctx, name) // If it stays, it is skipped again.
	}
	return err
}

// read reads a file's header, and the blocks of the groups for which there is memory.
func (s *Store) read(ctx context.Context, name string, memory [][]byte) (*File, error) {
	var file *File
	err := s.get(ctx, name, func(source io.ReadSeeker) error {
		r, err := archive.Read(source, &s.header)
		if err != nil {
			return err
		}
		file, err = s.newFile(r.Header.Block, r.HeaderBytes)
		if err != nil {
			return err
		}
		if name != s.name(file.digest) {
			return errors.New("it holds other tokens than its name says")
		}
		return s.readBlocks(r, source, file, memory)
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (s *Store) readBlocks(r *archive.Reader, source io.Seeker, file *File, memory [][]byte) (err error) {
	groups := s.Plan.All()
	for g := 0; g < len(memory) && err == nil; g++ {
		switch {
		case memory[g] != nil && !file.Has(g):
			err = fmt.Errorf("it no longer has a block of group %d", g)
		case memory[g] != nil:
			err = r.ReadBlock(memory[g])
		case file.Has(g):
			err = r.SkipBlock(source, groups[g].BlockBytes)
		}
	}
	return err
}
