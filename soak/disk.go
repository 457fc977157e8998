package soak

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/quire/quire/messages"
)

const identity = "soak"

var errDisk = errors.New("the disk has failed")

// fullDisk is a writer with room for this many more bytes. It is negative once a write has failed.
type fullDisk int

func (room *fullDisk) Write(p []byte) (int, error) {
	*room -= fullDisk(len(p))
	if *room < 0 {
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
	u.saved = bytes.Clone(file.Bytes())
	at := u.rng.IntN(file.Len())
	switch u.rng.IntN(8) {
	case 0:
		u.did("restore damaged", s)
		file.Bytes()[at] ^= 1 << u.rng.IntN(8)
		return expectFailure(errorOf(u.restore(&file)))
	case 1:
		u.did("read error", s)
		return expectFailure(errorOf(u.restore(io.MultiReader(io.LimitReader(&file, int64(at)), failingDisk{}))))
	case 2:
		u.did("write error", s)
		disk := fullDisk(at)
		if err := s.Save(u.ctx, &disk, identity); disk < 0 || err != nil { // Eviction may have shortened it since.
			return expectFailure(err)
		}
		return nil
	}
	h, err := u.restore(&file)
	if isShortage(err) {
		return nil
	} else if err != nil {
		return err
	}
	restored := u.adopt(h, s)
	u.did("restore", s, restored)
	return u.compare(restored)
}

func (u *user) restore(r io.Reader) (handle, error) {
	if u.byMessage() {
		return u.openByMessage(u.rt.PID(), &messages.Restore{Reader: r, Identity: identity})
	}
	return u.rt.Restore(u.ctx, r, identity)
}

func expectFailure(err error) error {
	if err == nil {
		return errors.New("a fault of the disk went unnoticed")
	}
	return nil
}

// damageFolder damages the cache folder, which may cost cached work and nothing else. It
// ignores its own errors, which come from other users doing the same.
func (u *user) damageFolder(*sequence) error {
	dir := u.config.CacheDir
	files, _ := os.ReadDir(dir)
	if len(files) == 0 {
		return nil
	}
	u.did("damage folder")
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
