// Package folder keeps published blocks in files, one for each node of the
// prefix index, named by a digest of all that leads to it.
//
// Files are written under another name and renamed, and are checked as they are
// read. So a crash, a full disk or a second process costs cached work at most,
// and every fault after Open is logged and counts as a miss.
package folder

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/internal/kind"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Config says where blocks go, and whose they are.
type Config struct {
	Path     string
	Limit    int64 // bytes, for the files of all models together
	Identity string
	Layout   archive.Layout
	Plan     *kind.Plan
	Logger   *slog.Logger
}

// Folder is an index of the files. Save and Close are for one goroutine, the rest for any.
type Folder struct {
	Config
	prefix  string // of this model's files
	bytes   int64  // in the folder, as far as is known
	failing bool   // the last save failed, and that was logged

	mu       sync.Mutex
	files    map[[32]byte]*File   // by digest
	children map[[32]byte][]*File // by their parent's
}

// File is one file, as its header describes it.
type File struct {
	digest, parent [32]byte
	symbols        []private.Symbol
	groups         []bool
	checkpoint     bool // its blocks are state
}

func (f *Folder) newFile(parent [32]byte, symbols []private.Symbol, groups []bool) *File {
	file := &File{
		digest: private.Digest(parent, symbols), parent: parent, symbols: symbols, groups: groups,
		checkpoint: slices.Contains(groups[len(f.Plan.Groups):], true),
	}
	if file.checkpoint { // Keys and values for the same tokens have a file of their own.
		file.digest = private.Digest(file.digest, nil)
	}
	return file
}

// Has reports whether the file has a block of a group.
func (f *File) Has(group int) bool { return f.groups[group] }

// covers reports whether the file makes another with the same parent needless.
func (f *File) covers(other *File) bool {
	for g, has := range other.groups {
		if has && !f.groups[g] {
			return false
		}
	}
	return private.Common(f.symbols, other.symbols) == len(other.symbols) && (!f.checkpoint || f.digest == other.digest)
}

// Open creates the folder if need be, and reads the headers of this model's files.
func Open(config Config) (*Folder, error) {
	if err := os.MkdirAll(config.Path, 0o700); err != nil {
		return nil, fmt.Errorf("the cache folder: %w", err)
	}
	whose, err := json.Marshal(archive.Header{Identity: []byte(config.Identity), Layout: config.Layout})
	if err != nil {
		return nil, err
	}
	f := &Folder{
		Config: config, prefix: fmt.Sprintf("%.8x-", sha256.Sum256(whose)),
		files: map[[32]byte]*File{}, children: map[[32]byte][]*File{},
	}
	if err := f.survey(); err != nil {
		return nil, fmt.Errorf("the cache folder: %w", err)
	}
	return f, nil
}

// Close brings the folder within its limit, counting what others have added.
func (f *Folder) Close() { f.resurvey() }

// Find follows a prompt from a place on. It returns how many of its tokens that
// reaches, and the file for each place.
func (f *Folder) Find(prompt messages.Prompt, first int) (length int, files []*File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := private.SaltDigest(prompt.Salt)
	for tokens := range slices.Chunk(prompt.Tokens, f.Plan.BlockSize) {
		symbols := private.Spell(tokens, length, prompt.Keys)
		digest, common := private.Digest(parent, symbols), len(tokens)
		if length >= first*f.Plan.BlockSize {
			var file *File
			if file, common = f.closest(parent, digest, symbols); file != nil {
				files = append(files, file)
			}
		}
		if parent, length = digest, length+common; common < f.Plan.BlockSize {
			break
		}
	}
	return length, files
}

func (f *Folder) closest(parent, digest [32]byte, symbols []private.Symbol) (best *File, most int) {
	if exact := f.files[digest]; exact != nil {
		return exact, len(symbols)
	}
	for _, file := range f.children[parent] {
		if common := private.Common(file.symbols, symbols); common > most && !file.checkpoint {
			best, most = file, common
		}
	}
	return best, most
}

// LastCheckpoint returns the latest checkpoint within a prompt's first tokens, and its length.
func (f *Folder) LastCheckpoint(prompt messages.Prompt, tokens int) (last *File, length int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := private.SaltDigest(prompt.Salt)
	for first := 0; first < tokens; first += f.Plan.BlockSize {
		symbols := private.Spell(prompt.Tokens[first:min(first+f.Plan.BlockSize, tokens)], first, prompt.Keys)
		for _, file := range f.children[parent] {
			if n := len(file.symbols); file.checkpoint && first+n > length && private.Common(file.symbols, symbols) == n &&
				!slices.Contains(file.groups[len(f.Plan.Groups):], false) {
				last, length = file, first+n
			}
		}
		parent = private.Digest(parent, symbols)
	}
	return last, length
}

func (f *Folder) describe(lent *private.Lent) *File {
	return f.newFile(lent.Parent, lent.Symbols, archive.DescribeBlock(lent).Groups)
}

// Wants reports whether lent blocks are worth saving: they are new, and can be
// reached. If they cannot, orphan says whether saving their parents first is worthwhile.
func (f *Folder) Wants(lent *private.Lent) (wanted, orphan bool) {
	file := f.describe(lent)
	f.mu.Lock()
	parent, siblings := f.files[lent.Parent], slices.Clone(f.children[lent.Parent])
	f.mu.Unlock()
	if lent.Place == 0 || len(f.Plan.Groups) == 0 || parent != nil && f.touch(parent) {
		return !slices.ContainsFunc(siblings, func(other *File) bool { return other.covers(file) && f.touch(other) }), false
	}
	var placeBytes int64
	for _, group := range f.Plan.Groups {
		placeBytes += int64(group.BlockBytes)
	}
	return false, int64(lent.Place+1)*placeBytes <= f.Limit/2 // A longer prefix may have been trimmed as it was written.
}

// add enters a file into the index, and returns those that it makes needless.
func (f *Folder) add(file *File) (needless []*File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.children[file.parent] = append(slices.DeleteFunc(f.children[file.parent], func(other *File) bool {
		if other.digest != file.digest && file.covers(other) {
			needless = append(needless, other)
		}
		return other.digest == file.digest
	}), file)
	f.files[file.digest] = file
	return needless
}

func (f *Folder) forget(file *File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.files, file.digest)
	siblings := slices.DeleteFunc(f.children[file.parent], func(other *File) bool { return other.digest == file.digest })
	if f.children[file.parent] = siblings; len(siblings) == 0 {
		delete(f.children, file.parent)
	}
}
