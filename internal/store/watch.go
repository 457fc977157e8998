package store

import "github.com/quire/quire/messages"

// A file does not say how long its prefix is. That is known for one that is being saved, and after a
// survey from its ancestors.

// Watch has watch called for the saved prefixes of whole blocks, and then for each change. Nil ends that.
func (s *Store) Watch(watch func(messages.PrefixEvent)) {
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	x.watch = watch
	for digest := range x.depths {
		x.report(x.files[digest], true)
	}
}

// report tells the watcher of a file whose depth is known. The caller holds the lock.
func (x *index) report(file *File, gained bool) {
	if depth := x.depths[file.digest]; depth > 0 && x.watch != nil {
		x.watch(messages.PrefixEvent{Digest: file.digest, Tokens: depth * len(file.tokens), Gained: gained})
	}
}

// noteDepths takes the depth of some files, and works out those of their descendants.
func (s *Store) noteDepths(files []*File, depth int) {
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	for ; len(files) > 0; depth++ {
		var children []*File
		for _, file := range files {
			if file.checkpoint || len(file.tokens) < s.Plan.BlockSize || x.files[file.digest] != file {
				continue
			}
			if x.depths[file.digest] == 0 {
				x.depths[file.digest] = depth
				x.report(file, true)
			}
			children = append(children, x.children[file.digest]...)
		}
		files = children
	}
}

// firstBlocks returns the files that begin a prefix. One that names no root is taken for such if it has no parent.
func (x *index) firstBlocks() (files []*File) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, file := range x.files {
		if file.parent == file.root || file.root == [32]byte{} && x.files[file.parent] == nil {
			files = append(files, file)
		}
	}
	return files
}
