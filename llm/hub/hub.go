// Package hub downloads models from the Hugging Face hub into the cache that
// Python's huggingface_hub uses, so that neither fetches what the other has.
//
// It is configured by the same environment variables:
//
//	HF_HOME                        holds hub/ and token; default huggingface/ in $XDG_CACHE_HOME or ~/.cache
//	HF_HUB_CACHE                   the cache; default $HF_HOME/hub
//	HF_ENDPOINT                    the hub or a mirror; default https://huggingface.co
//	HF_TOKEN, HF_TOKEN_PATH        an access token, or the file that holds it; sent to the endpoint only
//	HF_HUB_OFFLINE                 1 to use the cache alone; if it is empty, TRANSFORMERS_OFFLINE decides
//	HF_HUB_ETAG_TIMEOUT            seconds to wait for a file's metadata; default 10
//	HF_HUB_DOWNLOAD_TIMEOUT        seconds for which a transfer may stall; default 10
//	HF_HUB_DISABLE_IMPLICIT_TOKEN  1 to send no token
//	HF_HUB_DISABLE_SYMLINKS        1 to put files in the cache's snapshots, not links
//	HTTPS_PROXY, HTTP_PROXY, ALL_PROXY, NO_PROXY
//
// In paths, "~" and variables such as $HOME are expanded.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"syscall"
)

// Options adjusts Fetch. The zero value fetches a whole model, silently.
type Options struct {
	// Files, unless nil, are the only ones to fetch; those that the repository lacks
	// are left out. Nil fetches what a model needs: config.json, the safetensors
	// weights, and whichever of the generation settings, tokenizer, chat template
	// and modules of sentence-transformers exist; or else one GGUF model.
	Files []string
	// Progress, if set, is told how many bytes of a file have arrived. It runs
	// on Fetch's goroutine, and not at all for files already in the cache.
	Progress func(file string, done, total int64)
	// Check, if set, is called before any of a model's weights are downloaded, and its
	// error ends Fetch. It gets a temporary copy of the model in which the weights have only
	// their headers: enough for model.Describe and the tokenizer. With Files it is not called.
	Check func(preview string) error
	// Logger, if set, logs the pauses that the hub asks for, which can last minutes, and files that
	// a cached copy may lack.
	Logger *slog.Logger
}

// Fetch returns a folder with the selected files of the named model (see
// IsName), all from one commit, and downloads those that the cache lacks.
//
// For a GGUF model it returns the file, or the first of its parts. A name without a tag selects a
// GGUF model if the repository has no safetensors weights: the only one, or else Q4_K_M.
//
// If the hub cannot say which commit is current, Fetch uses the copy fetched
// last, provided that it has every required file, and that no file which could change an
// embedder's or reranker's results is unaccounted for. An interrupted download
// resumes on the next call. Processes and goroutines may share a cache.
func Fetch(ctx context.Context, name string, opts Options) (path string, err error) {
	path, err = fetch(ctx, name, opts)
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	return path, nil
}

