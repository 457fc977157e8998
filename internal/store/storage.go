package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// Storage keeps named objects, such as the files of a folder. It is safe for concurrent use, and other
// processes may change it. Every method returns soon after its context ends, whatever the device does.
// The error for an object that is not there wraps fs.ErrNotExist.
type Storage interface {
	// Get calls read with an object's content. By the time it returns, read has either returned or
	// waits in a call to the reader that will fail.
	Get(ctx context.Context, name string, read func(io.ReadSeeker) error) error
	// Put adds or replaces an object, whole or not at all. If the context ends, it may go on reading data.
	Put(ctx context.Context, name string, data []byte) error
	// List yields every object. It ends after an error.
	List(ctx context.Context) iter.Seq2[Object, error]
	// Remove removes an object.
	Remove(ctx context.Context, name string) error
	// Touch sets an object's time of use to now.
	Touch(ctx context.Context, name string) error
}

// Object describes an object of a Storage.
type Object struct {
	Name  string
	Bytes int64
	Used  time.Time // when it was last put or touched
}

// Errors that a Storage may wrap.
var (
	// ErrFull fails a Put for want of space.
	ErrFull = errors.New("the storage is full")
	// ErrEmptied fails the Put that finds all objects lost. The next one can work.
	ErrEmptied = errors.New("the storage has been emptied")
	// ErrStalled fails a Get at once, as too many before it have never returned.
	ErrStalled = errors.New("the storage is too slow to read more")
)
