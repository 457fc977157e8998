package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/quire/quire/messages"
	"github.com/quire/quire/messages/private"
)

// Lookup finds and reads the files of one prompt. It is for one goroutine.
type Lookup struct {
	store    *Store
	ctx      context.Context
	prompt   *messages.Prompt
	prefixes *private.Prefixes
	deadline time.Time // for its reads
}

// LookUp begins a lookup. While the first survey is under way, it finds the prompt's files by their names.
func (s *Store) LookUp(ctx context.Context, prompt *messages.Prompt) *Lookup {
	l := &Lookup{
		store: s, ctx: ctx, prompt: prompt, prefixes: private.NewPrefixes(prompt, s.Plan.BlockSize),
		deadline: time.Now().Add(readTimeout),
	}
	if s.surveyed.Load() {
		return l
	}
	select {
	case <-s.usable:
	case <-time.After(readTimeout / 2):
	case <-ctx.Done():
	}
	if !s.surveyed.Load() {
		l.discover()
	}
	return l
}

// discover enters the files whose names follow from the prompt: its full blocks, a partial block
// that it goes on from, and the last checkpoint among those.
func (l *Lookup) discover() {
	plan, inFullBlocks := l.store.Plan, 0
	for ; inFullBlocks+plan.BlockSize <= len(l.prompt.Tokens); inFullBlocks += plan.BlockSize {
		if found := l.probe(l.prefixes.Digest(inFullBlocks + plan.BlockSize)); !found {
			break
		}
	}
	last := min(inFullBlocks+plan.BlockSize-1, len(l.prompt.Tokens))
	for length := last; length > inFullBlocks; length-- {
		l.probe(l.prefixes.Digest(length))
	}
	for length := min(plan.Reusable(last+1), len(l.prompt.Tokens)-1); length > 0 && len(plan.States) > 0; length-- {
		if found := l.probe(checkpointDigest(l.prefixes.Digest(length))); found {
			break
		}
	}
}

// probe enters the file with a digest into the index, and reports whether there is one.
func (l *Lookup) probe(digest [32]byte) bool {
	if l.store.index.get(digest) != nil {
		return true
	}
	file, err := l.read(digest, nil)
	if err == nil {
		l.store.index.add(file)
	}
	return err == nil
}

// Find follows the prompt's first tokens from a logical block on. It returns how many of them that
// reaches, and the file for each block.
func (l *Lookup) Find(tokens, first int) (length int, files []*File) {
	blockSize := l.store.Plan.BlockSize
	length = min(first*blockSize, tokens)
	for length < tokens {
		keyed := l.prefixes.Tokens(min(length+blockSize, tokens))
		file, common := l.store.index.closest(l.prefixes.Digest(length), keyed)
		if file != nil {
			files = append(files, file)
		}
		length += common
		if common < blockSize {
			break
		}
	}
	return length, files
}

// LastCheckpoint returns the latest checkpoint within the prompt's first tokens, and its length.
func (l *Lookup) LastCheckpoint(tokens int) (*File, int) {
	plan := l.store.Plan
	for logical := plan.Blocks(tokens) - 1; logical >= 0; logical-- {
		first := logical * plan.BlockSize
		if !l.store.index.hasCheckpoints(l.prefixes.Digest(first)) {
			continue
		}
		for length := min(first+plan.BlockSize, tokens); length > first; length-- {
			if file := l.checkpointAt(length); file != nil {
				return file, length
			}
		}
	}
	return nil, 0
}

func (l *Lookup) checkpointAt(length int) *File {
	file := l.store.index.get(checkpointDigest(l.prefixes.Digest(length)))
	if file == nil || slices.Contains(file.groups[len(l.store.Plan.Groups):], false) {
		return nil
	}
	return file
}

// HitEnd returns the longest length up to n at which a hit on the prompt may end.
func (l *Lookup) HitEnd(n int) int {
	plan := l.store.Plan
	ended := func(tokens int) bool { return l.store.index.hasEnd(l.prefixes.Digest(tokens)) }
	floor := plan.HitEnd(l.prompt, n, ended)
	// Files without a root mark no ends. Among those, a checkpoint that is not the interval's stands for one.
	for ; n > floor; n-- {
		if file := l.checkpointAt(n); file != nil && file.root == [32]byte{} && n%plan.Interval != 0 {
			break
		}
	}
	return n
}

// MarkUsed notes a use of the prompt's first tokens, also if memory served it, for FlushUses to
// record. The deepest file stands for those above it.
func (l *Lookup) MarkUsed(tokens int) {
	if _, files := l.Find(tokens, 0); len(files) > 0 {
		l.store.index.markUsed(files[len(files)-1])
	}
	if checkpoint, _ := l.LastCheckpoint(tokens); checkpoint != nil {
		l.store.index.markUsed(checkpoint)
	}
}

// Load reads a file's blocks, for each group whose memory is not nil. Once it has returned, the memory
// is left alone, even if a read hangs on. A file that fails is not found again.
func (l *Lookup) Load(file *File, memory [][]byte) error {
	_, err := l.read(file.digest, memory)
	if err != nil && !errors.Is(err, ErrStalled) && l.ctx.Err() == nil {
		l.store.index.remove(file.digest)
	}
	return err
}

// read reads a file within the lookup's deadline, which each file that is read moves on.
func (l *Lookup) read(digest [32]byte, memory [][]byte) (*File, error) {
	ctx, cancel := context.WithDeadlineCause(l.ctx, l.deadline, errSlow)
	defer cancel()
	file, err := l.store.read(ctx, l.store.name(digest), memory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l.deadline = l.deadline.Add(timeToRead(memory))
	if latest := time.Now().Add(readTimeout); l.deadline.After(latest) {
		l.deadline = latest
	}
	return file, err
}
