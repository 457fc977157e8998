package folder

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// ours matches the names of every model's files. Nothing else is ever removed.
var ours = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{64}\.kv$`)

const (
	// abandoned is the age from which a part is taken to be a dead process's.
	abandoned = time.Minute
	// Lookups wait for the first survey only in a folder of up to fewFiles, which takes milliseconds.
	fewFiles = 1000
)

// entry is a file as the folder lists it.
type entry struct {
	name  string
	bytes int64
	used  time.Time
	file  *File // if it is this model's
	depth int
}

// Survey brings the index up to date with the folder, and the folder within its limit.
func (f *Folder) Survey(ctx context.Context) { f.surveyWithin(ctx, f.Limit) }

func (f *Folder) surveyWithin(ctx context.Context, limit int64) {
	f.FlushUses()
	entries, err := f.list(ctx)
	if err != nil && ctx.Err() == nil {
		f.Logger.Warn("cannot list the cache folder", "error", err)
	}
	if err == nil && f.bytes.Load() > limit {
		f.trim(entries, limit)
	}
	f.surveyed.Store(true)
	f.markUsable()
}

// list returns the files of all models, and makes the index and the count of bytes agree with them.
func (f *Folder) list(ctx context.Context) ([]*entry, error) {
	known := map[string]*File{}
	for _, file := range f.index.all() {
		known[f.name(file.digest)] = file
	}
	items, err := f.readDir()
	if err != nil {
		return nil, err
	}

	var entries []*entry
	var added []*File
	var bytes int64
	for _, item := range items {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		e := f.stat(item)
		if e == nil {
			continue
		}
		e.file = known[e.name]
		delete(known, e.name)
		if e.file == nil && strings.HasPrefix(e.name, f.prefix) {
			e.file = f.readHeader(ctx, e.name)
			added = append(added, e.file)
		}
		entries = append(entries, e)
		bytes += e.bytes
	}
	for _, gone := range known {
		f.index.remove(gone.digest)
	}
	f.index.addAll(slices.DeleteFunc(added, func(file *File) bool { return file == nil }))
	f.bytes.Store(bytes)
	return entries, nil
}

// readDir lists the folder, and lets lookups go ahead as soon as it proves large.
func (f *Folder) readDir() ([]fs.DirEntry, error) {
	dir, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	first, _ := dir.ReadDir(fewFiles) // The next call meets the same error, unless it is the end.
	if len(first) == fewFiles {
		f.markUsable()
	}
	rest, err := dir.ReadDir(0)
	return append(first, rest...), errors.Join(err, dir.Close())
}

// stat returns the entry for a saved file, and nil for anything else. It removes an abandoned part.
func (f *Folder) stat(item fs.DirEntry) *entry {
	info, err := item.Info()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	if part, _ := filepath.Match(partPattern, item.Name()); part && time.Since(info.ModTime()) > abandoned {
		_ = os.Remove(filepath.Join(f.Path, item.Name())) // Another process may have been first.
	}
	if !ours.MatchString(item.Name()) {
		return nil
	}
	return &entry{name: item.Name(), bytes: info.Size(), used: info.ModTime()}
}

// readHeader returns nil for a file that cannot be read, which read has logged.
func (f *Folder) readHeader(ctx context.Context, name string) *File {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errSlow)
	defer cancel()
	file, err := f.read(ctx, filepath.Join(f.Path, name), nil)
	if err != nil {
		return nil
	}
	return file
}

// trim removes the least recently used files, tails before heads. It goes a tenth
// below the limit, so that the next save need not list the folder again.
func (f *Folder) trim(entries []*entry, limit int64) {
	ageWithDescendants(entries)
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(a.used.Compare(b.used), b.depth-a.depth) })
	for _, e := range entries {
		if f.bytes.Load() <= limit-limit/10 {
			return
		}
		_ = f.remove(e) // If it stays, the next survey finds it again.
	}
}

func (f *Folder) remove(e *entry) error {
	f.bytes.Add(-e.bytes)
	if e.file != nil {
		f.index.remove(e.file.digest)
	}
	err := os.Remove(filepath.Join(f.Path, e.name))
	if errors.Is(err, fs.ErrNotExist) { // Another process was first.
		return nil
	}
	return err
}

// childrenOf returns this model's entries by the digest of their parent.
func childrenOf(entries []*entry) map[[32]byte][]*entry {
	children := map[[32]byte][]*entry{}
	for _, e := range entries {
		if e.file != nil {
			children[e.file.parent] = append(children[e.file.parent], e)
		}
	}
	return children
}

// ageWithDescendants makes each file as recent as anything below it, and sets its depth.
func ageWithDescendants(entries []*entry) {
	present := map[[32]byte]bool{}
	for _, e := range entries {
		if e.file != nil {
			present[e.file.digest] = true
		}
	}
	children := childrenOf(entries)
	var visit func(e *entry, depth int)
	visit = func(e *entry, depth int) {
		e.depth = depth
		for _, child := range children[e.file.digest] {
			visit(child, depth+1)
			if child.used.After(e.used) {
				e.used = child.used
			}
		}
	}
	for _, e := range entries {
		if e.file != nil && !present[e.file.parent] {
			visit(e, 0)
		}
	}
}
