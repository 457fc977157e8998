package hub

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

var errNoGGUF = errors.New("there is no GGUF model among the files")

// A noFolder error says that a repository has no safetensors model. It may still have a GGUF model.
type noFolder struct{ error }

// takesGGUF reports whether the name means a GGUF model, given a commit's files.
func (f *fetcher) takesGGUF(l listing) bool {
	return f.tag != "" || !l.has(weightsFile) && !l.has(indexFile) && len(findVariants(l.files)) > 0
}

// orGGUF falls back to a repository's GGUF files if err says that it has no other model.
func (f *fetcher) orGGUF(ctx context.Context, dir string, err error) (string, error) {
	if f.Files != nil || !errors.As(err, new(noFolder)) {
		return dir, err
	}
	l, listErr := f.client.list(ctx, f.revision, maxAttempts)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case isTransient(listErr):
		return "", fmt.Errorf("%w, and when asked for GGUF files, %w", err, listErr)
	case listErr == nil && f.takesGGUF(l):
		return f.updateGGUF(ctx, l)
	default:
		return "", err
	}
}

// cachedGGUF chooses among the files that a snapshot has.
func (f *fetcher) cachedGGUF(snapshot snapshot) (string, error) {
	files, err := chooseVariant(snapshot.files(), f.tag)
	if err != nil {
		return "", fmt.Errorf("in the copy in %s, %w", f.cache.root, err)
	}
	return filepath.Join(snapshot.dir, files[0]), nil
}

// updateGGUF is [fetcher.update] for a GGUF model, and returns its first file.
func (f *fetcher) updateGGUF(ctx context.Context, l listing) (string, error) {
	files, err := chooseVariant(l.files, f.tag)
	if err != nil {
		return "", err
	}
	snapshot := f.cache.snapshot(l.commit)
	p := &plan{snapshot: snapshot, commit: l.commit, model: files[0]}
	get := getter(func(file string) (bool, error) { return f.addWeights(ctx, p, file) })
	if err := get.required(files...); err != nil {
		return "", err
	}
	if err := f.bringWeights(ctx, p); err != nil {
		return "", err
	}
	// These marks tell later, offline, that the bare name means a GGUF model.
	snapshot.recordAbsent(slices.DeleteFunc([]string{weightsFile, indexFile}, l.has))
	f.carryOver(ctx, l)
	return filepath.Join(snapshot.dir, files[0]), f.publish(l.commit)
}

// carryOver links a new commit's snapshot to the unchanged GGUF files of the
// last one. Otherwise an edit to the README, and a fetch of one tag, would put
// all other tags out of reach offline. It downloads nothing, and ignores failures.
func (f *fetcher) carryOver(ctx context.Context, l listing) {
	last, ok := f.cache.commitOf(f.revision)
	if !ok || last == l.commit {
		return
	}
	snapshot := f.cache.snapshot(l.commit)
	for _, file := range f.cache.snapshot(last).files() {
		if !isGGUF(file) || !l.has(file) || snapshot.has(file) {
			continue
		}
		info, err := f.client.stat(ctx, l.commit, file, 1)
		if err == nil && info.exists && hasSize(f.cache.blob(info.hash), info.size) {
			_ = f.install(ctx, snapshot, info)
		}
	}
}
