package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/quire/quire/llm/internal/modelfile"
)

const concurrentHeads = 8 // A large model has over a hundred shards.

// checkPreview calls [Options.Check] on a temporary copy of the model, with stubs for its weights.
// The copy is in the folder of locks: there Python's tools ignore it, and /tmp need not be writable.
func (f *fetcher) checkPreview(ctx context.Context, p *plan) error {
	if err := os.MkdirAll(f.cache.locks, 0o777); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(f.cache.locks, "preview-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := f.writePreview(ctx, p, dir); err != nil {
		return err
	}
	return f.Check(filepath.Join(dir, p.model))
}

func (f *fetcher) writePreview(ctx context.Context, p *plan, dir string) error {
	for _, file := range p.small {
		if err := copyFile(filepath.Join(dir, file), filepath.Join(p.snapshot.dir, file)); err != nil {
			return err
		}
	}
	for _, file := range p.cached {
		if err := stubOfCached(filepath.Join(dir, file), filepath.Join(p.snapshot.dir, file)); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentHeads)
	for _, file := range p.missing {
		group.Go(func() error {
			return writeStub(filepath.Join(dir, file.name), file.size, func(dst []byte, offset int64) error {
				return f.client.readRange(ctx, file, dst, offset)
			})
		})
	}
	return group.Wait()
}

func stubOfCached(path, cached string) error {
	file, err := modelfile.Open(cached)
	if err != nil {
		return err
	}
	err = writeStub(path, file.Size, func(dst []byte, offset int64) error {
		_, err := file.ReadAt(dst, offset)
		return err
	})
	return errors.Join(err, file.Close())
}

func writeStub(path string, size int64, read func(dst []byte, offset int64) error) error {
	start, err := readHead(path, size, read)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	if err := makeParent(path); err != nil {
		return err
	}
	return modelfile.WriteStub(path, start, size)
}

func copyFile(path, original string) error {
	if err := makeParent(path); err != nil {
		return err
	}
	from, err := os.Open(original)
	if err != nil {
		return err
	}
	to, err := os.Create(path)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	_, err = to.ReadFrom(from)
	return errors.Join(err, from.Close(), to.Close())
}
