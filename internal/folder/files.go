package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

const (
	suffix      = ".kv"
	partPattern = "quire-*.part"
)

func (f *Folder) name(digest [32]byte) string { return fmt.Sprintf("%s%x%s", f.prefix, digest, suffix) }

func (f *Folder) path(file *File) string { return filepath.Join(f.Path, f.name(file.digest)) }

// Save writes lent blocks, whose memory must be a copy, and reports whether it could.
func (f *Folder) Save(lent *private.Lent) bool {
	file := f.describe(lent)
	size, err := f.write(lent, f.path(file))
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(f.Path, 0o700) == nil { // Someone has deleted the folder.
		f.resurvey()
		size, err = f.write(lent, f.path(file))
	}
	if err != nil && !f.failing {
		f.Logger.Warn("cannot save to the cache folder", "error", err)
	}
	if f.failing = err != nil; f.failing {
		return false
	}
	f.bytes += size
	for _, needless := range f.add(file) {
		f.forget(needless)
		if info, err := os.Stat(f.path(needless)); err == nil && os.Remove(f.path(needless)) == nil {
			f.bytes -= info.Size()
		}
	}
	if f.bytes > f.Limit {
		f.resurvey()
	}
	return true
}

func (f *Folder) write(lent *private.Lent, path string) (size int64, err error) {
	part, err := os.CreateTemp(f.Path, partPattern) // It is private to the user.
	if err != nil {
		return 0, err
	}
	w, err := archive.Write(part, &archive.Header{Identity: []byte(f.Identity), Layout: f.Layout, Block: archive.DescribeBlock(lent)})
	for _, memory := range lent.Memory {
		if memory != nil && err == nil {
			err = w.WriteBlock(memory)
		}
	}
	info, statErr := part.Stat()
	if err = errors.Join(err, statErr, part.Close()); err == nil {
		err = os.Rename(part.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(err, os.Remove(part.Name()))
	}
	return info.Size(), nil
}

// Load reads a file's blocks into memory, for each group whose memory is not nil.
func (f *Folder) Load(file *File, memory [][]byte) error {
	path := f.path(file)
	_, err := f.read(path, memory)
	if err != nil {
		f.forget(file)
		f.miss(path, err)
		return err
	}
	f.touch(file)
	return nil
}

// Touch notes a use of a prompt's first tokens, also if memory served it. The
// deepest file stands for those above it.
func (f *Folder) Touch(prompt messages.Prompt, tokens int) {
	prompt.Tokens = prompt.Tokens[:tokens]
	if _, files := f.Find(prompt, 0); len(files) > 0 {
		f.touch(files[len(files)-1])
	}
	if checkpoint, _ := f.LastCheckpoint(prompt, tokens); checkpoint != nil {
		f.touch(checkpoint)
	}
}

// touch makes a file recent, and reports whether it is still there.
func (f *Folder) touch(file *File) bool {
	gone := errors.Is(os.Chtimes(f.path(file), time.Time{}, time.Now()), fs.ErrNotExist)
	if gone {
		f.forget(file)
	}
	return !gone
}

// read reads a file's header, and the blocks for which there is memory.
func (f *Folder) read(path string, memory [][]byte) (_ *File, err error) {
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, handle.Close()) }()
	r, err := archive.Read(handle, []byte(f.Identity), f.Layout)
	if err != nil {
		return nil, err
	}
	parent, symbols, err := r.Header.Block.Symbols(f.Plan)
	if err != nil {
		return nil, err
	}
	file := f.newFile(parent, symbols, r.Header.Block.Groups)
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
			err = r.SkipBlock(handle, f.Plan.All()[g].BlockBytes)
		}
	}
	return file, err
}

// miss logs a file that cannot be used, and removes it if nobody could use it.
func (f *Folder) miss(path string, err error) {
	if errors.Is(err, fs.ErrNotExist) { // Another process has trimmed it.
		return
	}
	f.Logger.Warn("skipping a file in the cache folder", "file", path, "error", err)
	if _, system := errors.AsType[*fs.PathError](err); !system && !errors.Is(err, archive.ErrNewer) {
		_ = os.Remove(path) // If it stays, it is skipped again.
	}
}
