package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/quire/quire/internal/archive"
	"github.com/quire/quire/messages/private"
)

func (f *Folder) describe(lent *private.Lent) *File {
	file, _ := f.newFile(archive.DescribeBlock(lent)) // What the pool lends is well formed.
	return file
}

// Wants reports whether lent blocks are worth saving: they are new, and can be
// reached. If they cannot, orphan says whether saving their parents first is worthwhile.
func (f *Folder) Wants(lent *private.Lent) (wanted, orphan bool) {
	if lent.Place == 0 || len(f.Plan.Groups) == 0 || f.touch(f.index.get(lent.Parent)) {
		return !f.touch(f.index.covering(f.describe(lent))), false
	}
	var placeBytes int64
	for _, group := range f.Plan.Groups {
		placeBytes += int64(group.BlockBytes)
	}
	return false, int64(lent.Place+1)*placeBytes <= f.Limit/2 // A longer prefix may have been trimmed as it was written.
}

// Save writes lent blocks, whose memory must be a copy, and reports whether it could.
// On a full disk the least recently used files make room.
func (f *Folder) Save(ctx context.Context, lent *private.Lent) bool {
	if old := f.index.get(f.describe(lent).digest); old != nil { // The file that it replaces may know more ends.
		lent.Ends = slices.Compact(slices.Sorted(slices.Values(slices.Concat(lent.Ends, old.ends))))
	}
	file := f.describe(lent)
	size, err := f.write(lent, file)
	switch {
	case errors.Is(err, fs.ErrNotExist): // Someone has deleted the folder.
		_ = os.MkdirAll(f.Path, 0o700) // If that fails, so does the write.
		f.Survey(ctx)
		size, err = f.write(lent, file)
	case isDiskFull(err):
		f.writeFailures.Add(1)
		f.surveyWithin(ctx, f.bytes.Load()-1)
		size, err = f.write(lent, file)
	}
	if err != nil && !f.failing {
		f.Logger.Warn("cannot save to the cache folder", "error", err)
	}
	f.failing = err != nil
	if f.failing {
		f.writeFailures.Add(1)
		return false
	}

	f.savedBytes.Add(size)
	f.bytes.Add(size)
	f.index.add(file)
	for _, needless := range f.index.coveredBy(file) {
		f.index.remove(needless.digest)
		size := fileSize(f.path(needless.digest))
		if err := os.Remove(f.path(needless.digest)); err == nil {
			f.bytes.Add(-size)
		}
	}
	if f.bytes.Load() > f.Limit {
		f.Survey(ctx)
	}
	return true
}

func isDiskFull(err error) bool {
	const windowsDiskFull = syscall.Errno(112)
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		runtime.GOOS == "windows" && errors.Is(err, windowsDiskFull)
}

// fileSize returns 0 for a file that is not there.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

func (f *Folder) write(lent *private.Lent, file *File) (size int64, err error) {
	part, err := f.createPart()
	if err != nil {
		return 0, err
	}
	header := &archive.Header{Identity: []byte(f.Identity), Layout: f.Layout, Block: archive.DescribeBlock(lent)}
	w, err := archive.Write(part, header)
	for _, memory := range lent.Memory {
		if memory != nil && err == nil {
			err = w.WriteBlock(memory)
		}
	}
	err = errors.Join(err, part.Close())
	path := f.path(file.digest)
	size, replaced := fileSize(part.Name()), fileSize(path)
	if err == nil {
		err = os.Rename(part.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(err, os.Remove(part.Name()))
	}
	f.bytes.Add(-replaced)
	return size, nil
}

// FlushUses makes the files recent that lookups have used.
func (f *Folder) FlushUses() {
	for _, file := range f.index.takeUsed() {
		f.touch(file)
	}
}

// touch makes a file recent, and reports whether it is there. It may be nil.
func (f *Folder) touch(file *File) bool {
	if file == nil {
		return false
	}
	err := os.Chtimes(f.path(file.digest), time.Time{}, time.Now())
	if errors.Is(err, fs.ErrNotExist) {
		f.index.remove(file.digest)
		return false
	}
	return true
}
