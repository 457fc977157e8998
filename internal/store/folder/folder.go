// Package folder is the store.Storage of a folder: each object is a file that is private to the user.
//
// A system call cannot be cancelled, so each runs on a goroutine that its caller can stop waiting for.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/quire/quire/internal/interrupt"
	"github.com/quire/quire/internal/store"
)

const (
	// A file is written under a name of partPattern, and renamed. A part that is older than
	// abandonedAfter is a dead process's.
	partPattern    = "quire-*.part"
	abandonedAfter = time.Minute

	listBatch  = 1000 // files
	settleTime = time.Second
)

// Folder implements store.Storage.
type Folder struct {
	path      string
	hungReads atomic.Int32
}

// Open creates the folder if need be.
func Open(path string) (*Folder, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Folder{path: path}, dir.Close()
}

// change runs a call that changes the folder. One that has begun gets settleTime after the context ends, so
// that on a working disk nothing changes once its caller has gone.
func change(ctx context.Context, call func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(settleTime):
	}
	return ctx.Err()
}

// Put implements store.Storage.
func (f *Folder) Put(ctx context.Context, name string, data []byte) error {
	return change(ctx, func() error {
		switch err := f.write(name, data); {
		case errors.Is(err, fs.ErrNotExist): // Someone has deleted the folder.
			return errors.Join(store.ErrEmptied, os.MkdirAll(f.path, 0o700))
		case isDiskFull(err):
			return fmt.Errorf("%w: %w", store.ErrFull, err)
		default:
			return err
		}
	})
}

func (f *Folder) write(name string, data []byte) error {
	part, err := os.CreateTemp(f.path, partPattern)
	if err != nil {
		return err
	}
	_, err = part.Write(data)
	err = errors.Join(err, part.Close())
	if err == nil {
		err = os.Rename(part.Name(), filepath.Join(f.path, name))
	}
	if err != nil {
		_ = os.Remove(part.Name()) // If it stays, a later List removes it.
	}
	return err
}

func isDiskFull(err error) bool {
	const windowsDiskFull = syscall.Errno(112)
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		runtime.GOOS == "windows" && errors.Is(err, windowsDiskFull)
}

// Remove implements store.Storage.
func (f *Folder) Remove(ctx context.Context, name string) error {
	return change(ctx, func() error { return os.Remove(filepath.Join(f.path, name)) })
}

// Touch implements store.Storage.
func (f *Folder) Touch(ctx context.Context, name string) error {
	return change(ctx, func() error { return os.Chtimes(filepath.Join(f.path, name), time.Time{}, time.Now()) })
}

// List implements store.Storage. A folder that has been deleted is empty.
func (f *Folder) List(ctx context.Context) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		dir, err := interrupt.Do(ctx, func() (*os.File, error) { return os.Open(f.path) })
		if err == nil {
			defer func() { go closeQuietly(dir) }() // That waits for a read that hangs.
		}
		for err == nil {
			var batch []store.Object
			batch, err = interrupt.Do(ctx, func() ([]store.Object, error) { return f.readBatch(dir) })
			for _, object := range batch {
				if !yield(object, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			yield(store.Object{}, err)
		}
	}
}

func closeQuietly(dir *os.File) { _ = dir.Close() } // It was only read.

// readBatch returns the next regular files, and removes abandoned parts among them.
func (f *Folder) readBatch(dir *os.File) (objects []store.Object, err error) {
	entries, err := dir.ReadDir(listBatch)
	for _, entry := range entries {
		info, gone := entry.Info()
		if gone != nil || !info.Mode().IsRegular() {
			continue
		}
		if isPart, _ := filepath.Match(partPattern, entry.Name()); !isPart {
			objects = append(objects, store.Object{Name: entry.Name(), Bytes: info.Size(), Used: info.ModTime()})
		} else if time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(f.path, entry.Name())) // Another process may have been first.
		}
	}
	return objects, err
}
