package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// ours matches the names of every model's files. Nothing else is ever removed.
var ours = regexp.MustCompile(`^([0-9a-f]{16}-)([0-9a-f]{64})\.kv$`)

// Lookups wait for the first survey only in a storage of under fewFiles, which takes milliseconds.
const fewFiles = 1000

// entry is a file as the storage lists it.
type entry struct {
	Object
	file  *File // if it is this runtime's, and readable
	depth int
}

// Survey brings the index up to date with the storage, and the storage within its limit.
func (s *Store) Survey(ctx context.Context) { s.surveyWithin(ctx, s.Limit) }

func (s *Store) surveyWithin(ctx context.Context, limit int64) {
	s.FlushUses(ctx)
	entries, err := s.list(ctx)
	if err != nil && ctx.Err() == nil {
		s.Logger.Warn("cannot list the cache folder", "error", err)
	}
	if err == nil && s.bytes.Load() > limit {
		s.trim(ctx, entries, limit)
	}
	s.surveyed.Store(true)
	s.markUsable()
}

// list returns the files of all models, and makes the index and the count of bytes agree with them.
func (s *Store) list(ctx context.Context) ([]*entry, error) {
	known := map[string]*File{}
	for _, file := range s.index.all() {
		known[s.name(file.digest)] = file
	}
	var entries []*entry
	for object, err := range s.Storage.List(ctx) {
		if err != nil {
			return nil, err
		}
		if ours.MatchString(object.Name) {
			entries = append(entries, &entry{Object: object, file: known[object.Name]})
			delete(known, object.Name)
		}
		if len(entries) == fewFiles {
			s.markUsable()
		}
	}
	for _, gone := range known {
		s.index.remove(gone.digest)
	}

	var added []*File
	var bytes int64
	for _, e := range entries {
		bytes += e.Bytes
		if e.file != nil || !strings.HasPrefix(e.Name, s.prefix) {
			continue
		}
		e.file = s.readHeader(ctx, e.Name)
		if e.file != nil {
			added = append(added, e.file)
		}
	}
	s.index.addAll(added)
	s.noteDepths(s.index.firstBlocks(), 1)
	s.bytes.Store(bytes)
	return entries, ctx.Err()
}

// readHeader returns nil for a file that cannot be read, which read has logged.
func (s *Store) readHeader(ctx context.Context, name string) *File {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errSlow)
	defer cancel()
	file, _ := s.read(ctx, name, nil)
	return file
}

// trim removes the least recently used files, tails before heads. It goes a tenth
// below the limit, so that the next save need not list the storage again.
func (s *Store) trim(ctx context.Context, entries []*entry, limit int64) {
	ageWithDescendants(entries)
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(a.Used.Compare(b.Used), b.depth-a.depth) })
	for _, e := range entries {
		if s.bytes.Load() <= limit-limit/10 {
			return
		}
		_ = s.remove(ctx, e) // If it stays, the next survey finds it again.
	}
}

func (s *Store) remove(ctx context.Context, e *entry) error {
	s.bytes.Add(-e.Bytes)
	if e.file != nil {
		s.index.remove(e.file.digest)
	}
	err := s.Storage.Remove(ctx, e.Name)
	if errors.Is(err, fs.ErrNotExist) { // Another process was first.
		return nil
	}
	return err
}

// ageWithDescendants makes each of this runtime's files as recent as anything below it, and sets its depth.
func ageWithDescendants(entries []*entry) {
	present, children := map[[32]byte]bool{}, map[[32]byte][]*entry{}
	for _, e := range entries {
		if e.file != nil {
			present[e.file.digest] = true
			children[e.file.parent] = append(children[e.file.parent], e)
		}
	}
	var visit func(e *entry, depth int)
	visit = func(e *entry, depth int) {
		e.depth = depth
		for _, child := range children[e.file.digest] {
			visit(child, depth+1)
			if child.Used.After(e.Used) {
				e.Used = child.Used
			}
		}
	}
	for _, e := range entries {
		if e.file != nil && !present[e.file.parent] {
			visit(e, 0)
		}
	}
}
