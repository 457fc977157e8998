package folder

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
	folder   *Folder
	ctx      context.Context
	prompt   *messages.Prompt
	prefixes *private.Prefixes
	deadline time.Time // for its reads
}

// LookUp begins a lookup. While the first survey is under way, it finds the prompt's files by their names.
func (f *Folder) LookUp(ctx context.Context, prompt *messages.Prompt) *Lookup {
	l := &Lookup{
		folder: f, ctx: ctx, prompt: prompt, prefixes: private.NewPrefixes(prompt, f.Plan.BlockSize),
		deadline: time.Now().Add(readTimeout),
	}
	if f.surveyed.Load() {
		return l
	}
	select {
	case <-f.usable:
	case <-time.After(readTimeout / 2):
	case <-ctx.Done():
	}
	if !f.surveyed.Load() {
		l.discover()
	}
	return l
}

// discover enters the files whose names follow from the prompt: its full blocks, a partial block
// that it goes on from, and the last checkpoint among those.
func (l *Lookup) discover() {
	plan, reach := l.folder.Plan, 0
	for reach+plan.BlockSize <= len(l.prompt.Tokens) && l.probe(l.prefixes.Digest(reach+plan.BlockSize)) {
		reach += plan.BlockSize
	}
	last := min(reach+plan.BlockSize-1, len(l.prompt.Tokens))
	for length := last; length > reach; length-- {
		l.probe(l.prefixes.Digest(length))
	}
	for length := plan.Reusable(last + 1); length > 0 && len(plan.States) > 0; length-- {
		if length < len(l.prompt.Tokens) && l.probe(checkpointDigest(l.prefixes.Digest(length))) {
			break
		}
	}
}

// probe enters the file with a digest into the index, and reports whether there is one.
func (l *Lookup) probe(digest [32]byte) bool {
	if l.folder.index.get(digest) != nil {
		return true
	}
	file, err := l.read(digest, nil)
	if err == nil {
		l.folder.index.add(file)
	}
	return err == nil
}

// Find follows the prompt's first tokens from a place on. It returns how many of them that
// reaches, and the file for each place.
func (l *Lookup) Find(tokens, first int) (length int, files []*File) {
	blockSize := l.folder.Plan.BlockSize
	length = min(first*blockSize, tokens)
	for length < tokens {
		symbols := l.prefixes.Symbols(min(length+blockSize, tokens))
		file, common := l.folder.index.closest(l.prefixes.Digest(length), symbols)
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
	plan := l.folder.Plan
	for place := plan.Blocks(tokens) - 1; place >= 0; place-- {
		first := place * plan.BlockSize
		if !l.folder.index.hasCheckpoints(l.prefixes.Digest(first)) {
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
	file := l.folder.index.get(checkpointDigest(l.prefixes.Digest(length)))
	if file == nil || slices.Contains(file.groups[len(l.folder.Plan.Groups):], false) {
		return nil
	}
	return file
}

// HitEnd returns the longest length up to n at which a hit on the prompt may end.
func (l *Lookup) HitEnd(n int) int {
	plan := l.folder.Plan
	floor := plan.HitEnd(l.prompt, n, func(tokens int) bool { return l.folder.index.hasEnd(l.prefixes.Digest(tokens)) })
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
		l.folder.index.markUsed(files[len(files)-1])
	}
	if checkpoint, _ := l.LastCheckpoint(tokens); checkpoint != nil {
		l.folder.index.markUsed(checkpoint)
	}
}

// Load reads a file's blocks, for each group whose memory is not nil. Once it has returned,
// the memory is left alone, even if a read hangs on.
func (l *Lookup) Load(file *File, memory [][]byte) error {
	_, err := l.read(file.digest, memory)
	if err != nil && !errors.Is(err, errNoTime) && l.ctx.Err() == nil {
		l.folder.index.remove(file.digest)
	}
	return err
}

// read reads a file within the lookup's deadline, which each file that is read moves on.
func (l *Lookup) read(digest [32]byte, memory [][]byte) (*File, error) {
	ctx, cancel := context.WithDeadlineCause(l.ctx, l.deadline, errSlow)
	defer cancel()
	file, err := l.folder.read(ctx, l.folder.path(digest), memory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l.deadline = l.deadline.Add(timeToRead(memory))
	if latest := time.Now().Add(readTimeout); l.deadline.After(latest) {
		l.deadline = latest
	}
	return file, err
}