func fetch(ctx context.Context, name string, opts Options) (string, error) {
	repo, tag, revision, ok := parseName(name)
	if !ok {
		return "", errors.New("not a model name: want owner/repo, owner/repo:tag or either with @revision")
	}
	if tag != "" && opts.Files != nil {
		return "", errors.New("a tag and a selection of files exclude each other")
	}
	if err := selection(opts.Files).validate(); err != nil {
		return "", err
	}
	env, err := readEnvironment()
	if err != nil {
		return "", err
	}
	if opts.Progress == nil {
		opts.Progress = func(string, int64, int64) {}
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	f := fetcher{Options: opts, tag: tag, revision: revision, cache: newCache(env.cacheDir, repo)}
	f.cache.noSymlinks = env.noSymlinks
	f.client = newClient(env, repo, opts.Logger)
	defer f.client.close()

	cached, cacheErr := f.cachedCopy()
	switch {
	case env.offlineBy != "" && cacheErr != nil:
		return "", fmt.Errorf("%s is set, and %w", env.offlineBy, cacheErr)
	case env.offlineBy != "", cached.certain && commitPattern.MatchString(revision): // A commit never changes.
		return f.use(cached), nil
	}

	attempts := maxAttempts
	if cacheErr == nil {
		attempts = 1 // With a cached copy, do not wait for retries.
	}
	var current listing
	if tag != "" || isGGUF(cached.path) {
		current, err = f.client.list(ctx, revision, attempts)
	} else {
		current.commit, err = f.currentCommit(ctx, attempts)
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err == nil && f.takesGGUF(current):
		return f.updateGGUF(ctx, current)
	case err == nil:
		dir, err := f.update(ctx, current.commit)
		return f.orGGUF(ctx, dir, err)
	case cacheErr == nil:
		return f.use(cached), nil
	case isTransient(err):
		return "", fmt.Errorf("%w, and %w", err, cacheErr)
	default:
		return f.orGGUF(ctx, "", err)
	}
}

// A fetcher is the state of one call of Fetch.
type fetcher struct {
	Options
	tag      string // of a GGUF model, or empty
	revision string
	cache    cache
	client   *client
}

// A localCopy is a snapshot, or a GGUF file in it, that can stand in for the hub.
type localCopy struct {
	path    string
	certain bool     // the hub would choose the same files of that commit
	mayLack []string // optional files that the commit probably has
}

// cachedCopy returns the revision's copy. Python does not always record which files a model lacks, so an optional file
// unknown to the cache counts as absent, as far as [snapshot.checkUnfetched] allows.
func (f *fetcher) cachedCopy() (localCopy, error) {
	notCached := fmt.Errorf("there is no copy in %s", f.cache.root)
	commit, ok := f.cache.commitOf(f.revision)
	if !ok {
		return localCopy{}, notCached
	}
	snapshot := f.cache.snapshot(commit)
	if f.tag != "" || f.Files == nil && snapshot.mayBeGGUFOnly() {
		path, err := f.cachedGGUF(snapshot)
		// A quantization's name may fit another file better.
		return localCopy{path: path, certain: err == nil && snapshot.has(f.tag)}, err
	}
	var anyPresent bool
	var unfetched, mayLack []string
	err := selection(f.Files).collect(snapshot.dir, func(file string) (bool, error) {
		present := snapshot.has(file)
		anyPresent = anyPresent || present
		if !present && !snapshot.knownAbsent(file) {
			unfetched = append(unfetched, file)
		}
		return present, nil
	})
	if err == nil && f.Files == nil && len(unfetched) > 0 {
		mayLack, err = snapshot.checkUnfetched(unfetched)
	}
	if err != nil {
		return localCopy{}, fmt.Errorf("the copy in %s is incomplete: %w", f.cache.root, err)
	}
	if len(unfetched) > 0 && !anyPresent {
		return localCopy{}, notCached
	}
	return localCopy{path: snapshot.dir, certain: len(unfetched) == 0, mayLack: mayLack}, nil
}

// use returns the path of a copy that is to stand in for the hub.
func (f *fetcher) use(cached localCopy) string {
	if len(cached.mayLack) > 0 {
		f.Logger.Warn("the cached copy is used without files that the model may have", "files", cached.mayLack)
	}
	return cached.path
}

// currentCommit asks the hub which commit the revision stands for. The hub
// names it even when the file asked about is missing; a mirror may not, and
// then the next file is tried.
func (f *fetcher) currentCommit(ctx context.Context, attempts int) (string, error) {
	for _, file := range slices.Concat([]string{configFile}, f.Files) {
		info, err := f.client.stat(ctx, f.revision, file, attempts)
		if err != nil {
			return "", err
		}
		if info.commit != "" {
			return info.commit, nil
		}
	}
	return "", noFolder{fmt.Errorf("%s has no such model, or no %s at revision %s: check the spelling",
		f.client.host(), configFile, f.revision)}
}

// update completes the commit's snapshot. The revision points to it only once
// that has succeeded, so a failed update leaves the older copy usable offline.
func (f *fetcher) update(ctx context.Context, commit string) (string, error) {
	snapshot := f.cache.snapshot(commit)
	p := &plan{snapshot: snapshot, commit: commit}
	var absent []string
	err := selection(f.Files).collect(snapshot.dir, func(file string) (bool, error) {
		if !snapshot.has(file) && snapshot.knownAbsent(file) {
			return false, nil
		}
		add := f.addSmall
		if selection(f.Files).isWeights(file) {
			add = f.addWeights
		}
		found, err := add(ctx, p, file)
		if !found {
			absent = append(absent, file)
		}
		return found, err
	})
	if err != nil {
		return "", err
	}
	snapshot.recordAbsent(absent)
	if err := f.bringWeights(ctx, p); err != nil {
		return "", err
	}
	return snapshot.dir, f.publish(commit)
}

// publish points the revision to a complete snapshot. The snapshot is usable even if the cache is read-only.
func (f *fetcher) publish(commit string) error {
	err := f.cache.publish(f.revision, commit)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// install puts a file into the snapshot, downloading its content unless
// another commit or another process has brought it already.
func (f *fetcher) install(ctx context.Context, snapshot snapshot, file fileInfo) error {
	partial, unlock, err := f.cache.lock(ctx, file.hash)
	if err != nil {
		return err
	}
	defer unlock()
	if snapshot.has(file.name) {
		return nil
	}
	blob := f.cache.blob(file.hash)
	shared := hasSize(blob, file.size)
	if !shared {
		d := download{client: f.client, file: file, progress: f.Progress}
		if err := d.saveAs(ctx, partial, blob); err != nil {
			return err
		}
	}
	return snapshot.link(file.name, blob, shared)
}
