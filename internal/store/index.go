package store

import (
	"maps"
	"slices"
	"sync"

	"github.com/quire/quire/internal/store/archive"
	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// File is one file, as its header describes it. It never changes.
type File struct {
	digest, parent [32]byte
	root           [32]byte // the digest of its salt, or zero if it does not say
	tokens         []private.KeyedToken
	groups         []bool
	ends           []int // counts of the tokens after which a prompt or a sequence ended
	checkpoint     bool  // its blocks are state
	bytes          int64
}

// newFile checks a header, and returns the file that it describes.
func (s *Store) newFile(block *archive.Block, headerBytes int) (*File, error) {
	parent, tokens, err := block.Check(s.Plan)
	if err != nil {
		return nil, err
	}
	file := &File{
		digest: private.Digest(parent, tokens), parent: parent, tokens: tokens, groups: block.Groups, ends: block.Ends,
		checkpoint: slices.Contains(block.Groups[len(s.Plan.Groups):], true),
		bytes:      int64(headerBytes) + block.BlockBytes(s.Plan),
	}
	copy(file.root[:], block.Root)
	if file.checkpoint {
		file.digest = checkpointDigest(file.digest)
	}
	return file, nil
}

// checkpointDigest names the state after a prefix, whose keys and values have a file of their own.
func checkpointDigest(prefix [32]byte) [32]byte { return private.Digest(prefix, nil) }

// Has reports whether the file has a block of a group.
func (f *File) Has(group int) bool { return f.groups[group] }

// covers reports whether the file has all that another with the same parent has. That includes its
// ends: otherwise a prompt would lose its end just if another's prompt went on from it, which would show.
func (f *File) covers(other *File) bool {
	for g, has := range other.groups {
		if has && !f.groups[g] {
			return false
		}
	}
	for _, end := range other.ends {
		if !slices.Contains(f.ends, end) {
			return false
		}
	}
	return private.Common(f.tokens, other.tokens) == len(other.tokens)
}

// prefixDigest returns the digest of the prefix that ends after the file's first tokens.
func (f *File) prefixDigest(tokens int) [32]byte {
	return private.Digest(f.parent, f.tokens[:tokens])
}

// index is what is known of this model's files. It does no I/O, and is safe for concurrent use.
type index struct {
	mu    sync.Mutex
	files map[[32]byte]*File // by digest
	// These are by the digest of a parent.
	children    map[[32]byte][]*File // of keys and values, sorted by their tokens
	checkpoints map[[32]byte]int

	ends map[[32]byte]int // how many files have an end with that digest
	used map[*File]bool   // since their times were last set

	depths map[[32]byte]int           // of the files of full blocks, in blocks, as far as they are known
	watch  func(messages.PrefixEvent) // or nil
}

func newIndex() *index {
	return &index{
		files: map[[32]byte]*File{}, children: map[[32]byte][]*File{}, checkpoints: map[[32]byte]int{},
		ends: map[[32]byte]int{}, used: map[*File]bool{}, depths: map[[32]byte]int{},
	}
}

func search(siblings []*File, tokens []private.KeyedToken) int {
	at, _ := slices.BinarySearchFunc(siblings, tokens, func(file *File, tokens []private.KeyedToken) int {
		return private.Compare(file.tokens, tokens)
	})
	return at
}

func count(counts map[[32]byte]int, digest [32]byte, change int) {
	counts[digest] += change
	if counts[digest] == 0 {
		delete(counts, digest)
	}
}

// add enters a file, in place of any with its digest.
func (x *index) add(file *File) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unlink(file.digest)
	x.files[file.digest] = file
	for _, end := range file.ends {
		count(x.ends, file.prefixDigest(end), 1)
	}
	if file.checkpoint {
		count(x.checkpoints, file.parent, 1)
		return
	}
	siblings := x.children[file.parent]
	x.children[file.parent] = slices.Insert(siblings, search(siblings, file.tokens), file)
}

// addAll enters many files. In sorted order each goes at the end of its siblings, so none is moved.
func (x *index) addAll(files []*File) {
	slices.SortFunc(files, func(a, b *File) int { return private.Compare(a.tokens, b.tokens) })
	for _, file := range files {
		x.add(file)
	}
}

func (x *index) remove(digest [32]byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unlink(digest)
}

// unlink is remove with the lock held.
func (x *index) unlink(digest [32]byte) {
	file := x.files[digest]
	if file == nil {
		return
	}
	delete(x.files, digest)
	delete(x.used, file)
	x.report(file, false)
	delete(x.depths, digest)
	for _, end := range file.ends {
		count(x.ends, file.prefixDigest(end), -1)
	}
	siblings := x.children[file.parent]
	switch at := search(siblings, file.tokens); {
	case file.checkpoint:
		count(x.checkpoints, file.parent, -1)
	case len(siblings) == 1:
		delete(x.children, file.parent)
	default:
		x.children[file.parent] = slices.Delete(siblings, at, at+1)
	}
}

func (x *index) get(digest [32]byte) *File {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.files[digest]
}

func (x *index) all() []*File {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Values(x.files))
}

// closest returns the child of a parent that shares the most leading tokens, and how many.
func (x *index) closest(parent [32]byte, tokens []private.KeyedToken) (best *File, most int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	siblings := x.children[parent]
	at := search(siblings, tokens)
	for _, file := range slices.Backward(siblings[max(at-1, 0):min(at+1, len(siblings))]) {
		if common := private.Common(file.tokens, tokens); common > most {
			best, most = file, common
		}
	}
	return best, most
}

// covering returns a file that covers another, or nil.
func (x *index) covering(file *File) *File {
	x.mu.Lock()
	defer x.mu.Unlock()
	if file.checkpoint {
		return x.files[file.digest]
	}
	if slices.ContainsFunc(file.ends, func(end int) bool { return x.ends[file.prefixDigest(end)] == 0 }) {
		return nil // This spares a pass over all that begin alike.
	}
	siblings := x.children[file.parent]
	for _, other := range siblings[search(siblings, file.tokens):] {
		if other.covers(file) {
			return other
		} else if private.Common(other.tokens, file.tokens) < len(file.tokens) {
			break
		}
	}
	return nil
}

// coveredBy returns the shorter files that a file covers.
func (x *index) coveredBy(file *File) (covered []*File) {
	for length := 1; length < len(file.tokens) && !file.checkpoint; length++ {
		if other := x.get(file.prefixDigest(length)); other != nil && file.covers(other) {
			covered = append(covered, other)
		}
	}
	return covered
}

func (x *index) hasEnd(digest [32]byte) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.ends[digest] > 0
}

func (x *index) hasCheckpoints(parent [32]byte) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.checkpoints[parent] > 0
}

func (x *index) markUsed(file *File) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.files[file.digest] == file {
		x.used[file] = true
	}
}

func (x *index) takeUsed() []*File {
	x.mu.Lock()
	defer x.mu.Unlock()
	used := slices.Collect(maps.Keys(x.used))
	clear(x.used)
	return used
}
