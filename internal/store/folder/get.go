package folder

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/quire/quire/internal/store"
)

const (
	// With maxHungReads reads that have not returned, each of which holds a thread, no more begin.
	maxHungReads = 32
	bufferBytes  = 64 << 10
)

// Get implements store.Storage.
func (f *Folder) Get(ctx context.Context, name string, read func(io.ReadSeeker) error) error {
	if f.hungReads.Load() >= maxHungReads {
		return store.ErrStalled
	}
	file, done := &abandonable{}, make(chan error, 1)
	go func() {
		file.mu.Lock()
		defer file.mu.Unlock()
		done <- file.use(filepath.Join(f.path, name), read)
		file.finished = true
		if file.abandoned {
			f.hungReads.Add(-1)
		}
	}()

	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	file.mu.Lock()
	defer file.mu.Unlock()
	if !file.finished {
		file.abandoned = true
		f.hungReads.Add(1)
	}
	return ctx.Err()
}

// abandonable is a file whose reader can be cut off from its caller's memory at any time. The reader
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

func (a *abandonable) use(path string, read func(io.ReadSeeker) error) error {
	err := a.unlocked(func() (err error) {
		a.file, err = os.Open(path)
		return err
	})
	if err == nil {
		err = read(a)
	}
	if a.file != nil {
		_ = a.unlocked(a.file.Close) // It was only read.
	}
	return err
}

// unlocked makes a system call without the lock.
func (a *abandonable) unlocked(call func() error) error {
	a.mu.Unlock()
	err := call()
	a.mu.Lock()
	if a.abandoned {
		return errAbandoned
	}
	return err
}

func (a *abandonable) Read(into []byte) (n int, err error) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	err = a.unlocked(func() (err error) {
		n, err = a.file.Read(buffer[:min(len(into), bufferBytes)])
		return err
	})
	if err != nil {
		return 0, err
	}
	return copy(into, buffer[:n]), nil
}

func (a *abandonable) Seek(offset int64, whence int) (at int64, err error) {
	err = a.unlocked(func() (err error) {
		at, err = a.file.Seek(offset, whence)
		return err
	})
	return at, err
}
