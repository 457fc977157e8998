package soak

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

const identity = "soak"

var errDisk = errors.New("the disk has failed")

// fullDisk takes so many bytes, and is negative once it has failed.
type fullDisk int

func (room *fullDisk) Write(p []byte) (int, error) {
	if *room -= fullDisk(len(p)); *room < 0 {
		return 0, errDisk
	}
	return len(p), nil
}

// failingDisk fails every read.
type failingDisk struct{}

func (failingDisk) Read([]byte) (int, error) { return 0, errDisk }

func (u *user) saveAndRestore(s *sequence) error {
	var file bytes.Buffer
	if err := s.Save(u.ctx, &file, identity); err != nil {
		return err
	}
	at := u.rng.IntN(file.Len())
	switch u.rng.IntN(8) {
	case 0:
		u.did("restore damaged", s)
		file.Bytes()[at] ^= 1 << u.rng.IntN(8)
		return expectFailure(second(u.rt.Restore(u.ctx, &file, identity)))
	case 1:
		u.did("read error", s)
		return expectFailure(second(u.rt.Restore(u.ctx, io.MultiReader(io.LimitReader(&file, int64(at)), failingDisk{}), identity)))
	case 2:
		u.did("write error", s)
		disk := fullDisk(at)
		if err := s.Save(u.ctx, &disk, identity); disk < 0 || err != nil { // Eviction may have shortened it since.
			return expectFailure(err)
		}
		return nil
	}
	handle, err := u.rt.Restore(u.ctx, &file, identity)
	if isShortage(err) {
		return nil
	} else if err != nil {
		return err
	}
	restored := u.adopt(handle, s)
	u.did("restore", s, restored)
	return u.compare(restored)
}

func expectFailure(err error) error {
	if err == nil {
		return errors.New("a fault of the disk went unnoticed")
	}
	return nil
}

// spoil damages the cache folder, which may cost cached work and nothing else. Its
// own errors come from others who do the same.
func (u *user) spoil(*sequence) error {
	dir := u.config.CacheDir
	files, _ := os.ReadDir(dir)
	if len(files) == 0 {
		return nil
	}
	u.did("spoil folder")
	path := filepath.Join(dir, files[u.rng.IntN(len(files))].Name())
	content, _ := os.ReadFile(path)
	switch at := u.rng.IntN(len(content) + 1); {
	case u.chance(10 + len(u.users)): // For a while nothing can be read or written.
		u.did("lose folder")
		_ = errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600))
		time.Sleep(time.Millisecond)
		_ = errors.Join(os.Remove(dir), os.Mkdir(dir, 0o700))
	case at == len(content) || u.chance(3):
		_ = os.Remove(path)
	case u.chance(2):
		_ = os.Truncate(path, int64(at))
	default:
		content[at] ^= 1 << u.rng.IntN(8)
		_ = os.WriteFile(path, content, 0o600)
	}
	return nil
}
