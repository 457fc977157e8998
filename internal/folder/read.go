package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/quire/quire/internal/archive"
)

const (
	// A prompt's reads may fall readTimeout behind a disk with this latency and speed.
	readTimeout           = 2 * time.Second
	slowestSeek           = 20 * time.Millisecond
	slowestBytesPerSecond = 10 << 20

	// With maxHungReads reads that have not returned, each of which holds a thread, no more begin.
	maxHungReads = 32
	bufferBytes  = 64 << 10
)

var (
	errSlow   = errors.New("reading it takes too long")
	errNoTime = errors.New("the disk is too slow to read more")
)

func timeToRead(memory [][]byte) time.Duration {
	bytes := 0
	for _, block := range memory {
		bytes += len(block)
	}
	return slowestSeek + time.Duration(bytes)*time.Second/slowestBytesPerSecond
}

// read reads a file's header, and the blocks for which there is memory. It returns when the
// context ends, whatever the disk does.
func (f *Folder) read(ctx context.Context, path string, memory [][]byte) (*File, error) {
	if ctx.Err() != nil || f.hungReads.Load() >= maxHungReads {
		return nil, errNoTime
	}
	type result struct {
		file *File
		err  error
	}
	source, done := &abandonable{}, make(chan result, 1)
	go func() {
		source.mu.Lock()
		file, err := f.readFrom(source, path, memory)
		abandoned := source.abandoned
		source.finished = true
		source.mu.Unlock()
		if abandoned {
			f.hungReads.Add(-1)
			return
		}
		f.noteFailure(path, err)
		done <- result{file, err}
	}()

	select {
	case r := <-done:
		return r.file, r.err
	case <-ctx.Done():
	}
	if source.abandon() {
		f.hungReads.Add(1)
	}
	err := context.Cause(ctx)
	if errors.Is(err, errSlow) {
		f.noteFailure(path, err)
	}
	return nil, err
}

func (f *Folder) readFrom(source *abandonable, path string, memory [][]byte) (_ *File, err error) {
	if err := source.open(path); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, source.close()) }()
	r, err := archive.Read(source, []byte(f.Identity), f.Layout)
	if err != nil {
		return nil, err
	}
	file, err := f.newFile(r.Header.Block)
	if err != nil {
		return nil, err
	}
	if filepath.Base(path) != f.name(file.digest) {
		return nil, errors.New("it holds other tokens than its name says")
	}

	for g := 0; g < len(memory) && err == nil; g++ {
		switch {
		case memory[g] != nil && !file.Has(g):
			err = fmt.Errorf("it no longer has a block of group %d", g)
		case memory[g] != nil:
			err = r.ReadBlock(memory[g])
		case file.Has(g):
			err = r.SkipBlock(source, f.Plan.All()[g].BlockBytes)
		}
	}
	return file, err
}

// noteFailure logs a file that cannot be used, and removes it if nobody could use it.
func (f *Folder) noteFailure(path string, err error) {
	if err == nil || errors.Is(err, fs.ErrNotExist) { // Another process has trimmed it.
		return
	}
	f.readFailures.Add(1)
	f.Logger.Warn("skipping a file in the cache folder", "file", path, "error", err)
	_, system := errors.AsType[*fs.PathError](err)
	if !system && !errors.Is(err, archive.ErrNewer) && !errors.Is(err, errSlow) {
		_ = os.Remove(path) // If it stays, it is skipped again.
	}
}

// abandonable is a file whose reader can be cut off from block memory at any time. The reader
// holds mu but for its system calls, and those get a buffer of their own.
type abandonable struct {
	file *os.File

	mu                  sync.Mutex
	abandoned, finished bool
}

var (
	errAbandoned = errors.New("the read was abandoned")
	buffers      = sync.Pool{New: func() any { return new([bufferBytes]byte) }}
)

// abandon makes the reader's next step fail, and reports whether it was still at work.
func (a *abandonable) abandon() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.abandoned = !a.finished
	return a.abandoned
}

// wait makes a system call without the lock.
func (a *abandonable) wait(call func() error) error {
	a.mu.Unlock()
	err := call()
	a.mu.Lock()
	if a.abandoned {
		return errAbandoned
	}
	return err
}

func (a *abandonable) open(path string) error {
	err := a.wait(func() (err error) {
		a.file, err = os.Open(path)
		return err
	})
	if err != nil && a.file != nil {
		return errors.Join(err, a.close())
	}
	return err
}

func (a *abandonable) close() error { return a.wait(a.file.Close) }

func (a *abandonable) Read(into []byte) (n int, err error) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	err = a.wait(func() (err error) {
		n, err = a.file.Read(buffer[:min(len(into), bufferBytes)])
		return err
	})
	if err != nil {
		return 0, err
	}
	return copy(into, buffer[:n]), nil
}

func (a *abandonable) Seek(offset int64, whence int) (at int64, err error) {
	err = a.wait(func() (err error) {
		at, err = a.file.Seek(offset, whence)
		return err
	})
	return at, err
}
