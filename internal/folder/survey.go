package folder

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// ours matches the names of every model's files. Nothing else is ever removed.
var ours = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{64}\.kv$`)

// abandoned is the age from which a part is taken to be a dead process's.
const abandoned = time.Minute

// entry is a file as the folder lists it.
type entry struct {
	name  string
	bytes int64
	used  time.Time
	file  *File // if it is this model's
	depth int
}

func (f *Folder) resurvey() {
	if err := f.survey(); err != nil {
		f.Logger.Warn("cannot list the cache folder", "error", err)
	}
}

// survey brings the index up to date with the folder, and the folder within its limit.
func (f *Folder) survey() error {
	listed, err := os.ReadDir(f.Path)
	if err != nil {
		return err
	}
	known := map[string]*File{}
	f.mu.Lock()
	for digest, file := range f.files {
		known[f.name(digest)] = file
	}
	f.mu.Unlock()

	var entries []*entry
	f.bytes = 0
	for _, item := range listed {
		info, err := item.Info()
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		e, path := &entry{name: item.Name(), bytes: info.Size(), used: info.ModTime(), file: known[item.Name()]}, filepath.Join(f.Path, item.Name())
		if part, _ := filepath.Match(partPattern, e.name); part && time.Since(e.used) > abandoned {
			_ = os.Remove(path) // Another process may have been first.
		}
		if !ours.MatchString(e.name) {
			continue
		}
		if delete(known, e.name); e.file == nil && strings.HasPrefix(e.name, f.prefix) {
			if e.file, err = f.read(path, nil); err != nil {
				f.miss(path, err)
			} else {
				f.add(e.file)
			}
		}
		entries, f.bytes = append(entries, e), f.bytes+e.bytes
	}
	for _, gone := range known {
		f.forget(gone)
	}
	if f.bytes > f.Limit {
		f.trim(entries)
	}
	return nil
}

// trim removes the least recently used files, tails before heads. It goes a tenth
// below the limit, so that the next save need not list the folder again.
func (f *Folder) trim(entries []*entry) {
	ageWithDescendants(entries)
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(a.used.Compare(b.used), b.depth-a.depth) })
	for _, e := range entries {
		if f.bytes <= f.Limit-f.Limit/10 {
			return
		}
		_ = os.Remove(filepath.Join(f.Path, e.name)) // Another process may have been first.
		if f.bytes -= e.bytes; e.file != nil {
			f.forget(e.file)
		}
	}
}

// ageWithDescendants makes each file as recent as anything below it, and sets its depth.
func ageWithDescendants(entries []*entry) {
	present, children := map[[32]byte]bool{}, map[[32]byte][]*entry{}
	for _, e := range entries {
		if e.file != nil {
			present[e.file.digest], children[e.file.parent] = true, append(children[e.file.parent], e)
		}
	}
	var visit func(e *entry, depth int)
	visit = func(e *entry, depth int) {
		e.depth = depth
		for _, child := range children[e.file.digest] {
			if visit(child, depth+1); child.used.After(e.used) {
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
